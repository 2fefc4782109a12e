"""Elementwise ops against ONNX Runtime: old opsets, odd values, and what the node cases miss."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import flatgraph
from flatgraph.errors import InvalidArgumentError
from tests.support.onnx_models import check_op, model_of

ODD = np.float32([0, -0.0, 0.5, -0.5, 1, -1.5, 2.5, 7, -30, np.inf, -np.inf, np.nan])


def run(op, *arrays, outputs=1, opset=21, **attributes):
    inputs = {f"in{index}": np.asarray(x) for index, x in enumerate(arrays)}
    names = [f"out{index}" for index in range(outputs)]
    model = model_of(
        [helper.make_node(op, inputs, names, **attributes)], inputs, names, opset=opset
    )
    return list(flatgraph.Executor(flatgraph.load(model), 1).run(inputs).values())


@pytest.mark.parametrize("exponent", [1, 2, 3, 4, 0.5, -0.5, -1, -2, 0, 1.7])
def test_constant_powers(exponent):
    check_op("Pow", [ODD], [np.float32(exponent)])


def test_powers_of_other_shapes_and_types():
    check_op("Pow", [ODD], [np.float32([[2]])])
    check_op("Pow", [ODD], [np.int64(3)])
    check_op("Pow", [np.int64([0, 4, 10, 2**20 + 1])], [np.float32(0.5)])
    check_op("Pow", [np.int32([-3, 4, 10])], [np.int32(2)])


@pytest.mark.parametrize("fmod", [0, 1])
def test_mod_of_each_sign(fmod):
    check_op("Mod", [np.int32([[7], [-7], [6], [0]]), np.int32([3, -3])], fmod=fmod)


def test_clip_in_each_form():
    check_op("Clip", [ODD], opset=7, min=-1.0)
    check_op("Clip", [ODD[:9]], [None, np.float32(2)], opset=11)
    check_op("Clip", [np.int64([-5, 0, 9]), np.int64(3), np.int64(1)])


@pytest.mark.parametrize(
    "op", "Relu Elu Selu Celu Softplus Softsign Mish HardSwish HardSigmoid Gelu Shrink Sign".split()
)
def test_activations(op):
    check_op(op, [ODD[:9]])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u8", "?"])
def test_numbers_become_strings(dtype):
    x = np.append(ODD, [1 / 3, 1e20]) if dtype[0] == "f" else np.array([0, 65, -1])
    check_op("Cast", [x.astype(dtype)], to=TensorProto.STRING)


def test_strings_become_numbers():
    texts = np.array(["1e-5", "+INF", "-inf", "NaN", " 3.25"], object)
    check_op("Cast", [texts], to=TensorProto.FLOAT)
    check_op("Cast", [np.array(["-9007199254740993", "100.5"], object)], to=TensorProto.INT64)


@pytest.mark.parametrize(
    ("op", "arrays", "attributes", "message"),
    [
        ("Cast", [np.array(["1_0"], object)], {"to": TensorProto.FLOAT}, "not a number"),
        ("Cast", [np.array(["300"], object)], {"to": TensorProto.INT8}, "not a number"),
        ("Add", [ODD, ODD.astype("f8")], {}, "types differ"),
        ("LeakyRelu", [np.int32([-5])], {}, "not defined for int32"),
        ("PRelu", [ODD[:1], ODD], {}, "does not broadcast"),
        ("Clip", [ODD, ODD], {}, "must be a scalar"),
        ("Dropout", [ODD, np.float32(1), True], {}, "below 1"),
        ("RandomNormal", [], {"shape": [-1]}, "not a shape"),
        ("QuantizeLinear", [ODD, ODD[:5]], {"axis": 0}, "does not fit axis"),
        ("QuantizeLinear", [ODD, ODD[:5]], {"axis": 0, "block_size": 4}, "does not fit blocks"),
    ],
)
def test_bad_operands_are_named(op, arrays, attributes, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run(op, *arrays, **attributes)


@pytest.mark.parametrize("opset", [7, 10, 13])
def test_dropout_does_nothing_in_inference(opset):
    result, mask = run("Dropout", ODD, outputs=2, opset=opset)
    np.testing.assert_array_equal(result, ODD)
    assert mask.all()
    assert mask.dtype == ("f4" if opset == 7 else "?")


def test_dropout_in_training_scales_what_it_keeps():
    result, mask = run("Dropout", np.ones(9999, "f4"), np.float32(0.75), True, outputs=2, seed=0)
    np.testing.assert_array_equal(result, mask * 4)
    assert mask.mean() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize(
    ("op", "arrays", "attributes", "mean", "deviation"),
    [
        ("RandomUniform", [], {"shape": [9999], "low": 1.0, "high": 4.0}, 2.5, 0.75**0.5),
        ("RandomUniformLike", [np.zeros(9999, "f2")], {}, 0.5, 12**-0.5),
        ("RandomNormal", [], {"shape": [99, 99], "mean": 3.0, "scale": 0.5}, 3, 0.5),
        ("RandomNormalLike", [np.zeros(9999, "i4")], {"dtype": TensorProto.DOUBLE}, 0, 1),
        ("Bernoulli", [np.full(9999, 0.2)], {}, 0.2, 0.4),
        ("Multinomial", [np.log([[4.0, 1e-30, 1]])], {"sample_size": 9999}, 0.4, 0.8),
    ],
)
def test_distributions(op, arrays, attributes, mean, deviation):
    (first,), (second,) = (run(op, *arrays, seed=0.0, **attributes) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    draws = first.astype("f8")
    assert (draws.mean(), draws.std()) == pytest.approx((mean, deviation), abs=0.04)
