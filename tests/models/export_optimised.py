"""Optimises MiniLM as the hub's model_O2.onnx and its kin are: `python export_optimised.py FOLDER`.

It runs in the environment of export_cached.py.
"""

import os
import sys
from pathlib import Path

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def main(folder):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before Optimum imports ONNX Runtime
    from optimum import onnxruntime as optimum

    places = {level: folder / f"minilm-{level}" for level in ("O2", "O3", "O4")}
    missing = [level for level in places if not (places[level] / "model.onnx").exists()]
    if missing:
        model = optimum.ORTModelForFeatureExtraction.from_pretrained(MODEL, export=True)
    for level in missing:
        settings = getattr(optimum.AutoOptimizationConfig, level)()
        optimiser = optimum.ORTOptimizer.from_pretrained(model)
        optimiser.optimize(settings, places[level], file_suffix=None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
