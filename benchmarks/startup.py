"""The time from starting `flatserve serve` to its first answer, with and without compiled code."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.networks import lenet
from flatserve import Client
from tests.support.processes import serving

REPEATS = 3


def seconds_to_first_answer(graph: Path, cache: Path) -> float:
    start = time.perf_counter()
    with (
        serving(graph, "--log-level", "error", FLATGRAPH_CACHE_DIR=str(cache)) as address,
        Client(address) as client,
    ):
        result = client.infer(graph.stem, {"in": np.ones((8, 784), np.float32)})
        seconds = time.perf_counter() - start
    np.testing.assert_allclose(result["out"].sum(1), 1, rtol=1e-5)
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "lenet.fb")
        graph.write_bytes(lenet().as_flatgraph())
        caches = [Path(folder, f"cache{index}") for index in range(REPEATS)]
        cold, warm = (
            statistics.median(seconds_to_first_answer(graph, cache) for cache in caches)
            for _ in range(2)
        )
    print("\n| Cache | From start to LeNet's first answer, s |\n|---|--:|")
    print(f"| cold | {cold:.1f} |\n| warm | {warm:.1f} |")


if __name__ == "__main__":
    main()
