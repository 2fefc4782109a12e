"""Quantised ops give ONNX Runtime's very integers."""

import numpy as np
import pytest
from onnx import helper

from tests.support.onnx_models import check_model, check_op, model_of

BYTES = pytest.mark.parametrize("dtype", ["u1", "i1"])


def whole(rng, shape, dtype):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def weights(rng, shape):
    """Of 7 bits: with AVX2, ONNX Runtime saturates the sum of two larger products."""
    return whole(rng, shape, "i1") // 2


def grid(scale, dtype):
    return [np.float32(scale), np.array(121 if dtype == "u1" else -5, dtype)]


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
def test_ties_and_saturation(dtype):
    x = np.float32([*np.arange(-600, 600) * 0.05, 1e9, -1e9, np.inf, -np.inf])
    stored = [np.float32(0.1), np.array(3, dtype)]
    quantised = check_op("QuantizeLinear", [x], stored)["out0"]
    check_op("DequantizeLinear", [quantised], stored, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [((5,), {}), ((3,), {"axis": -1}), ((2, 3, 3), {"block_size": 2})],
)
def test_scales_for_each_slice_or_block(rng, shape, attributes):
    fed = [rng.random(shape, "f4") / 50 + 0.001, whole(rng, shape, "i1")]
    quantised = check_op("QuantizeLinear", [rng.random((2, 5, 3), "f4"), *fed], **attributes)[
        "out0"
    ]
    check_op("DequantizeLinear", [quantised, *fed], rtol=0, atol=0, **attributes)


@pytest.mark.parametrize(("spread", "centre"), [(3, 0), (1, 9), (1, -9), (0, 0)])
def test_dynamic_quantisation(rng, spread, centre):
    x = rng.standard_normal((70, 301), "f4") * spread + centre
    check_op("DynamicQuantizeLinear", [x], outputs=3, rtol=0, atol=0)


def test_matrix_products(rng):
    a, b = whole(rng, (2, 5, 70), "u1"), weights(rng, (70, 9))
    check_op("MatMulInteger", [a], [b])
    check_op("MatMulInteger", [a], [b, np.uint8(7), weights(rng, 9)])
    columns = [rng.random(9, "f4") / 99, np.zeros(9, "i1")]
    check_op("QLinearMatMul", [a], [*grid(0.02, "u1"), b, *columns, *grid(0.07, "u1")])
    stored = [*grid(0.02, "u1"), b.T, *columns, whole(rng, 9, "i2").astype("i4")]
    check_op("com.microsoft.QGemm", [a[0]], stored, transB=1, alpha=0.5)
    check_op("com.microsoft.QGemm", [a[0]], stored + grid(0.07, "u1"), transB=1)


@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [1, 0, 2, 1]},
        {"group": 2, "strides": [2, 1]},
        {"strides": [1, 3], "dilations": [2, 1]},
    ],
)
@pytest.mark.parametrize("channels", [4, 66])
def test_convolutions(rng, attributes, channels):
    x = whole(rng, (2, channels, 6, 7), "u1")
    w = weights(rng, (6, channels // attributes.get("group", 1), 3, 2))
    check_op("ConvInteger", [x], [w.view("u1"), np.uint8(9), np.uint8(130)], **attributes)
    filters = [w, rng.random(6, "f4") / 99, np.zeros(6, "i1")]
    bias = whole(rng, 6, "i2").astype("i4")
    stored = [*grid(0.02, "u1"), *filters, *grid(0.07, "u1"), bias]
    check_op("QLinearConv", [x], stored, **attributes)


def test_a_deep_convolution_is_exact_past_the_integers_of_float32(rng):
    x, w = (whole(rng, (n, 300, 3, 3), "u1") | 128 for n in (1, 4))
    assert check_op("ConvInteger", [x], [w])["out0"].min() > 2**24


@BYTES
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Sigmoid", {}),
        ("LeakyRelu", {"alpha": 0.3}),
        ("GlobalAveragePool", {}),
        ("GlobalAveragePool", {"channels_last": 1}),
        ("AveragePool", {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}),
        ("AveragePool", {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}),
    ],
)
def test_layers_of_one_operand(rng, dtype, op, attributes):
    stored = grid(0.03137, dtype) + grid(0.01713, dtype)
    check_op(f"com.microsoft.QLinear{op}", [whole(rng, (2, 3, 5, 5), dtype)], stored, **attributes)


@BYTES
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax(rng, dtype, opset):
    x = whole(rng, (2, 3, 4), dtype)
    stored = [*grid(0.03, dtype), np.float32(1 / 256), np.array(np.iinfo(dtype).min, dtype)]
    inputs = {f"in{index}": np.asarray(array) for index, array in enumerate([x, *stored])}
    node = helper.make_node(
        "QLinearSoftmax", inputs, ["y"], domain="com.microsoft", axis=1, opset=opset
    )
    check_model(model_of([node], inputs, ["y"]), inputs)


@BYTES
def test_layers_of_two_operands(rng, dtype):
    a, b = ([whole(rng, (3, 20), dtype), *grid(scale, dtype)] for scale in (0.03137, 0.01713))
    result = grid(0.04219, dtype)
    check_op("com.microsoft.QLinearAdd", a, b + result)
    check_op("com.microsoft.QLinearMul", a, b + result)
    check_op("com.microsoft.QLinearConcat", result + a, b, axis=-1)
    check_op("com.microsoft.QLinearWhere", [a[0] > 60, a[0]], a[1:] + b + result)
