"""Convolutions, pooling, normalisation and products, where the node cases leave gaps."""

import numpy as np
import pytest
from onnx import helper

import flatgraph
from tests.support.onnx_models import check_op, model_of

TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "f4")


def run(op, arrays, opset=21, backend="jit", **attributes):
    inputs = {f"in{index}": x for index, x in enumerate(arrays)}
    model = model_of(
        [helper.make_node(op, inputs, ["y"], **attributes)], inputs, ["y"], opset=opset
    )
    return flatgraph.Executor(flatgraph.load(model), 2, backend).run(inputs)["y"]


@pytest.mark.parametrize(
    ("image", "weights", "attributes"),
    [
        ((2, 4, 9), (6, 2, 3), {"group": 2, "pads": [2, 0], "dilations": [2]}),
        ((1, 3, 6, 7), (6, 1, 3, 2), {"group": 3, "auto_pad": "SAME_LOWER", "strides": [2, 1]}),
        ((1, 2, 4, 5, 4), (3, 2, 2, 3, 1), {"auto_pad": "SAME_UPPER"}),
        ((0, 2, 5, 5), (3, 2, 2, 2), {"auto_pad": "VALID"}),
    ],
)
def test_conv(image, weights, attributes):
    stored = [random(*weights), random(weights[0])]
    check_op("Conv", [random(*image)], stored, opset=7, **TOLERANCE, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2, 3], "pads": [1, 0, 2, 1], "output_padding": [1, 2]},
        {"strides": [2, 2], "dilations": [2, 3], "group": 2},
        {"strides": [2, 2], "group": 4, "auto_pad": "SAME_UPPER"},
        {"strides": [2, 1], "auto_pad": "SAME_LOWER"},
        {"strides": [2, 2], "output_shape": [6, 7]},
        {"strides": [5, 4]},
    ],
)
def test_conv_transpose(attributes):
    stored = [random(4, 3, 3, 2), random(3 * attributes.get("group", 1))]
    check_op("ConvTranspose", [random(2, 4, 3, 4)], stored, **TOLERANCE, **attributes)


@pytest.mark.parametrize(("window", "strides"), [((3, 3), [2, 2]), ((4, 5), [3, 2])])
def test_conv_transpose_of_many_channels(window, strides):
    fed, stored = [random(2, 64, 3, 4)], [random(64, 3, *window) / 8]
    check_op("ConvTranspose", fed, stored, strides=strides, pads=[1, 0, 0, 1], **TOLERANCE)


def test_deform_conv():
    fed = [random(2, 4, 5, 6), random(6, 2, 2, 3), random(2, 24, 3, 4) * 2, random(6)]
    window = {"strides": [2, 1], "pads": [1, 1, 0, 1], "dilations": [1, 2]}
    mask = random(2, 12, 3, 4)
    check_op("DeformConv", [*fed, mask], opset=22, group=2, offset_group=2, **window, **TOLERANCE)


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize(
    "window",
    [
        {"strides": [3, 2]},
        {"strides": [3, 4], "pads": [1, 0, 2, 1]},
        {"strides": [3, 2], "pads": [1, 1, 1, 0], "dilations": [2, 1]},
    ],
)
def test_pooling(window, ceil_mode):
    x, window = random(2, 3, 7, 8), {"kernel_shape": [3, 2], "ceil_mode": ceil_mode, **window}
    for choice in (0, 1):
        check_op("MaxPool", [x.round()], outputs=2, storage_order=choice, **window)
        check_op("AveragePool", [x], count_include_pad=choice, **window)
    check_op("LpPool", [x], p=3, **window)


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
def test_global_pooling(op):
    check_op(op, [random(2, 3, 4, 2, 3)])


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_changes_its_meaning_at_opset_13(op, opset):
    check_op(op, [random(2, 3, 4)], opset=opset)
    check_op(op, [random(2, 3, 4)], opset=opset, axis=0)


@pytest.mark.parametrize(
    ("opset", "shape", "attributes"), [(7, (3, 4), {"spatial": 0}), (9, (3,), {}), (15, (3,), {})]
)
def test_batch_norm(opset, shape, attributes):
    stored = [*random(3, *shape), abs(random(*shape))]
    check_op("BatchNormalization", [random(2, 3, 4)], stored, opset=opset, **attributes)


def test_group_norm_of_opset_18_scales_each_group():
    x, (scale, bias) = random(2, 6, 3), random(2, 2)
    expected = run("GroupNormalization", [x, scale.repeat(3), bias.repeat(3)], num_groups=2)
    got = run("GroupNormalization", [x, scale, bias], 18, num_groups=2)
    np.testing.assert_allclose(got, expected, **TOLERANCE)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 2, 5)]),
        ("ab,cd,bc", [(2, 3), (4, 5), (3, 4)]),
        ("...a, a...B", [(2, 1, 3), (3, 4, 2)]),
        ("iiji,j->i", [(3, 3, 2, 3), (2,)]),
        ("ij,ij->ij", [(1, 3), (2, 3)]),
        ("ij,jk->k", [(2, 1), (3, 4)]),
        (",i->", [(), (3,)]),
        ("ii,ij->j", [(0, 0), (0, 2)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [np.asarray(random(*shape) * 5).astype("i4") for shape in shapes]
    for backend in ("reference", "jit"):
        got = run("Einsum", operands, backend=backend, equation=equation)
        np.testing.assert_array_equal(got, np.einsum(equation, *operands), strict=True)


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "cause"),
    [
        ("Conv", [(1, 2), (1, 2)], {}, "rank 3 or more"),
        ("Conv", [(1, 2, 4), (1, 2, 2)], {"strides": [1, 1]}, "strides must have 1"),
        ("Conv", [(1, 2, 4), (1, 2, 2)], {"kernel_shape": [3]}, "kernel_shape"),
        ("Conv", [(1, 2, 4), (1, 2, 2)], {"group": 0}, "group"),
        ("ConvTranspose", [(1, 3, 4), (3, 2, 2)], {"group": 2}, "not 2 groups"),
        ("ConvTranspose", [(1, 3, 1), (3, 2, 2)], {"pads": [2, 2]}, "the padding leaves"),
        ("MaxPool", [(1, 2, 4)], {"kernel_shape": [9], "ceil_mode": 1}, "does not fit"),
        ("AveragePool", [(1, 2, 4)], {"kernel_shape": [2], "strides": [0]}, "strides must be"),
        ("BatchNormalization", [(1, 2), *[(3,)] * 4], {}, "does not fit axis 1"),
        ("LayerNormalization", [(2,), (3, 2)], {}, "the scale"),
        ("Gemm", [(1, 2), (2, 3), (2, 3)], {}, "larger than"),
        ("Softmax", [()], {}, "axis -1"),
        ("Einsum", [(2, 3), (2, 3)], {"equation": "ij,jk"}, "label j has the sizes 3 and 2"),
        ("Einsum", [(2, 3)], {"equation": "ij->ii"}, "repeats a label"),
        ("Einsum", [(2, 3)], {"equation": "i.j"}, "not an einsum equation"),
        ("Einsum", [(2,)], {"equation": "ij..."}, "does not fit"),
    ],
)
def test_a_fault_is_named(op, shapes, attributes, cause):
    with pytest.raises(flatgraph.InvalidArgumentError, match=cause):
        run(op, [np.zeros(shape, "f4") for shape in shapes], **attributes)
