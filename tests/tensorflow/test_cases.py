"""Real frozen graphs, with TensorFlow's own answers."""

import pytest

import flatgraph
from tests.support.tensorflow_cases import cases

CASES = {**cases("cases.zip"), **cases("modern.zip")}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    case = CASES[name]
    graph = flatgraph.load(case.read("graph.pb"))
    executor, outputs = flatgraph.Executor(graph, 2), list(case.arrays("expected.npz"))
    case.check(executor.run(case.arrays("inputs.npz"), outputs))
    case.check(executor.run(case.with_constants_fed(graph), outputs))
