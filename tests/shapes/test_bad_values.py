"""A request whose length, shape or count is wrong must not slow those that follow it."""

import numpy as np
import pytest

import flatgraph
from tests.support.onnx_texts import X, parsed
from tests.support.tracing import runs_no_numpy


@pytest.mark.parametrize(
    ("nodes", "bad", "cause"),
    [
        ("y, places = TopK(x, n)", 9, "k is 9"),
        ("wide = Concat<axis = 0>(n, n) y = ConstantOfShape(wide)", 2**20, "limit"),
        (
            """one = Constant<value = int64[1] {1}>() more = Less(n, one) mask = Not(more)
            rows = Compress<axis = 0>(x, mask) y, places = TopK<axis = 0>(rows, one)""",
            0,
            "k is 1",
        ),
    ],
    ids=["a length", "a limit", "a count"],
)
def test_a_refusal_leaves_no_plan_in_numpy(nodes, bad, cause):
    graph = flatgraph.load(parsed(f"g (float[4, 3] x, int64[1] n) => (float y) {{ {nodes} }}"))
    executor = flatgraph.Executor(graph, 1)

    def run(n):
        offered = {"x": X, "n": np.array([n])}
        return executor.run({name: offered[name] for name in graph.inputs})

    with pytest.raises(flatgraph.Error, match=cause):
        run(bad)
    assert run(2)["y"].size
    assert runs_no_numpy(executor)
