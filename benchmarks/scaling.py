"""The cost of a loop's iteration, the memory of a long chain, and how costs grow."""

import time
from functools import partial

import numpy as np

import flatgraph
from benchmarks.measuring import median_seconds
from benchmarks.networks import lenet, mlp

ITERATIONS = 1_000_000
CHAIN = 1000


def loop(size: int) -> flatgraph.Executor:
    builder = flatgraph.GraphBuilder()
    iterations, x = (
        builder.placeholder("iterations", "int64", ()),
        builder.placeholder("x", "float32"),
    )
    builder.while_loop(
        lambda i, y: i < iterations, lambda i, y: (i + 1, y * 0.5 + x), [0, x], ["i", "y"]
    )
    executor = flatgraph.Executor(flatgraph.load(builder.to_bytes()), 1)
    result = executor.run({"iterations": ITERATIONS, "x": np.ones(size)})
    assert result["i"] == ITERATIONS
    np.testing.assert_array_equal(result["y"], 2)
    return executor


def first_answer(layers: int) -> float:
    """The least of three: loading, planning and running a model of two nodes a layer."""
    model, inputs = mlp(*[16] * (layers + 1)).as_onnx(), {"in": np.ones((1, 16), np.float32)}
    times = []
    for _ in range(3):
        start = time.perf_counter()
        flatgraph.Executor(flatgraph.load(model)).run(inputs)
        times.append(time.perf_counter() - start)
    return min(times)


def growth() -> None:
    print("\n| Ten times the | Costs this many times |\n|---|--:|")
    for name, network in (("MLP", mlp(784, 256, 128, 10)), ("LeNet", lenet())):
        run = flatgraph.Executor(flatgraph.load(network.as_onnx())).run
        calls = {n: partial(run, {"in": np.ones((n, 784), np.float32)}) for n in (100, 1000)}
        times = median_seconds(calls)
        print(f"| batch: {name}, 100 to 1,000 | {times[1000] / times[100]:.1f} |")
    ratio = first_answer(10_000) / first_answer(1000)
    print(f"| nodes, to the first answer: 2,000 to 20,000 | {ratio:.1f} |")


def main() -> None:
    print(f"\n| A loop of {ITERATIONS:,} iterations | ns an iteration |\n|---|--:|")
    for name, size in (("over a number", 1), ("over 64 numbers", 64)):
        executor, inputs = (
            loop(size),
            {"iterations": np.array(ITERATIONS), "x": np.ones(size, np.float32)},
        )
        seconds = median_seconds({"loop": lambda e=executor, i=inputs: e.run(i)})["loop"]
        print(f"| {name} | {seconds / ITERATIONS * 1e9:.1f} |")

    builder = flatgraph.GraphBuilder()
    value, x = builder.placeholder("x"), np.ones((250, 1000), np.float32)
    for _ in range(CHAIN):
        value = builder.op("softmax", value)  # not elementwise, so the chain cannot be fused away
    footprint = flatgraph.Executor(builder.build()).run({"x": x}).footprint
    print(f"\nA chain of {CHAIN:,} ops needs the memory of {footprint / x.nbytes:.0f} tensors.")
    growth()


if __name__ == "__main__":
    main()
