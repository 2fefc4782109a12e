"""The time and the memory from a new process to a model's first answer."""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import peers

MB = 10**6


def peak_bytes() -> int:
    """Linux only. `ru_maxrss` would count the parent's peak too."""
    (line,) = (x for x in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in x)
    return int(line.split()[1]) * 1024


def first_answer(engine: str, model: Path | bytes, inputs: dict) -> tuple[float, int]:
    """With the time to import the engine."""
    start = time.perf_counter()
    getattr(peers, engine)(model, inputs, 2)()
    return time.perf_counter() - start, peak_bytes()


def in_a_new_process(*arguments: object) -> tuple[float, int]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(first_answer, *arguments).result()


def main() -> None:
    from benchmarks import networks
    from tests.support.real_models import exported, minilm, tokens

    random = np.random.default_rng(0)
    image = {"pixel_values": np.zeros((1, 3, 224, 224), np.float32)}
    models = {
        "A tiny model": (networks.mlp(4, 4).as_onnx(), {"in": np.zeros((1, 4), np.float32)}),
        "MiniLM, 128 tokens": (minilm(), tokens(random, 1, 128)),
        "ResNet-50": (exported("resnet50"), image),
        "MobileNetV2": (exported("mobilenet"), image),
        "ViT-base": (exported("vit"), image),
    }
    print("\n| Model | File, MB | flatgraph, s | Peak, MB | ONNX Runtime, s | Peak, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (model, inputs) in models.items():
        files = [] if isinstance(model, bytes) else model.parent.glob(f"{model.name}*")
        cells = [f"{sum(file.stat().st_size for file in files) / MB:.0f}"]
        for engine in ("ours", "onnx_runtime"):
            _, *warm = (in_a_new_process(engine, model, inputs) for _ in range(4))
            seconds, peak = map(statistics.median, zip(*warm, strict=True))
            cells += f"{seconds:.1f}", f"{peak / MB:.0f}"
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
