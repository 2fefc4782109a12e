"""Exports decoders that take a cache, with Optimum: `python export_cached.py FOLDER`.

It runs in an environment of its own, because Optimum needs an older Transformers than export.py.
"""

import os
import sys
from pathlib import Path

MODELS = {
    "distilgpt2-cached": ("distilbert/distilgpt2", "text-generation"),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation"),
    "t5": ("google-t5/t5-small", "text2text-generation"),
    "whisper": ("openai/whisper-tiny", "automatic-speech-recognition"),
}


def main(folder):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before Optimum imports ONNX Runtime
    from optimum.exporters.onnx import main_export

    for name, (repository, task) in MODELS.items():
        last_file = "model.onnx" if task == "text-generation" else "decoder_model_merged.onnx"
        if not (folder / name / last_file).exists():
            main_export(repository, folder / name, task=f"{task}-with-past", do_validation=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
