"""The cost of a loop's trip, and the memory of a long chain."""

import numpy as np

import flatgraph
from benchmarks.measuring import median_seconds

TRIPS = 1_000_000
CHAIN = 1000


def loop(size: int) -> flatgraph.Executor:
    builder = flatgraph.GraphBuilder()
    trips, x = builder.placeholder("trips", "int64", ()), builder.placeholder("x", "float32")
    builder.while_loop(
        lambda i, y: i < trips, lambda i, y: (i + 1, y * 0.5 + x), [0, x], ["i", "y"]
    )
    executor = flatgraph.Executor(flatgraph.load(builder.to_bytes()), 1)
    result = executor.run({"trips": TRIPS, "x": np.ones(size)})
    assert result["i"] == TRIPS
    np.testing.assert_array_equal(result["y"], 2)
    return executor


def main() -> None:
    print(f"\n| A loop of {TRIPS:,} trips | ns a trip |\n|---|--:|")
    for name, size in (("over a number", 1), ("over 64 numbers", 64)):
        executor, inputs = loop(size), {"trips": np.array(TRIPS), "x": np.ones(size, np.float32)}
        seconds = median_seconds({"loop": lambda e=executor, i=inputs: e.run(i)})["loop"]
        print(f"| {name} | {seconds / TRIPS * 1e9:.1f} |")

    builder = flatgraph.GraphBuilder()
    value, x = builder.placeholder("x"), np.ones((250, 1000), np.float32)
    for _ in range(CHAIN):
        value = builder.op("softmax", value)  # not elementwise, so the chain cannot be fused away
    footprint = flatgraph.Executor(builder.build()).run({"x": x}).footprint
    print(f"\nA chain of {CHAIN:,} ops needs the memory of {footprint / x.nbytes:.0f} tensors.")


if __name__ == "__main__":
    main()
