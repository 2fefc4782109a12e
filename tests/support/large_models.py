"""Generated models that each hold memory in another way. Every function gives a file's bytes."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import flatgraph
from flatgraph.formats.tensorflow import tensorflow_pb2 as tf

WIDTH = 1024  # so a layer has 4 MiB


def _weights(*shape):
    return np.random.default_rng(0).random(shape, np.float32) / shape[-1]


def _onnx(nodes, shape, weights=None, dtype=TensorProto.FLOAT):
    """From "v0" to the last node's first output."""
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info("v0", dtype, shape)],
        [helper.make_empty_tensor_value_info(nodes[-1].output[0])],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets).SerializeToString()


def _layers(op, count, shape, weights, **attributes):
    nodes = [
        helper.make_node(op, [f"v{i}", f"w{i}"], [f"v{i + 1}"], **attributes) for i in range(count)
    ]
    return _onnx(nodes, shape, {f"w{i}": weights for i in range(count)})


def dense_onnx(layers):
    return _layers("MatMul", layers, ["rows", WIDTH], _weights(WIDTH, WIDTH))


def dense_transposed(layers):
    """As PyTorch exports them."""
    return _layers("Gemm", layers, ["rows", WIDTH], _weights(WIDTH, WIDTH), transB=1)


def dense_samediff(layers):
    builder = flatgraph.GraphBuilder()
    x = builder.placeholder("x", "float32", (-1, WIDTH))
    for layer in range(layers):
        x = builder.op("matmul", x, _weights(WIDTH, WIDTH) + np.float32(layer / 1e6))
    return builder.to_bytes([x + 1])


def dense_tensorflow(layers):
    graph, content = tf.Graph(), _weights(WIDTH, WIDTH).tobytes()
    x = graph.node.add(name="v0", op="Placeholder")
    x.attr["dtype"].type = tf.DT_FLOAT
    x.attr["shape"].shape.dim.add(size=-1)
    x.attr["shape"].shape.dim.add(size=WIDTH)
    for i in range(layers):
        tensor = graph.node.add(name=f"w{i}", op="Const").attr["value"].tensor
        tensor.dtype, tensor.tensor_content = tf.DT_FLOAT, content
        for _ in range(2):
            tensor.tensor_shape.dim.add(size=WIDTH)
        graph.node.add(name=f"v{i + 1}", op="MatMul", input=[f"v{i}", f"w{i}"])
    return graph.SerializeToString()


def convolutions(layers):
    return _layers("Conv", layers, ["rows", 256, 16, 16], _weights(256, 256, 3, 3), pads=[1] * 4)


def embedding(rows):
    node = helper.make_node("Gather", ["table", "v0"], ["v1"])
    return _onnx([node], ["rows"], {"table": _weights(rows, WIDTH)}, TensorProto.INT64)


def lookup_table(keys):
    node = helper.make_node(
        "LabelEncoder",
        ["v0"],
        ["v1"],
        domain="ai.onnx.ml",
        keys_strings=[f"key number {i}" for i in range(keys)],
        values_int64s=range(keys),
    )
    return _onnx([node], ["rows"], dtype=TensorProto.STRING)


def small_nodes(count):
    ops = "Relu", "Neg", "Softmax", "Abs"
    nodes = [helper.make_node(ops[i % 4], [f"v{i}"], [f"v{i + 1}"]) for i in range(count)]
    return _onnx(nodes, ["rows", 8])


def trees(count, depth=8):
    rng, size = np.random.default_rng(0), 2 ** (depth + 1) - 1
    tree_ids, ids = np.divmod(np.arange(count * size), size)
    is_leaf = ids >= size // 2
    node = helper.make_node(
        "TreeEnsembleRegressor", ["v0"], ["v1"], domain="ai.onnx.ml", n_targets=1
    )
    modes = ([b"BRANCH_LEQ"] * (size // 2) + [b"LEAF"] * (size // 2 + 1)) * count
    node.attribute.add(name="nodes_modes", type=onnx.AttributeProto.STRINGS, strings=modes)
    for name, column in {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": ids,
        "nodes_featureids": rng.integers(0, 20, ids.size),
        "nodes_values": rng.random(ids.size),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * ids + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * ids + 2),
        "target_treeids": tree_ids[is_leaf],
        "target_nodeids": ids[is_leaf],
        "target_ids": 0 * ids[is_leaf],
        "target_weights": rng.random(is_leaf.sum()),
    }.items():
        kind = "floats" if column.dtype.kind == "f" else "ints"
        node.attribute.add(name=name, type=kind.upper(), **{kind: column.tolist()})
    return _onnx([node], ["rows", 20])
