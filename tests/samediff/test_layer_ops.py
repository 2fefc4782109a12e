"""Layers that ND4J 1.0.0-M2.1 lacks, refuses or gets wrong, against NumPy. And bad arguments."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import flatgraph
from flatgraph.formats.samediff.records import NodeRecord
from flatgraph.formats.samediff.rules import rule_named
from tests.support.tracing import assert_close, compiled, graph_with, sample


def node(name, iargs=(), targs=(), bargs=()):
    rule = rule_named(name)
    fields = {"iargs": tuple(iargs), "targs": tuple(targs), "bargs": tuple(bargs)}
    return rule.bind(NodeRecord(1, name, rule.op_type, rule.op_num, name, **fields))


def run(operation, *arrays, outputs=1, native=True):
    """On both back ends, which must agree."""
    return compiled(
        lambda *tensors: operation.rule(*tensors)[:outputs],
        *arrays,
        outputs=outputs,
        native=native,
    )


def samples(rng, *shapes):
    return [sample(rng, shape) for shape in shapes]


def check(results, *expected):
    for result, wanted in zip(results, expected, strict=True):
        assert_close(result, wanted.astype(result.dtype))


@pytest.mark.parametrize("is_masked", [False, True])
def test_sru_bi(rng, is_masked):
    x, w, b, c, mask = samples(rng, (4, 3, 6), (6, 18), (12,), (3, 6), (3, 6))
    operands, mask = ((x, w, b, c, mask), mask) if is_masked else ((x, w, b, c), 1)
    z, f, r = np.moveaxis(((x * mask) @ w).reshape(4, 3, 6, 3), -1, 0)
    f, r, cells = expit(f + b[:6]), expit(r + b[6:]), np.empty_like(x)
    for half, times in ((slice(3), range(4)), (slice(3, 6), range(3, -1, -1))):
        state = c
        for t in times:
            state = f[t] * state + (1 - f[t]) * z[t]
            cells[t, :, half] = state[:, half]
    h = (r * np.tanh(cells) + (1 - r) * x) * mask
    check(run(node("sru_bi"), *operands, outputs=2), h, cells)


def test_sru_without_a_mask(rng):
    operands = samples(rng, (3, 2, 4), (6, 2), (4,), (3, 2))
    masked = run(node("sru"), *operands, np.ones((3, 2), np.float32), outputs=2)
    check(run(node("sru"), *operands, outputs=2), *masked)


@pytest.mark.parametrize(("steps", "batch"), [(0, 3), (4, 0)])
def test_an_empty_sequence_keeps_its_state(rng, steps, batch):
    *operands, h = samples(rng, (steps, batch, 5), (5, 2), (2, 2), (4,), (batch, 2))
    check(run(node("static_rnn"), *operands, h, outputs=2), np.empty((steps, batch, 2)), h)


@pytest.mark.parametrize("length", [5, -1])
def test_lstm_layer_refuses_a_length_outside_the_sequence(rng, backend, length):
    layer = node("lstmLayer", (0, 0, 2, 0, 0), (0,), (False, True, False, False, False, True))
    arrays = [*samples(rng, (4, 2, 3), (3, 8), (2, 8)), np.array([1, length])]
    executor = flatgraph.Executor(graph_with(layer, 4), backend=backend)
    with pytest.raises(flatgraph.InvalidArgumentError, match="ind"):
        executor.run({f"x{index}": x for index, x in enumerate(arrays)})


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_v2(rng, is_causal):
    q, v, k = samples(rng, (2, 3, 4), (2, 5, 6), (2, 5, 4))
    asked, shown = (
        np.array([[1, 0, 1], [1, 1, 0]], bool),
        np.array([[1, 0, 1, 1, 0], [1] * 5], bool),
    )
    allowed = shown[:, None] & (np.tri(3, 5, dtype=bool) | (not is_causal))
    logits = q @ k.swapaxes(1, 2) * 0.5 - 1e9 * ~allowed
    weights = softmax(logits, -1)
    attention = node("dot_product_attention_v2", (), (0.5, 0.1), (is_causal, False))
    results = run(attention, q, v, k, asked, shown, outputs=3)
    check(results, weights @ v, weights * asked[..., None], logits)


def test_attention_v2_of_matrices_with_the_values_as_keys(rng):
    q, v = samples(rng, (3, 4), (5, 4))
    assert_close(run(node("dot_product_attention_v2"), q, v), softmax(q @ v.T, -1) @ v)


def test_attention_v2_refuses_dropout_in_training(rng):
    attention = node("dot_product_attention_v2", (), (1, 0.1), (False, True))
    with pytest.raises(flatgraph.InvalidArgumentError, match="dropout"):
        run(attention, *samples(rng, (3, 4), (5, 4)))


def test_a_mask_in_half_precision(rng):
    q, k, v = (sample(rng, (1, 2, 3), "float16") for _ in range(3))
    mask = np.array([[0, 1, 0]], np.float16)
    result = run(node("dot_product_attention", (1, 0)), q, k, v, mask)
    assert_close(result, v[:, :, [1, 1, 1]])


def test_batched_gemm_of_oblong_matrices(rng):
    alphas, betas, a0, a1, b0, b1 = samples(rng, (2,), (2,), (3, 2), (3, 2), (3, 4), (3, 4))
    gemm = node("batched_gemm", (1, 0, 2, 4, 3, 3, 3, 2, 2))
    results = run(gemm, alphas, betas, a0, a1, b0, b1, outputs=2)
    check(results, alphas[0] * a0.T @ b0, alphas[1] * a1.T @ b1)


@pytest.mark.parametrize(("format", "order"), [(1, (2, 1, 0)), (2, (2, 0, 1))])
def test_conv1d_weight_formats(rng, format, order):
    x, w = samples(rng, (2, 2, 6), (3, 2, 4))
    result = run(node("conv1d", (3, 1, 0, 1, 0, 0, format)), x, w.transpose(order))
    windows = np.lib.stride_tricks.sliding_window_view(x, 3, axis=2)
    assert_close(result, np.einsum("ncpk,kco->nop", windows, w))


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 1), (1, 4)])
def test_max_pool_with_argmax(rng, channels_last, size, stride):
    x = -abs(sample(rng, (2, 4, 3, 4)))
    iargs = (size, size, stride, stride, 0, 0, 1, 1, 1, 0, channels_last)
    maxima, indices = run(node("max_pool_with_argmax", iargs), x, outputs=2)
    assert_close(maxima, run(node("maxpool2d", iargs), x))
    assert indices.dtype == np.int64
    found = np.take_along_axis(x.reshape(2, -1), indices.reshape(2, -1), 1)
    assert_close(found.reshape(maxima.shape), maxima)


def test_max_pool_with_argmax_takes_the_first_of_equals():
    pool = node("max_pool_with_argmax", (2, 2, 1, 1, 1, 1, 1, 1, 0, 0, 0))
    _, indices = run(pool, np.zeros((1, 1, 2, 2), np.float32), outputs=2)
    assert indices[0, 0].tolist() == [[0, 0, 1], [0, 0, 1], [2, 2, 3]]


WINDOW = (2, 2, 1, 1, 0, 0, 1, 1, 0)
LSTM = [(4, 2, 3), (3, 8), (2, 8)]
SEQUENCE = (False,) * 5 + (True,)


@pytest.mark.parametrize(
    ("name", "arguments", "shapes", "cause"),
    [
        ("lstmLayer", [(0, 0, 11, 0, 0), (0,), SEQUENCE], LSTM, "valid activation"),
        ("lstmLayer", [(0, 0, 3, 0, 0), (0,), SEQUENCE], LSTM, "float argument 1"),
        ("lstmLayer", [(3, 0, 2, 0, 0), (0,), SEQUENCE], LSTM, "layout 3"),
        ("lstmLayer", [(0, 2, 2, 0, 0), (0,), SEQUENCE], LSTM, "two directions"),
        ("lstmLayer", [(0, 0, 2, 0, 0), (0,), SEQUENCE], [*LSTM, (8,)], "flags call for 0"),
        ("lstmLayer", [(0, 0, 2, 0, 0), (0,)], LSTM, "no output"),
        ("gru", [], [(4, 2, 3), (2, 2), (3, 6), (2, 6), (5,)], r"bias must be \[6\]"),
        ("tensormmul", [(1, 0, 1, 0)], [(2, 3), (3, 2)], "sum over differ"),
        ("depthwise_conv2d", [WINDOW], [(1, 2, 3, 3), (2, 2, 3, 1)], "2 channels"),
        ("deconv2d", [WINDOW], [(1, 2, 3, 3), (3, 3, 1, 2)], "the window is"),
        ("upsampling2d", [(0, 2)], [(1, 2, 3, 3)], "positive"),
        ("batchnorm", [(1, 1), (0.1,)], [(2, 3), (3,), (3,), (3,)], "gamma or beta"),
        ("fused_batch_norm", [(0, 0)], [(1, 2, 2, 3), (3,), (3,)], "mean and a variance"),
        ("layer_norm", [], [(2, 3), (3,)], "axes are missing"),
    ],
)
def test_bad_arguments(rng, name, arguments, shapes, cause):
    with pytest.raises(flatgraph.InvalidArgumentError, match=cause):
        run(node(name, *arguments), *samples(rng, *shapes))
