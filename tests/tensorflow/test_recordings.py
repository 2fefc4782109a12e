import pytest

import flatgraph
from tests.support.onnx_models import assert_matches
from tests.support.tensorflow_recordings import recordings

TOLERANCES = {"float64": 1e-9, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}


@pytest.mark.parametrize("recording", recordings(), ids=lambda recording: recording.name)
def test_both_back_ends_give_tensorflows_answer(recording):
    graph, (_, _, stated) = flatgraph.load(recording.graph), recording.name.partition("~")
    for backend in ("reference", "jit"):
        result = flatgraph.Executor(graph, 2, backend).run(recording.inputs, recording.expected)
        for name, expected in recording.expected.items():
            tolerance = float(stated or TOLERANCES.get(expected.dtype.name, 0))
            assert_matches(result[name], expected, tolerance, tolerance, f"{name} on {backend}")
