"""The onnx package's own node cases, those whose inputs and outputs are ordinary tensors.

Each file in expected_failures/ has lines of `case name: reason`.
"""

import pytest

import flatgraph
from tests.support.onnx_cases import CASES, EXPECTED_FAILURES, as_array
from tests.support.onnx_models import assert_matches


def marked(name):
    reason = EXPECTED_FAILURES.get(name)
    return pytest.param(
        name, marks=[pytest.mark.xfail(reason=reason, strict=True)] if reason else []
    )


@pytest.mark.parametrize("name", [marked(name) for name in CASES])
def test_case(name):
    case = CASES[name]
    graph = flatgraph.load(case.model.SerializeToString())
    for backend in ("jit", "reference"):
        executor = flatgraph.Executor(graph, 2, backend)
        for inputs, outputs in case.data_sets:
            names = (value.name for value in case.model.graph.input)
            result = executor.run(dict(zip(names, map(as_array, inputs), strict=False)))
            for value, expected in zip(case.model.graph.output, outputs, strict=True):
                expected = as_array(expected)
                if expected.dtype.kind == "U":
                    expected = expected.astype(object)
                # As onnx's own runner does: the last bit of a bfloat16 is worth more than rtol.
                rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
                assert_matches(result[value.name], expected, rtol, case.atol, backend)


def test_at_least_92_percent_pass():
    assert len(EXPECTED_FAILURES.keys() & CASES.keys()) <= 0.08 * len(CASES)
