"""Ops that move elements, against ONNX Runtime: old opsets, stored operands and bad input."""

import numpy as np
import pytest
from onnx import helper

import flatgraph
from flatgraph.errors import InvalidArgumentError, LimitExceededError
from tests.support.onnx_models import check_op, model_of

X = np.arange(24, dtype="f4").reshape(2, 3, 4)
IMAGE = np.arange(32, dtype="f4").reshape(1, 4, 2, 4)
WORDS = np.array([["a", "", "cc"], ["d", "e", "f"]], object)
PLACES = np.array([[[2, -1], [0, 1]]])
ROWS = np.array([[1, -1], [0, 0]])

CASES = [
    ("Squeeze", [X[:1, :, :1]], [], {"opset": 11, "axes": [-1]}),
    ("Squeeze", [X[:1, :, :1]], [], {"opset": 7}),
    ("Unsqueeze", [X], [], {"opset": 11, "axes": [-1, 1]}),
    ("Reshape", [X], [[0, -1]], {"opset": 7}),
    ("Flatten", [X[:, :0]], [], {"axis": 3}),
    ("Expand", [WORDS], [[2, 1, 1]], {}),
    ("Tile", [X], [[2, 0, 1]], {}),
    ("Slice", [X], [], {"opset": 9, "starts": [1, -3], "ends": [99, -1], "axes": [0, 2]}),
    ("Slice", [X], [[-9, 9], [-99, -(2**63)], [1, -1], [-1, -3]], {}),
    ("Split", [X], [], {"opset": 11, "axis": -1, "split": [1, 0, 3], "outputs": 3}),
    ("Split", [X], [], {"opset": 7, "outputs": 2}),
    ("Split", [X], [], {"axis": 1, "num_outputs": 2, "outputs": 2}),
    ("Pad", [X], [], {"opset": 7, "pads": [0, -1, 2, 1, 0, -1], "value": 1.5}),
    *(("Pad", [X], [[0, 1, -1, 0, 2, 2]], {"mode": mode}) for mode in ("edge", "reflect", "wrap")),
    ("Pad", [X], [[7, 6], None, [1]], {"mode": "wrap"}),
    ("CenterCropPad", [X], [[6, 1]], {"axes": [1, -1]}),
    ("DepthToSpace", [IMAGE], [], {"opset": 7, "blocksize": 2}),
    ("DepthToSpace", [IMAGE.reshape(1, 8, 2, 2)], [], {"blocksize": 2, "mode": "CRD"}),
    ("SpaceToDepth", [IMAGE], [], {"blocksize": 2}),
    ("Trilu", [X], [-1], {"upper": 0}),
    ("EyeLike", [X[0]], [], {"k": -1, "dtype": 7}),
    ("Range", [], [10, 1, -4], {}),
    ("Range", [], [1, 10, -4], {}),
    # Counted in float32, these would have one element less.
    ("Range", [], np.float32([0, 0.3, 0.1]), {}),
    ("Range", [], np.float32([0, 1, 1 / 49]), {}),
    ("OneHot", [[-1, 5, 0]], [3, np.float32([2, 7])], {"axis": 0}),
    ("Gather", [X], [-1], {"axis": 1}),
    ("Gather", [WORDS], [[[2]]], {"axis": 1}),
    ("GatherElements", [X, PLACES], [], {"axis": 2}),
    ("GatherND", [X, ROWS], [], {"batch_dims": 1}),
    ("Scatter", [X, PLACES, -X[:1, :2, :2]], [], {"opset": 9, "axis": 2}),
    ("ScatterND", [X], [ROWS, -X[0, :2]], {}),
    ("ScatterND", [X], [ROWS, -X[0, :2]], {"reduction": "mul"}),
    ("ScatterND", [X], [ROWS[[0, 0]], X[0, :2]], {"reduction": "add"}),
    ("ScatterND", [WORDS], [ROWS, WORDS[0, :2]], {}),
    ("Compress", [X, [False, True]], [], {"axis": -1}),
    ("NonZero", [X % 5 == 0], [], {}),
]

REFUSALS = [
    ("Reshape", [X, [0, 0, 0, 0]], {}, "copies a size"),
    ("Reshape", [X, [-1, -1]], {}, "cannot reshape"),
    ("Squeeze", [X, [1]], {}, "cannot squeeze axis 1"),
    ("Unsqueeze", [X, [0, -5]], {}, "names an axis twice"),
    ("Slice", [X, [0], [1], [0], [0]], {}, "step cannot be 0"),
    ("Split", [X, [1]], {}, "cannot split 2"),
    ("Pad", [X, [0, 0]], {}, "not two for each"),
    ("Pad", [X[:0], [1, 0, 0, 0, 0, 0]], {"mode": "edge"}, "empty axis"),
    ("Range", [1, 2, 0], {}, "step cannot be 0"),
    ("Gather", [X, 2], {}, "index 2 is outside"),
    # As a flat position, each of these would be inside the array.
    ("GatherElements", [X, [[[4]]]], {"axis": 2}, "index 4 is outside"),
    ("GatherND", [X, [[0, 3]]], {}, "index 3 is outside"),
    ("ScatterND", [X, [[0, 3]], X[0, :1]], {}, "index 3 is outside"),
    ("ScatterND", [X, [[0, 1]], X[0]], {}, "expected updates of"),
    ("ReverseSequence", [X, [1, 3, 1]], {}, "is outside"),
    ("ReverseSequence", [X, [1, -1, 1]], {}, "index (-1 )?is negative"),
    ("TensorScatter", [X, X[:, :2], [0, 2]], {}, "index 2 is outside"),
]


def run(op, operands, backend, **attributes):
    inputs = {f"in{index}": np.asarray(x) for index, x in enumerate(operands)}
    node = helper.make_node(op, list(inputs), ["out"], **attributes)
    graph = flatgraph.load(model_of([node], inputs, ["out"], opset=29))
    return flatgraph.Executor(graph, 2, backend).run(inputs)["out"]


@pytest.mark.parametrize(("op", "fed", "stored", "options"), CASES, ids=[case[0] for case in CASES])
def test_an_op_agrees_with_onnx_runtime(op, fed, stored, options):
    check_op(op, fed, stored, **options)


@pytest.mark.parametrize("backend", ["reference", "jit"])
@pytest.mark.parametrize(
    ("op", "operands", "attributes", "cause"), REFUSALS, ids=[case[0] for case in REFUSALS]
)
def test_bad_operands_are_refused_with_the_cause(op, operands, attributes, cause, backend):
    with pytest.raises(InvalidArgumentError, match=cause):
        run(op, operands, backend, **attributes)


@pytest.mark.parametrize(
    ("op", "operands"),
    [("Range", [0, 2**50, 1]), ("OneHot", [[0], 2**50, [0, 1]]), ("Pad", [X, [2**50] * 6])],
)
def test_a_huge_result_is_refused(op, operands):
    with pytest.raises(LimitExceededError):
        run(op, operands, "jit")


def test_reflection_goes_on_past_one_copy():
    padded = run("Pad", [X[0, 0], [9, 7]], "jit", mode="reflect")
    np.testing.assert_array_equal(padded, np.pad(X[0, 0], (9, 7), "reflect"))


def test_an_integer_mean_rounds_down_and_does_not_overflow():
    operands = [[-1, 2**63 - 1], [0, 1, 1], [-2, 2**63 - 1, 2**63 - 2]]
    assert run("ScatterElements", operands, "jit", reduction="mean").tolist() == [-2, 2**63 - 2]
