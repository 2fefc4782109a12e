apiVersion: v2
name: flatserve
description: A CPU inference server for SameDiff, ONNX and TensorFlow graphs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
