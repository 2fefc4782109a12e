"""ONNX models. The onnx package parses them, and gives the bodies of ops that are functions."""
