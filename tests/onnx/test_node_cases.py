"""The onnx package's own node cases, those whose inputs and outputs are ordinary tensors.

Each file in expected_failures/ has lines of `case name: reason`.
"""

import warnings
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

import flatgraph
from tests.support.onnx_models import assert_matches

# Bool, string, integers of 8 to 64 bits and floats of 16 to 64, with bfloat16.
ORDINARY = {*range(TensorProto.FLOAT, TensorProto.UINT64 + 1), TensorProto.BFLOAT16}

with warnings.catch_warnings(action="ignore"):
    CASES = {
        case.name.removeprefix("test_"): case
        for case in load_model_tests(kind="node")
        if all(
            value.type.tensor_type.elem_type in ORDINARY
            for value in (*case.model.graph.input, *case.model.graph.output)
        )
    }
EXPECTED_FAILURES = dict(
    line.split(": ", 1)
    for path in Path(__file__).with_name("expected_failures").glob("*.txt")
    for line in path.read_text().splitlines()
)


def as_array(x):
    return numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x)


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
