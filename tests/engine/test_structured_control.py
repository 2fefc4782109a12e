"""The IR's `If` and `While`, built by hand."""

import numpy as np
import pytest

import flatgraph
from flatgraph.ir.block import Block, Node, Source
from flatgraph.trace.operations import Composite, If, Symbol, While
from tests.support.tracing import graph_with


def block(name, rule, input_count, output_count=1):
    inputs = tuple(Symbol(f"in{index}") for index in range(input_count))
    outputs = tuple(Symbol(f"out{index}") for index in range(output_count))
    return Block(
        inputs, (Node(Composite(rule), inputs, outputs, (Source(9, name, name),)),), outputs
    )


def test_only_the_taken_branch_runs(backend):
    choice = If(block("double", lambda x: [x * 2], 1), block("negate", lambda x: [-x], 1))
    executor = flatgraph.Executor(graph_with(choice, 2), backend=backend)
    for predicate, expected, idle in ((True, 6, "negate"), (False, -3, "double")):
        result = executor.run({"x0": predicate, "x1": 3})
        assert result["y0"] == expected
        assert next(t.nanoseconds for t in result.timings if t.name == idle) == 0


def test_a_loop_runs_until_its_condition_fails_or_its_timeout_passes(backend):
    loop = While(
        block("test", lambda i, total, stop: [i < stop], 3),
        block("step", lambda i, total, stop: [i + 1, total + i], 3, 2),
    )
    executor = flatgraph.Executor(graph_with(loop, 3, 2), backend=backend)
    for stop in (0, 100):
        assert executor.run({"x0": 0, "x1": 0, "x2": stop})["y1"] == sum(range(stop))
    with pytest.raises(flatgraph.DeadlineExceededError):
        executor.run({"x0": 0.0, "x1": 0.0, "x2": np.inf}, timeout=0.2)
