"""SameDiff's layouts and padding rules, against the same sums done by ONNX Runtime."""

import itertools

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import flatgraph
from benchmarks.networks import lenet, mlp
from tests.support.onnx_models import peer_answers
from tests.support.tracing import assert_close, is_all_native, sample


def onnx_op(op_type, *arrays, **attributes):
    inputs = {f"x{index}": x for index, x in enumerate(arrays)}
    infos = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in (*inputs, "y")]
    node = helper.make_node(op_type, inputs, ["y"], **attributes)
    graph = helper.make_graph([node], "op", infos[:-1], infos[-1:])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]


def samediff_op(backend, op_name, x, *constants, channels_last, iargs):
    builder = flatgraph.GraphBuilder()
    builder.op(op_name, builder.placeholder("x"), *constants, iargs=iargs, name="y")
    executor = flatgraph.Executor(flatgraph.load(builder.to_bytes()), backend=backend)
    y = executor.run({"x": np.moveaxis(x, 1, -1) if channels_last else x})["y"]
    return np.moveaxis(y, -1, 1) if channels_last else y


def geometry(rank, same):
    sizes, strides, pads = (3, 2, 2)[:rank], (2, 1, 3)[:rank], (1, 1, 0)[:rank]
    dilations = ((1, 1, 1) if same else (1, 2, 1))[:rank]
    padding = {"auto_pad": "SAME_UPPER"} if same else {"pads": pads * 2, "dilations": dilations}
    attributes = {"kernel_shape": sizes, "strides": strides, **padding}
    return [*sizes, *strides, *pads, *dilations, same], attributes


@pytest.mark.parametrize(("op_name", "rank"), [("conv2d", 2), ("conv3dnew", 3)])
def test_convolutions(rng, backend, op_name, rank):
    for same, last, weight_format in itertools.product((0, 1), (0, 1), (0, 1, 2)):
        iargs, attributes = geometry(rank, same)
        x, bias = sample(rng, (2, 3, *(8, 7, 5)[:rank])), sample(rng, 4)
        weights = sample(rng, (4, 3, *attributes["kernel_shape"]))
        stored = [np.moveaxis(weights, (0, 1), (-1, -2)), weights, np.moveaxis(weights, 1, -1)]
        options = {"channels_last": last, "iargs": [*iargs, last, weight_format]}
        result = samediff_op(backend, op_name, x, stored[weight_format], bias, **options)
        assert_close(result, onnx_op("Conv", x, weights, bias, **attributes))


@pytest.mark.parametrize(
    ("op_name", "rank"),
    [("maxpool2d", 2), ("maxpool3dnew", 3), ("avgpool2d", 2), ("avgpool3dnew", 3)],
)
def test_pooling(rng, backend, op_name, rank):
    for same, last, counts_padding in itertools.product((0, 1), repeat=3):
        iargs, attributes = geometry(rank, same)
        x = sample(rng, (2, 3, *(8, 7, 5)[:rank]))
        options = {"channels_last": last, "iargs": [*iargs, counts_padding, last]}
        if op_name.startswith("max"):
            expected = onnx_op("MaxPool", x, **attributes)
        else:
            expected = onnx_op("AveragePool", x, count_include_pad=counts_padding, **attributes)
        assert_close(samediff_op(backend, op_name, x, **options), expected)


@pytest.mark.parametrize("make", [lambda: mlp(784, 256, 128, 10), lenet], ids=["mlp", "lenet"])
def test_whole_networks_run_with_no_numpy_step(rng, make):
    network = make()
    executor = flatgraph.Executor(flatgraph.load(network.as_flatgraph()))
    for batch in (1, 3, 8, 50):
        inputs = {"in": rng.random((batch, 784), np.float32)}
        assert_close(executor.run(inputs)["out"], peer_answers(network.as_onnx(), inputs)["out"])
    assert is_all_native(executor)
