"""What a shape costs the first time, beside the second: `python -m benchmarks.new_shapes`."""

import itertools
import statistics
import time
from collections.abc import Iterator, Sequence

import numpy as np

import flatgraph
from benchmarks.measuring import describe_machine
from flatgraph.example_shapes import example_shapes
from tests.support.models import SHARED_MODELS
from tests.support.real_models import minilm

SHAPES = 200


def cases() -> Iterator[tuple[str, flatgraph.Graph, list[tuple[int, int]]]]:
    """Each with batches and lengths, of which no pair comes twice."""
    yield "MiniLM", flatgraph.load(minilm()), [(1, length) for length in range(3, 3 + SHAPES)]
    rows = [(batch, 0) for batch in range(2, 2 + SHAPES)]
    sequences = [*itertools.product(range(2, 10), range(5, 5 + SHAPES // 8))]
    for file, sizes in (
        ("tensorflow/keras_fraud_mlp/model", rows),
        ("tensorflow/keras_mha/model", sequences),
        ("samediff/bilstm_tagger_nts/model.fb", sequences),
    ):
        if (path := SHARED_MODELS / file).exists():
            yield path.parent.name, flatgraph.load(path), sizes


def measure(graph: flatgraph.Graph, sizes: Sequence[tuple[int, int]]) -> np.ndarray:
    """For each shape and each of two calls: its seconds, and those outside the nodes."""
    executor, variables = flatgraph.Executor(graph, threads=1), [*map(graph.variable, graph.inputs)]

    def request(batch: int, length: int) -> dict:
        shapes = example_shapes(variables, batch, length)
        return {
            v.name: np.full(shapes[v.name], "a" if v.dtype.hasobject else 1, v.dtype)
            for v in variables
        }

    def call(inputs: dict) -> tuple[float, float]:
        start = time.perf_counter()
        result = executor.run(inputs)
        seconds = time.perf_counter() - start
        return seconds, seconds - result.timings.nanoseconds.sum() * 1e-9

    # They are made beforehand, or that work would leave the caches cold for the first call alone.
    first, *others = (
        request(*pair) for pair in np.random.default_rng(0).permutation(sizes).tolist()
    )
    executor.warm_up(first)
    return np.array([[call(inputs), call(inputs)] for inputs in others])


def main() -> None:
    print(describe_machine("numba"), end="\n\n")
    print(
        "| Model | New shape, µs | The same again, µs | Ratio | Extra work outside the nodes, µs |"
    )
    print("|---|--:|--:|--:|--:|")
    for name, graph, sizes in cases():
        times = measure(graph, sizes) * 1e6
        new, again = times[..., 0].mean(0)
        extra = statistics.median(times[:, 0, 1] - times[:, 1, 1])
        print(
            f"| {name} | {new:,.0f} | {again:,.0f} | {new / again:.2f} | {extra:.1f} |", flush=True
        )


if __name__ == "__main__":
    main()
