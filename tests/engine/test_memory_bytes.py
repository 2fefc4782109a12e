"""What `Graph.memory_bytes` and `Executor.cached_bytes` count, as weights are packed."""

import numpy as np
import pytest
from onnx import helper

import flatgraph
from tests.support import large_models as large
from tests.support.onnx_models import model_of

MIB = 2**20


@pytest.mark.parametrize("make", [large.dense_onnx, large.dense_transposed])
def test_packed_weights_stay_charged_without_their_plans(make):
    graph = flatgraph.load(make(2))
    sizes = [graph.memory_bytes]
    executor = flatgraph.Executor(graph)
    executor.run({"v0": np.ones((2, large.WIDTH), np.float32)})
    sizes.append(graph.memory_bytes + executor.cached_bytes)
    executor.drop_plans()
    sizes.append(graph.memory_bytes)
    assert [size // MIB for size in sizes] == [8, 8, 8]


@pytest.mark.parametrize("order", [(1, 2, 0), (2, 0, 1)])
def test_a_rearranged_weight_comes_back_from_its_packed_copy(order):
    weights = np.random.default_rng(0).random((32, 64, 128), np.float32)
    nodes = [
        helper.make_node("Transpose", ["w"], ["turned"], perm=order),
        helper.make_node("Reshape", ["turned", "shape"], ["matrix"]),
        helper.make_node("MatMul", ["x", "matrix"], ["y"]),
    ]
    x = np.ones((2, 512), np.float32)
    model = model_of(nodes, {"x": x}, ["y"], {"w": weights, "shape": np.array([512, 512])})
    executor = flatgraph.Executor(graph := flatgraph.load(model))
    executor.run({"x": x})
    assert (graph.memory_bytes + executor.cached_bytes) // MIB == 1
    np.testing.assert_array_equal(executor.run({}, ["w"])["w"], weights)
    assert (graph.memory_bytes + executor.cached_bytes) // MIB == 2  # this plan keeps it
