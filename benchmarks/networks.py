"""Each network, written once with seeded weights, as a SameDiff graph and as an ONNX model."""

import itertools
import math

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import flatgraph
from tests.support.onnx_models import model_of


class Network:
    """Adds every layer to both graphs. The input is `in` and the output `out`."""

    def __init__(self, features: int) -> None:
        self.features = features
        self._random = np.random.default_rng(0)
        self._builder = flatgraph.GraphBuilder()
        self._value = self._builder.placeholder("in", "float32", (-1, features))
        self._onnx_value = "in"
        self._onnx_nodes = []
        self._onnx_constants = []

    def dense(self, inputs: int, outputs: int) -> None:
        weights, bias = self._weights((inputs, outputs), inputs), self._weights((outputs,), 100)
        self._value = self._value @ weights + bias
        self._onnx("Gemm", weights, bias)

    def conv(self, inputs: int, outputs: int, size: int) -> None:
        weights = self._weights((size, size, inputs, outputs), size * size * inputs)
        bias = self._weights((outputs,), 100)
        self._op("conv2d", weights, bias, iargs=(size, size, 1, 1, 0, 0, 1, 1, 0, 0))
        self._onnx("Conv", weights.transpose(3, 2, 0, 1), bias)

    def max_pool(self, size: int) -> None:
        self._op("maxpool2d", iargs=(size, size, size, size, 0, 0, 1, 1, 0, 0, 0))
        self._onnx("MaxPool", kernel_shape=(size, size), strides=(size, size))

    def relu(self) -> None:
        self._op("relu")
        self._onnx("Relu")

    def reshape(self, *shape: int) -> None:
        self._op("reshape", iargs=shape)
        self._onnx("Reshape", np.array(shape, np.int64))

    def softmax(self) -> None:
        self._op("softmax", name="out")
        self._onnx("Softmax")
        self._onnx_nodes[-1].output[0] = "out"

    def as_flatgraph(self) -> bytes:
        return self._builder.to_bytes()

    def as_onnx(self) -> bytes:
        graph = helper.make_graph(
            self._onnx_nodes,
            "network",
            [helper.make_tensor_value_info("in", TensorProto.FLOAT, ("batch", self.features))],
            [helper.make_tensor_value_info("out", TensorProto.FLOAT, ("batch", None))],
            self._onnx_constants,
        )
        opsets = [helper.make_opsetid("", 20)]
        return helper.make_model(graph, ir_version=9, opset_imports=opsets).SerializeToString()

    def _weights(self, shape: tuple[int, ...], fan_in: int) -> np.ndarray:
        return self._random.standard_normal(shape, np.float32) * math.sqrt(2 / fan_in)

    def _op(self, op_name: str, *operands: np.ndarray, **arguments) -> None:
        self._value = self._builder.op(op_name, self._value, *operands, **arguments)

    def _onnx(self, op_type: str, *constants: np.ndarray, **attributes) -> None:
        result = f"value{len(self._onnx_nodes)}"
        names = [f"{result}_{index}" for index in range(len(constants))]
        self._onnx_constants += map(numpy_helper.from_array, constants, names)
        node = helper.make_node(op_type, [self._onnx_value, *names], [result], **attributes)
        self._onnx_nodes.append(node)
        self._onnx_value = result


def mlp(*sizes: int) -> Network:
    network = Network(sizes[0])
    for index, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        if index:
            network.relu()
        network.dense(inputs, outputs)
    network.softmax()
    return network


def lenet() -> Network:
    """As in Deeplearning4j's example: channels first, 20 and 50 filters, 500 hidden units."""
    network = Network(784)
    network.reshape(-1, 1, 28, 28)
    for inputs, outputs in ((1, 20), (20, 50)):
        network.conv(inputs, outputs, 5)
        network.relu()
        network.max_pool(2)
    network.reshape(-1, 800)
    network.dense(800, 500)
    network.relu()
    network.dense(500, 10)
    network.softmax()
    return network


def lstm(steps: int | None, features: int, hidden: int, ways: int = 1) -> tuple[bytes, dict]:
    """An ONNX model and its inputs, like the next. With no `steps`, it takes any number."""
    random = np.random.default_rng(0)
    shapes = {"w": (4 * hidden, features), "r": (4 * hidden, hidden), "b": (8 * hidden,)}
    weights = {n: random.standard_normal((ways, *s), np.float32) / 16 for n, s in shapes.items()}
    inputs = {"x": random.standard_normal((steps or 1, 1, features), np.float32)}
    direction = "forward" if ways == 1 else "bidirectional"
    node = helper.make_node("LSTM", ["x", *weights], ["y"], hidden_size=hidden, direction=direction)
    model = onnx.load_from_string(model_of([node], inputs, ["y"], weights, opset=20))
    if steps is None:
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "steps"
    return model.SerializeToString(), inputs


def scalar_loop(iterations: int) -> tuple[bytes, dict]:
    def scalars(*typed: tuple[str, int]) -> list:
        return [helper.make_tensor_value_info(name, kind, ()) for name, kind in typed]

    body = helper.make_graph(
        [
            helper.make_node("Identity", ["going"], ["still"]),
            helper.make_node("Mul", ["y", "half"], ["halved"]),
            helper.make_node("Add", ["halved", "x"], ["next"]),
        ],
        "body",
        scalars(
            ("iteration", TensorProto.INT64), ("going", TensorProto.BOOL), ("y", TensorProto.FLOAT)
        ),
        scalars(("still", TensorProto.BOOL), ("next", TensorProto.FLOAT)),
    )
    weights = {
        "iterations": np.array(iterations),
        "true": np.array(True),
        "half": np.array(0.5, np.float32),
    }
    node = helper.make_node("Loop", ["iterations", "true", "x"], ["out"], body=body)
    inputs = {"x": np.array(3, np.float32)}
    return model_of([node], inputs, ["out"], weights, opset=20), inputs
