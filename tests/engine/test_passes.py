import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flatgraph
from flatgraph.ir.block import Block
from flatgraph.ir.types import FLOAT32, FLOAT64, TensorType
from flatgraph.ops.elementwise import Map
from flatgraph.ops.windows import Window
from flatgraph.plan.memory import lay_out
from flatgraph.plan.passes import optimize
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant
from flatgraph.trace.trace import Trace
from tests.support.tracing import assert_close, compiled, graph_of, sample

WINDOW = Window((2, 2), (1, 1), (1, 1), ((0, 0), (0, 0)))


def ones(*shape):
    return constant(np.ones(shape, np.float32))


def optimized_ops(function, shape):
    x = Tensor(TensorType(FLOAT32, shape))
    with Trace(2**30).active() as trace:
        outputs = tuple(function(x))
        block = optimize(Block((x,), tuple(trace.nodes), outputs))
    return [type(node.op).__name__ for node in block.nodes]


def test_a_channels_first_network_transposes_only_at_its_ends():
    def network(x):
        for _ in range(2):
            x = fn.move_axis(fn.conv(fn.move_axis(x, 1, -1), ones(2, 2, 3, 3), WINDOW), -1, 1)
            x = fn.tanh(x + ones(3, 1, 1))
            x = fn.move_axis(fn.pool("max", fn.move_axis(x, 1, -1), WINDOW), -1, 1)
        return [x]

    layers = ["FusedProduct", "Pool"] * 2
    assert optimized_ops(network, (2, 3, 8, 8)) == ["Transpose", *layers, "Transpose"]


def test_a_diamond_of_maps_is_one_step():
    assert optimized_ops(lambda x: [(y := x + 1) * fn.sigmoid(y)], (4,)) == ["Map"]


def test_a_value_that_is_wanted_is_not_fused_away():
    def network(x):
        product = fn.matmul(x, ones(3, 3))
        return [product, fn.maximum(product, 0)]

    assert optimized_ops(network, (2, 3)) == ["MatMul", "Map"]


@given(st.lists(st.lists(st.integers(0, 12), unique=True, max_size=4), max_size=30))
def test_tensors_that_live_together_never_overlap(steps):
    tensors = [Tensor(TensorType(FLOAT32, (1 + 13 * index % 70,))) for index in range(13)]
    uses = [[tensors[index] for index in step] for step in steps]
    offsets, size = lay_out(uses)
    for now in range(len(uses)):
        live = set().union(*uses[: now + 1]) & set().union(*uses[now:])
        spans = sorted((offsets[x], offsets[x] + x.type.nbytes) for x in live)
        bounds = [0, *(edge for span in spans for edge in span), size]
        assert bounds == sorted(bounds)


def random_step(rng, values):
    x = values[-1 - int(rng.integers(min(len(values), 3)))]
    axis = int(rng.integers(x.rank))
    peers = [y for y in values if y.shape == x.shape]
    peer = peers[rng.integers(len(peers))]

    def weights(*shape):
        return constant(rng.standard_normal(shape))

    thin = [size if rng.random() < 0.5 else 1 for size in x.shape][axis:]
    steps = [
        lambda: fn.tanh(x),
        lambda: fn.maximum(x, 0),
        lambda: x + peer,
        lambda: peer * fn.sigmoid(x),
        lambda: weights(*thin) - x,
        lambda: x + weights(x.shape[-1]),
        lambda: fn.where(x > weights(*thin), x, peer),
        lambda: fn.transpose(x, rng.permutation(x.rank).tolist()),
        lambda: fn.matmul(x, weights(x.shape[-1], int(rng.integers(1, 12)))),
        lambda: fn.matmul(x, fn.move_axis(peer, -1, -2)),
        lambda: x - fn.reduce("mean", x, [axis], keep_dims=True),
        lambda: fn.softmax(x, axis),
        lambda: fn.reshape(x, x.shape[::-1]),
        lambda: fn.slice_axis(fn.concat([x, peer], axis), axis, None, None, -2),
    ]
    return steps[rng.integers(len(steps))]()


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.lists(st.integers(1, 9), min_size=2, max_size=4))
def test_random_graphs_compile_to_what_the_reference_gives(seed, shape):
    def network(x):
        rng, values = np.random.default_rng(seed), [x]
        for _ in range(10):
            values.append(random_step(rng, values))
        return [values[-1], values[rng.integers(len(values))]]

    x = np.random.default_rng(seed).standard_normal(shape, FLOAT64)
    compiled(network, x, outputs=2, scale=1e4)


def layer_norm(x, centres=True, by_inverse=False):
    x = x - fn.reduce("mean", x, [-1], keep_dims=True) if centres else x
    root = fn.sqrt(fn.reduce("mean", x * x, [-1], keep_dims=True) + 1e-5)
    return x * (1 / root) if by_inverse else x / root


@pytest.mark.parametrize("centres", [False, True])
@pytest.mark.parametrize("by_inverse", [False, True])
@pytest.mark.parametrize("size", [2, 7, 45, 384, 5003])
def test_a_normalisation_written_out_is_one_step(rng, centres, by_inverse, size):
    scale, shift = (constant(sample(rng, (size,))) for _ in range(2))
    for finish in (lambda y: y * scale + shift, lambda y: scale * y, lambda y: y + shift):

        def network(x, finish=finish):
            return [finish(layer_norm(x, centres, by_inverse))]

        assert optimized_ops(network, (2, 3, size)) == ["Normalize"]
        compiled(network, sample(rng, (2, 3, size)) + 3, scale=10)


def test_what_only_looks_like_a_normalisation_is_left_alone(rng):
    def down_columns(x):
        return [x / fn.sqrt(fn.reduce("mean", x * x, [0], keep_dims=True) + 1e-5)]

    def by_another_mean(x):
        return [layer_norm(x - fn.reduce("mean", x * 2, [-1], keep_dims=True), centres=False)]

    assert "Normalize" not in optimized_ops(down_columns, (5, 5))
    for network in (down_columns, by_another_mean):
        compiled(network, sample(rng, (5, 5)))


def test_batch_normalisation_goes_into_the_weights(rng):
    weights, rows = sample(rng, (2, 2, 3, 5)), [constant(sample(rng, (5, 1, 1))) for _ in range(4)]

    def network(x):
        y = fn.move_axis(fn.conv(fn.move_axis(x, 1, -1), constant(weights), WINDOW), -1, 1)
        y = (y + rows[0] - rows[1]) / (abs(rows[2]) + 1) * 3 + rows[3]
        return [fn.move_axis(fn.clip(y, 0, 6), 1, -1)]

    x = Tensor(TensorType(FLOAT32, (2, 3, 8, 8)))
    with Trace(2**30).active() as trace:
        outputs = tuple(network(x))
        _, last = optimize(Block((x,), tuple(trace.nodes), outputs)).nodes
    assert (last.op.has_bias, last.op.floor, last.op.ceiling, last.op.epilogue) == (
        True,
        0,
        6,
        None,
    )
    compiled(network, sample(rng, x.shape))


@pytest.mark.parametrize("scale", [0, np.inf, 1e38])
def test_an_extreme_scale_stays_out_of_the_weights(scale):
    x = np.array([[1e-3, 0], [-1e-3, 1e-3]], np.float32)
    compiled(lambda x: fn.matmul(x, ones(2, 3) * 10) * scale, x)


def test_a_reshape_does_not_part_a_product_from_its_epilogue():
    def network(x):
        y = fn.reshape(fn.matmul(fn.reshape(x, (6, 4)), ones(4, 4)), (2, 3, 4))
        return [y * fn.sigmoid(y) + x]

    assert [op for op in optimized_ops(network, (2, 3, 4)) if op != "Reshape"] == ["FusedProduct"]


def test_work_on_weights_is_not_done_again_for_a_new_shape(rng, monkeypatch):
    weights = constant(sample(rng, (200, 300), "float16"))

    def layer(x):
        return fn.matmul(x, fn.transpose(weights.astype(FLOAT32) * 2, (1, 0))) * 3

    executor = flatgraph.Executor(graph_of(layer, 1))
    executor.run({"x0": np.ones((1, 300), np.float32)})
    assert executor.cached_bytes < 1.2 * 4 * weights.size
    monkeypatch.setattr(Map, "evaluate", None)
    x = sample(rng, (4, 300))
    assert_close(executor.run({"x0": x})["y0"], 6 * x @ weights.value().T.astype("f4"), scale=100)


def test_rounding_by_a_large_shift_is_not_folded_away(rng):
    x = sample(rng, (5, 3))
    result = compiled(lambda x: fn.matmul(x, ones(3, 2)) + 12582912 - 12582912, x)
    np.testing.assert_array_equal(result, np.rint(result))


def test_a_constant_repeated_for_each_row_rounds_alike_in_any_batch(rng):
    weights, row, x = (
        constant(sample(rng, (90, 33))),
        constant(sample(rng, (33,))),
        sample(rng, (4, 90)),
    )

    def layer(x):
        rows = fn.broadcast_to(row, (x.shape[0], 33))
        return (rows + fn.matmul(x, weights)) * rows

    np.testing.assert_array_equal(
        compiled(layer, x, scale=10)[:1], compiled(layer, x[:1], scale=10)
    )
