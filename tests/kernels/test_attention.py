import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import flatgraph
from flatgraph.compose.attention import attend, repeated_heads
from flatgraph.ops.attention import Attention
from flatgraph.ops.products import FusedProduct, MatMul
from flatgraph.sizes import example
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import constant
from tests.shapes.comparison import Comparison
from tests.support.batches import check_batch
from tests.support.plans import plans_of
from tests.support.tracing import assert_close, compiled, graph_of, sample

LOWEST = float(np.finfo(np.float32).min)


def heads(rng, queries, keys, width=8, value_width=8, batch=2, shared=2, group=1, dtype="float32"):
    return (
        sample(rng, (batch, shared * group, queries, width), dtype),
        sample(rng, (batch, shared, keys, width), dtype),
        sample(rng, (batch, shared, keys, value_width), dtype),
    )


def by_definition(q, k, v, scale, bias=0, first=0, stop=math.inf, softcap=0):
    k, v = (np.repeat(x.astype(float), q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) * scale
    scores = (softcap * np.tanh(scores / softcap) if softcap else scores) + bias
    keys = np.arange(k.shape[2])
    scores = np.where((keys >= first) & (keys < stop), scores, -np.inf)
    return (softmax(scores, -1) @ v).swapaxes(1, 2).astype(q.dtype)


@pytest.mark.usefixtures("every_width")
def test_ragged_sizes_with_every_option(rng):
    def function(q, k, v, bias, first, stop):
        return attend(q, k, v, 0.3, bias=bias, spans=(first, stop), softcap=4)

    for queries, keys, width, value_width in (1, 300, 67, 70), (70, 131, 19, 5), (37, 3, 1, 33):
        q, k, v = heads(rng, queries, keys, width, value_width, group=3)
        bias = sample(rng, (1, 6, queries, keys))
        first = rng.integers(-2, keys, (2, queries))
        stop = np.maximum(first, 0) + rng.integers(1, keys, (2, queries))
        expected = by_definition(
            q, k, v, 0.3, bias, *(x[:, None, :, None] for x in (first, stop)), 4
        )
        assert_close(compiled(function, q, k, v, bias, first, stop), expected)


@settings(max_examples=12)
@given(st.integers(1, 80), st.integers(1, 140), st.integers(1, 40), st.integers(1, 40))
def test_any_size_with_a_mask_of_keys(queries, keys, width, value_width):
    rng = np.random.default_rng(0)
    q, k, v = heads(rng, queries, keys, width, value_width)
    bias = np.where(rng.random((2, 1, 1, keys)) < 0.3, -1e4, 0).astype("f4")
    bias[..., 0] = 0
    result = compiled(lambda q, k, v, b: attend(q, k, v, 0.5, bias=b), q, k, v, bias)
    assert_close(result, by_definition(q, k, v, 0.5, bias))


@pytest.mark.parametrize(("width", "dtype"), [(256, "float64"), (257, "float32")])
def test_the_widest_head_and_a_wider_one(rng, width, dtype):
    q, k, v = heads(rng, 9, 70, width, width, group=2, dtype=dtype)
    result = compiled(lambda *x: attend(*x, 0.05), q, k, v)
    assert_close(result, by_definition(q, k, v, 0.05))


@pytest.mark.parametrize("queries", [1, 5])
@pytest.mark.parametrize(
    ("zero_rows", "masked", "spoilt"),
    [("none", np.nan, np.nan), ("masked", 0, np.nan), ("all", 0, 0)],
)
def test_rows_that_softmax_leaves_undefined(rng, queries, zero_rows, masked, spoilt):
    q, k, v = heads(rng, queries, 70, batch=3)
    bias = np.zeros((3, 1, 1, 70), "f4")
    bias[0], bias[2, ..., :65], k[1, :, 3] = -np.inf, -np.inf, np.nan
    result = compiled(
        lambda q, k, v, b: attend(q, k, v, 1, bias=b, zero_rows=zero_rows), q, k, v, bias
    )
    np.testing.assert_array_equal(result[0], masked)
    np.testing.assert_array_equal(result[1], spoilt)
    assert_close(result[2:], by_definition(q[2:], k[2:], v[2:], 1, bias[2:]))


@pytest.mark.parametrize("queries", [1, 5])
def test_keys_that_no_query_sees_are_not_read(rng, queries):
    q, k, v = heads(rng, queries, 100)
    expected = by_definition(q, k, v, 1, first=10, stop=80)
    for x in (k, v):
        x[:, :, :10] = x[:, :, 80:] = np.nan
    spans = np.array([[10]]), np.array([[80]])
    assert_close(
        compiled(lambda q, k, v, *s: attend(q, k, v, 1, spans=s), q, k, v, *spans), expected
    )


@pytest.mark.parametrize("shape", [(2, 2, 6, 7), (2, 3, 6, 8), (1, 2, 6, 8), (2, 2, 5, 8)])
def test_keys_that_do_not_fit_are_refused(rng, shape):
    q, _, v = heads(rng, 4, 6)
    with pytest.raises(flatgraph.InvalidArgumentError, match="do not fit"):
        compiled(lambda *x: attend(*x, 1), q, sample(rng, shape), v)


def swapped(x):
    return fn.move_axis(x, -1, -2)


def as_bert(q, k, v, mask):
    return fn.matmul(fn.softmax(fn.matmul(q, swapped(k)) / 3 + mask * -1e4), v)


def as_pytorch(q, k, v, mask):
    batch, count, keys, width = k.shape
    k = fn.reshape(swapped(fn.reshape(k, (-1, keys, width))), (batch, count, width, keys))
    weights = fn.softmax(fn.matmul(q * 0.6, k * 0.6) + fn.where(mask > 0, mask * -math.inf, 0))
    return fn.matmul(fn.where(fn.not_equal(weights, weights), 0, weights), v)


def as_gpt2(q, k, v, mask):
    scores = fn.where(mask < 1, fn.matmul(q, swapped(k)) * 0.3, LOWEST)
    return fn.matmul(fn.softmax(scores + mask * LOWEST), v)


def as_distilbert(q, k, v, mask):
    """Its fill is so mild that it shows in the result."""
    return fn.matmul(fn.softmax(fn.where(mask > 0, -0.5, fn.matmul(q, swapped(k)))), v)


def as_bart(q, k, v, mask):
    shape = (*q.shape[:3], k.shape[2])
    q, k, v = (fn.reshape(x, (-1, *x.shape[2:])) for x in (q * 0.3, k, v))
    scores = fn.reshape(fn.matmul(q, swapped(k)), shape) + mask * LOWEST
    result = fn.matmul(fn.softmax(fn.reshape(scores, (-1, *shape[2:]))), v)
    return fn.reshape(result, (*shape[:3], -1))


def as_llama(q, k, v, mask):
    k, v = (repeated_heads(x, 3 * x.shape[1]) for x in (k * 0.7, v))
    q = fn.concat([q, q * 2, q * 3], 1)
    return fn.matmul(fn.softmax(fn.matmul(q * 0.6, swapped(k) * 0.6) + mask * LOWEST), v)


def as_gemma2(q, k, v, mask):
    scores = fn.tanh(fn.matmul(q, swapped(k)) * 0.3 / 1.5) * 1.5
    return fn.matmul(fn.softmax(scores + mask * LOWEST), v)


def as_one_head(q, k, v, mask):
    q, k, v = (fn.reduce("sum", x, [1]) for x in (q, k, v))
    return fn.matmul(fn.softmax(fn.matmul(q, swapped(k))), v)


WRITTEN_OUT = [
    as_bert,
    as_pytorch,
    as_gpt2,
    as_distilbert,
    as_bart,
    as_llama,
    as_gemma2,
    as_one_head,
]


def request(rng, batch, queries, keys):
    mask = (rng.random((batch, 1, 1, keys)) < 0.3).astype("f4")
    mask[..., 0] = 0
    return {f"x{i}": x for i, x in enumerate((*heads(rng, queries, keys, batch=batch), mask))}


def fused_nodes(function, inputs, outputs=1):
    (plan,) = plans_of(graph_of(function, 4, outputs), inputs)
    return [step.node for step in plan.schedule.work() if isinstance(step.node.op, Attention)]


@pytest.mark.parametrize("function", WRITTEN_OUT)
def test_written_out_attention_is_fused_whatever_the_batch(rng, function):
    for queries in (1, 20):
        requests = [request(rng, batch, queries, 70) for batch in (1, 3)]
        for inputs in requests:
            (node,) = fused_nodes(function, inputs)
            assert example(node.inputs[1].shape[1]) <= 2  # no head of K is repeated
            compiled(function, *inputs.values())
        check_batch(flatgraph.Executor(graph_of(function, 4)), requests)


@pytest.mark.parametrize("function", [as_pytorch, as_llama])
def test_one_plan_serves_all_lengths(rng, function):
    comparison = Comparison(graph_of(function, 4), threads=2)
    for sizes in (3, 5, 7), (2, 70, 90), (4, 17, 200):
        comparison.check(request(rng, *sizes))
    assert comparison.counts["bound"] >= 1
    assert not comparison.pinning


def test_weights_that_are_wanted_are_not_fused_away(rng):
    def function(q, k, v, mask):
        weights = fn.softmax(fn.matmul(q, swapped(k)))
        return [fn.matmul(weights, v), weights]

    inputs = request(rng, 2, 5, 7)
    assert not fused_nodes(function, inputs, 2)
    compiled(function, *inputs.values(), outputs=2)


def test_a_scale_after_the_mask_is_not_taken_for_one_before_it(rng):
    def function(q, k, v, mask):
        return fn.matmul(fn.softmax((fn.matmul(q, swapped(k)) + mask) * 0.5), v)

    compiled(function, *request(rng, 2, 5, 7).values())


def test_a_mild_fill_is_not_confused_with_a_bias(rng):
    def function(q, k, v, mask):
        scores = fn.where(mask > 0, -2, fn.matmul(q, swapped(k)) + (mask - 3))
        return fn.matmul(fn.softmax(scores), v)

    compiled(function, *request(rng, 2, 5, 7).values())


def test_memory_is_linear_in_the_length(rng):
    graph = graph_of(as_bert, 4)
    small, large = (plans_of(graph, request(rng, 1, n, n))[0] for n in (200, 2000))
    assert example(large.footprint) <= 10.1 * example(small.footprint)


@pytest.mark.parametrize("wants_keys", [False, True])
def test_projections_of_one_input_are_one_product(rng, wants_keys):
    weights = [constant(sample(rng, (12, width))) for width in (32, 16, 16)]
    biases = [constant(sample(rng, (32,))), None, constant(sample(rng, (16,)))]

    def function(x):
        products = [fn.matmul(x, w) for w in weights]
        flat = [y if b is None else y + b for y, b in zip(products, biases, strict=True)]
        split = (fn.move_axis(fn.reshape(y, (*x.shape[:2], -1, 8)), 1, 2) for y in flat)
        return [attend(*split, 0.01), flat[1] if wants_keys else x]

    x = sample(rng, (2, 5, 12))
    compiled(function, x, outputs=2, scale=10)
    (plan,) = plans_of(graph_of(function, 1, 2), {"x0": x})
    products = [s for s in plan.schedule.work() if isinstance(s.node.op, MatMul | FusedProduct)]
    assert len(products) == 1 + wants_keys
