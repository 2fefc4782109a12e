"""Builds a 4-bit decoder with onnxruntime-genai: `python export_genai.py FOLDER`.

It runs in the environment of export.py, because the builder needs a recent Transformers.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main(folder):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    place = folder / "smollm2-genai"
    if not (place / "model.onnx").exists():
        source = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
        with tempfile.TemporaryDirectory() as cache:
            options = ["-i", source, "-o", place, "-c", cache, "-p", "int4", "-e", "cpu"]
            builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
            subprocess.run([*builder, *options], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
