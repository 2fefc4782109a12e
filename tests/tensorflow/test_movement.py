"""What recordings cannot show of the ops that move elements: refusals, and being compiled."""

import numpy as np
import pytest

import flatgraph
from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.tensorflow.rules import RULES
from flatgraph.trace.tensor import constant
from tests.support.tracing import compiled, graph_of

X = np.arange(24, dtype="f4").reshape(2, 3, 4)
CELLS, VALUES = np.array([[0, 1], [1, 3]]), np.float32([1, 2])


def node(name, *stored, **attributes):
    """A function of the operands that are fed. Those come first, or in place of each None."""

    def function(*fed):
        given = iter(fed)
        operands = [next(given) if x is None else constant(x) for x in stored]
        return RULES.find(name).lower(
            *(operands if None in stored else [*given, *operands]), **attributes
        )

    return function


@pytest.mark.parametrize(
    ("function", "fed", "expected"),
    [
        (node("StridedSlice", [1], shrink_axis_mask=1), [X, [-1], [0]], X[-1]),
        (node("Slice", [2, 1, 4]), [X, [0, 2, 0]], X[:, 2:]),
        (node("GatherV2", 1, batch_dims=1), [X, [2, 0]], X[[0, 1], [2, 0]]),
        (node("GatherNd"), [X, [[1, 2], [0, 1]]], X[[1, 0], [2, 1]]),
        (node("OneHot", 3, 1.0, 0.0), [[2, 0]], np.eye(3)[[2, 0]]),
        (node("TensorScatterUpdate", None, [[1], [1]], None), [X, -X], [X[0], -X[1]]),
        (node("TensorScatterUpdate"), [X, [[1], [1]], -X], [X[0], -X[1]]),
        (node("TensorScatterAdd", None, [[1], [0]], None), [X, X], X + X[::-1]),
        (node("TensorScatterSub"), [X, [[1]], X[1:]], [X[0], 0 * X[1]]),
    ],
)
def test_it_is_compiled_with_no_stop_for_a_value(function, fed, expected):
    np.testing.assert_array_equal(compiled(function, *fed), expected)


@pytest.mark.parametrize("backend", ["reference", "jit"])
@pytest.mark.parametrize(
    ("function", "fed", "cause"),
    [
        (node("Gather"), [X, [0, -1]], "index (-1 )?is negative"),
        (node("GatherNd"), [X, [[1, -1]]], "index (-1 )?is negative"),
        (node("GatherV2", 1, batch_dims=1), [X, [3, 0]], "index 3 is outside"),
        (node("StridedSlice", [1], shrink_axis_mask=1), [X, [2], [3]], "index 2 is outside"),
        (node("Slice", [2, 1, 4]), [X, [0, -1, 0]], "outside an axis"),
        (node("Slice", [2, 1, 4]), [X, [1, 0, 0]], "outside an axis"),
        (node("TensorScatterUpdate"), [X, [[-1]], X[1:]], "index (-1 )?is negative"),
        (node("DynamicPartition", num_partitions=2), [X, [0, 2]], "index 2 is outside"),
        (node("Range"), [5, 1, 1], "never reach"),
        (node("EnsureShape", shape=(2, -1, 5)), [X], "does not have the shape"),
        (node("Unpack", num=3), [X], "cannot unpack"),
        (node("MirrorPad", mode="REFLECT"), [VALUES, [[2, 0]]], "too short"),
        (node("MatrixDiagPartV3"), [X, 4, np.float32(0)], "lacks diagonals"),
        (node("SparseReorder"), [CELLS, VALUES, [2, 3]], r"\[1, 3\] is outside"),
        (node("RaggedTensorToSparse"), [[0, 3], VALUES], "cannot hold 2"),
    ],
)
def test_bad_operands_are_refused_with_the_cause(function, fed, cause, backend):
    executor = flatgraph.Executor(graph_of(function, len(fed)), 2, backend)
    with pytest.raises(InvalidArgumentError, match=cause):
        executor.run({f"x{index}": np.asarray(x) for index, x in enumerate(fed)})
