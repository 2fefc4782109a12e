"""Custom ops that Java cannot load are saved as the legacy ops that do the same."""

import numpy as np
import pytest

import flatgraph
from flatgraph.formats.samediff.reader import read_graph

REDUCTIONS = "sum max min prod mean norm1 norm2 sqnorm".split()
TRANSFORMS = "cube square rint tanh sigmoid softplus softsign selu hardtanh".split()
ARGUMENTS = [{}, {"iargs": [-1], "bargs": [True]}, {"dimensions": [0], "targs": [1]}]
ANY_DTYPE = [(name, {"targs": targs}) for name in ("relu", "relu6") for targs in ([], [1.1])]
ANY_DTYPE += [(f"reduce_{name}", arguments) for name in REDUCTIONS for arguments in ARGUMENTS]
CASES = [(*case, dtype) for case in ANY_DTYPE for dtype in ("float32", "float64", "int32")]
CASES += [(name, {}, "float32") for name in TRANSFORMS]


@pytest.mark.parametrize(("op_name", "arguments", "dtype"), CASES)
def test_the_saved_op_answers_as_the_built_one(op_name, arguments, dtype):
    builder = flatgraph.GraphBuilder()
    builder.op(op_name, builder.placeholder("x", dtype), name="y", **arguments)
    data, inputs = builder.to_bytes(), {"x": np.array([[1.5, -2, 0.3], [4, 7, -6]], dtype)}
    assert read_graph(data).nodes[0].op_type != "CUSTOM"
    saved, built = (
        flatgraph.Executor(graph, backend="reference").run(inputs)["y"]
        for graph in (flatgraph.load(data), builder.build())
    )
    np.testing.assert_array_equal(saved, built, strict=True)
