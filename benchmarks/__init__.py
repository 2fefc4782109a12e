"""Benchmarks. `make bench` runs them; docs/performance.md has the method and the figures."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before ONNX Runtime is imported
