"""ONNX Runtime's attention ops against its kernels, or their equivalents where it has none."""

import numpy as np
import onnx
import pytest
from onnx import helper

import flatgraph
from tests.shapes.comparison import Comparison
from tests.shapes.resizing import opened
from tests.support.batches import check_batch
from tests.support.onnx_models import assert_matches, check_model, check_op, model_of, peer_answers
from tests.support.tracing import is_all_native

BATCH, LENGTH, HEADS, WIDTH = 2, 5, 4, 16
HIDDEN = HEADS * WIDTH
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, "f4")


def ints(values):
    return np.array(values, "i4")


def check(op, fed, stored=(), outputs=1, **attributes):
    return check_op(f"com.microsoft.{op}", fed, stored, outputs, atol=1e-5, **attributes)


def one_node(op, arrays, outputs=1, stored=(), **attributes):
    """A model and its inputs. `stored` has the places of the arrays that are weights."""
    names = ["" if x is None else f"in{index}" for index, x in enumerate(arrays)]
    inputs = {name: x for name, x in zip(names, arrays, strict=True) if name}
    weights = {names[index]: inputs.pop(names[index]) for index in stored}
    results = [f"out{index}" for index in range(outputs)]
    node = helper.make_node(op, names, results, domain="com.microsoft", **attributes)
    return model_of([node], inputs, results, weights), inputs


def ours(*arguments, **attributes):
    model, inputs = one_node(*arguments, **attributes)
    return [*flatgraph.Executor(flatgraph.load(model), 2).run(inputs).values()]


def theirs(*arguments, **attributes):
    return [*peer_answers(*one_node(*arguments, **attributes)).values()]


def assert_all_match(results, expected):
    for got, right in zip(results, expected, strict=True):
        assert_matches(got, right, 1e-5, 1e-5)


X, WEIGHTS, BIAS = floats(BATCH, LENGTH, 24), floats(24, 3 * HIDDEN) / 5, floats(3 * HIDDEN)
MASKS = {
    "none": lambda keys: None,
    "ends": lambda keys: ints([keys, 3]),
    "ends and starts": lambda keys: ints([keys - 1, keys, 0, 2]),
    "keys": lambda keys: ints([np.arange(keys) != 1, np.arange(keys) < 3]),
    "queries and keys": lambda keys: ints(floats(BATCH, LENGTH, keys) + 9 * np.eye(1, keys) > 0),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(("before", "unidirectional"), [(0, 0), (3, 1)])
def test_attention_with_each_mask(mask, before, unidirectional):
    past = floats(2, BATCH, HEADS, before, WIDTH) if before else None
    fed = [X, WEIGHTS, BIAS, MASKS[mask](before + LENGTH), past]
    check("Attention", fed, (), 1 + bool(before), num_heads=HEADS, unidirectional=unidirectional)


def test_attention_with_narrower_values_and_a_bias():
    widths = [HIDDEN, HIDDEN, HIDDEN // 2]
    stored = [WEIGHTS[:, : sum(widths)].copy(), BIAS[: sum(widths)], ints([4, 2]), None]
    stored.append(floats(1, HEADS, LENGTH, LENGTH))
    settings = {"qkv_hidden_sizes": widths, "scale": 0.4, "mask_filter_value": -2.0}
    check("Attention", [X], stored, num_heads=HEADS, **settings)


def test_a_row_that_is_all_masked_attends_to_every_key():
    """Adding -10000 leaves a score three decimal places."""
    arrays = [X, WEIGHTS, BIAS, ints([0, LENGTH])]
    (got,), (expected,) = (run("Attention", arrays, num_heads=HEADS) for run in (ours, theirs))
    assert_matches(got, expected, 0, 5e-3)


def test_megatrons_mask_is_cut_to_size():
    mask, past = ints(floats(BATCH, 1, 12, 12) > -1), floats(2, BATCH, HEADS, 3, WIDTH)
    got = ours("Attention", [X, WEIGHTS, BIAS, mask, past], 2, num_heads=HEADS)
    cut = mask[:, 0, 3:8, :8].copy()
    assert_all_match(got, theirs("Attention", [X, WEIGHTS, BIAS, cut, past], 2, num_heads=HEADS))


def test_attention_in_a_shared_buffer():
    buffer, settings = floats(2, BATCH, HEADS, 11, WIDTH), {"num_heads": HEADS, "unidirectional": 1}
    arrays = [X, WEIGHTS, BIAS, MASKS["keys"](8), buffer, None, ints([3])]
    y, present = ours("Attention", arrays, 2, past_present_share_buffer=1, **settings)
    assert present.shape == buffer.shape
    expected = theirs("Attention", [*arrays[:4], buffer[..., :3, :].copy()], 2, **settings)
    assert_all_match([y, present[..., :8, :]], expected)


def tables(places, width):
    angles = np.arange(places)[:, None] / 10_000 ** (np.arange(0, width, 2) / width)
    return [np.cos(angles).astype("f4"), np.sin(angles).astype("f4")]


def test_attention_rotates_as_gpt_neox_does():
    past, heads = floats(2, BATCH, HEADS, 3, WIDTH), {"num_heads": HEADS}
    rotary = {"rotary_embedding_dim": 8, **heads}
    q, k, v = np.split(X @ WEIGHTS + BIAS, 3, -1)
    q, k = (
        theirs("RotaryEmbedding", [x.copy(), np.array([3]), *tables(8, 8)], **rotary)[0]
        for x in (q, k)
    )
    arrays = [q, k, v.copy(), None, None, None, *past]
    y, *present = theirs("MultiHeadAttention", arrays, 3, **heads)
    got = ours("Attention", [X, WEIGHTS, BIAS, None, past], 2, do_rotary=1, **rotary)
    assert_all_match(got, [y, np.stack(present)])


@pytest.mark.parametrize(("dtype", "columns"), [("u1", ()), ("i1", (3 * HIDDEN,))])
def test_quantised_attention(dtype, columns):
    x = RANDOM.integers(0, 256, X.shape).astype("u1")
    weights = RANDOM.integers(0, 64, WEIGHTS.shape).astype(dtype)
    scales = [np.float32(0.01), RANDOM.uniform(0.005, 0.01, columns).astype("f4")]
    zeros = [np.uint8(120), RANDOM.integers(28, 36, columns).astype(dtype)]
    stored = [weights, BIAS, *scales, MASKS["keys"](8), *zeros, floats(2, BATCH, HEADS, 3, WIDTH)]
    check("QAttention", [x], stored, 2, num_heads=HEADS, unidirectional=1)


Q, K, V = (floats(BATCH, length, HIDDEN) for length in (LENGTH, 7, 7))


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "queries and keys"])
def test_cross_attention(mask):
    fed = [Q, K, V[..., :32].copy(), BIAS[:160], MASKS[mask](7), floats(BATCH, 1, LENGTH, 7)]
    check("MultiHeadAttention", fed, num_heads=HEADS)


@pytest.mark.parametrize("queries", [1, LENGTH])
def test_multi_head_attention_with_a_past_and_its_scores(queries):
    new = [floats(BATCH, queries, HIDDEN) for _ in "qkv"]
    fed = [*new, BIAS, MASKS["keys"](3 + queries), None, *floats(2, BATCH, HEADS, 3, WIDTH)]
    model, inputs = one_node("MultiHeadAttention", fed, 4, num_heads=HEADS, unidirectional=1)
    typed = onnx.load_from_string(model)
    typed.graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT  # it is not inferred
    check_model(typed.SerializeToString(), inputs, atol=1e-5)


def test_cached_keys_take_no_bias():
    check("MultiHeadAttention", [Q, *floats(2, BATCH, HEADS, 7, WIDTH), BIAS], num_heads=HEADS)


def test_packed_inputs():
    def packed(*parts):
        return np.stack([x.reshape(BATCH, -1, HEADS, WIDTH) for x in parts], 3)

    for given, plain in (([Q, packed(K, V)], [Q, K, V]), ([packed(V, K, V)], [V, K, V])):
        expected = theirs("MultiHeadAttention", plain, num_heads=HEADS)
        assert_all_match(ours("MultiHeadAttention", given, num_heads=HEADS), expected)


GROUPS = {"num_heads": HEADS, "kv_num_heads": 2}
# The new positions, the size of the past, and each row's length afterwards.
STEPS = {
    "prompt": (5, 0, [5, 5]),
    "prompt into a buffer": (5, 9, [5, 5]),
    "token": (1, 6, [7, 7]),
    "token after a padded prompt": (1, 6, [4, 7]),
    "token into a buffer": (1, 9, [7, 3]),
    "second prompt": (3, 4, [7]),
}


def step(queries, held, lengths, is_packed=False):
    new = [floats(len(lengths), queries, count * WIDTH) for count in (HEADS, 2, 2)]
    new = [np.concatenate(new, -1), None, None] if is_packed else new
    past = floats(2, len(lengths), 2, held, WIDTH)
    return [*new, *past, ints(lengths) - 1, ints(max(lengths))]


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize(
    "settings",
    [{}, {"do_rotary": 1, "local_window_size": 3, "softcap": 2.0, "scale": 0.3}],
    ids=["plain", "packed and rotated"],
)
def test_grouped_attention(name, settings):
    fed = step(*STEPS[name], is_packed=bool(settings))
    check("GroupQueryAttention", fed, tables(9, WIDTH) if settings else (), 3, **GROUPS, **settings)


@pytest.mark.parametrize(
    ("more", "settings"),
    [
        (tables(9, WIDTH), {"do_rotary": 1, "rotary_interleaved": 1}),
        ([*tables(9, WIDTH), np.array([[8, 1, 2]])], {"do_rotary": 1}),
        ([None] * 3 + [floats(1, HEADS, 3, 7)], {"softcap": 1.0}),
        ([None] * 4 + [floats(HEADS)], {"local_window_size": 2}),
        ([], {"smooth_softmax": 1}),
        ([], {"causal": 0}),
    ],
    ids=["interleaved", "positions", "bias", "sinks", "smooth", "bidirectional"],
)
def test_options_of_grouped_attention(more, settings):
    check("GroupQueryAttention", step(3, 4, [7]), more, 3, **GROUPS, **settings)


@pytest.mark.parametrize(
    ("held", "lengths", "counts"), [(0, [5, 2], None), (12, [9, 6], [5, 2])], ids=["first", "later"]
)
def test_a_prompt_that_is_padded(held, lengths, counts):
    """What comes of the padding is unspecified."""
    arrays = step(5, held, lengths) + tables(12, WIDTH)
    arrays += [*[None] * 7, ints(counts)] if counts else []
    found = [run("GroupQueryAttention", arrays, 3, do_rotary=1, **GROUPS) for run in (ours, theirs)]
    for y, keys, values in found:
        y[1, 2:] = keys[1, :, lengths[1] :] = values[1, :, lengths[1] :] = 0
    assert_all_match(*found)


@pytest.mark.parametrize("capacity", [3, 6])
@pytest.mark.parametrize(
    ("queries", "lengths", "counts"),
    [(9, [9, 9], None), (1, [6, 7, 10, 11, 2], None), (8, [19], None), (4, [15, 7], [4, 1])],
    ids=["prompt", "token", "second prompt", "padded"],
)
def test_a_cache_that_holds_only_a_window(capacity, queries, lengths, counts):
    arrays = step(queries, capacity, lengths) + tables(20, WIDTH)
    arrays += [*[None] * 7, ints(counts)] if counts else []
    settings = {"do_rotary": 1, "local_window_size": 3, "sliding_window_cache": 1, **GROUPS}
    found = [run("GroupQueryAttention", arrays, 3, **settings) for run in (ours, theirs)]
    for y, keys, values in found:
        for row, length in enumerate(lengths):
            held = length
            while held > capacity:
                held -= capacity - 2
            y[row, counts[row] if counts else length :] = 0  # what is left is unspecified
            keys[row, :, held:] = values[row, :, held:] = 0
    assert_all_match(*found)


def test_a_cache_that_is_smaller_than_its_window_is_refused():
    settings = {"local_window_size": 3, "sliding_window_cache": 1, **GROUPS}
    with pytest.raises(flatgraph.InvalidArgumentError, match="smaller than its window"):
        ours("GroupQueryAttention", step(1, 2, [3]), 3, **settings)


def test_heads_are_normalised_before_they_are_rotated():
    arrays, scales = step(3, 4, [7]) + tables(9, WIDTH), floats(2, WIDTH)
    got = ours("GroupQueryAttention", [*arrays, *[None] * 5, *scales], 3, do_rotary=1, **GROUPS)
    for index, scale in enumerate(scales):
        x = arrays[index].reshape(1, 3, -1, WIDTH)
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(1e-6)) * scale
        arrays[index] = x.reshape(1, 3, -1)
    assert_all_match(got, theirs("GroupQueryAttention", arrays, 3, do_rotary=1, **GROUPS))


@pytest.mark.parametrize("last", [-1, 7, 2**31 - 1])
def test_a_length_outside_the_cache_is_refused(last):
    arrays = step(1, 6, [7, 7])
    arrays[5][1] = last
    with pytest.raises(flatgraph.InvalidArgumentError, match=r"GroupQueryAttention.*(outside|neg)"):
        ours("GroupQueryAttention", arrays, 3, **GROUPS)


def test_a_quantised_cache_is_refused_by_name():
    with pytest.raises(flatgraph.UnsupportedError, match="k_quant_type = PER_TENSOR"):
        ours("GroupQueryAttention", step(1, 6, [7]), 3, k_quant_type="PER_TENSOR", **GROUPS)


def test_one_plan_decodes_every_length():
    def request(*sizes):
        arrays = step(*sizes, is_packed=True) + tables(40, WIDTH)
        return one_node("GroupQueryAttention", arrays, 3, (7, 8), do_rotary=1, **GROUPS)

    model = onnx.load_from_string(request(1, 6, [7, 7])[0])
    for past in model.graph.input[1:3]:
        past.type.tensor_type.shape.dim[2].dim_param = "past"
    comparison = Comparison(flatgraph.load(model.SerializeToString()))
    for held in (6, 37):
        # A plan of plain sizes cannot read the total length, and leaves the node to NumPy.
        comparison.check(request(1, held, [held + 1, 3])[1], is_plain_alike=False)
    assert comparison.counts == {"planned": 1, "bound": 1}
    assert not comparison.pinning
    assert is_all_native(comparison.executor)


def test_the_memory_of_onnxs_attention_is_linear_in_the_length():
    x = floats(1, 1, 2048, WIDTH)
    node = helper.make_node("Attention", "xxx", "y", is_causal=1, left_window_size=99)
    executor = flatgraph.Executor(flatgraph.load(model_of([node], {"x": x}, "y", opset=25)))
    assert executor.run({"x": x}).footprint < 4 * x.nbytes


def test_attention_batches():
    def request(rows):
        arrays = [floats(rows, LENGTH, 24), WEIGHTS, BIAS, ints(RANDOM.integers(1, 6, rows))]
        return one_node("Attention", arrays, 1, (1, 2), num_heads=HEADS, unidirectional=1)

    executor = flatgraph.Executor(opened(flatgraph.load(request(1)[0])))
    check_batch(executor, [request(rows)[1] for rows in (1, 3, 2)])


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("x", "places", "width", "settings"),
    [
        (Q, np.array([2]), WIDTH, {}),
        (floats(BATCH, HEADS, LENGTH, WIDTH), RANDOM.integers(0, 9, (BATCH, LENGTH)), WIDTH, {}),
        (Q, np.array([0]), 8, {"num_heads": HEADS, "rotary_embedding_dim": 8}),
    ],
    ids=["from a start", "heads first", "in part"],
)
def test_rotary_embedding(x, places, width, settings, interleaved):
    check("RotaryEmbedding", [x, places], tables(9, width), interleaved=interleaved, **settings)


@pytest.mark.parametrize(
    "settings",
    [{"scale": 0.5}, {"mrope_layout": 1, "interleaved": 1}],
    ids=["in sections", "in turn"],
)
def test_rotary_embedding_by_time_row_and_column(settings):
    fed = [Q, RANDOM.integers(0, 9, (3, BATCH, LENGTH))]
    settings = {"mrope_section": [4, 3, 1], "num_heads": HEADS, **settings}
    check("MRotaryEmbedding", fed, tables(9, WIDTH), **settings)


@pytest.mark.parametrize(
    ("length", "past", "settings"),
    [(LENGTH, None, {}), (1, floats(BATCH, 8, 4), {"dilation": 2, "activation": "silu"})],
    ids=["prompt", "token"],
)
def test_a_convolution_with_a_past(length, past, settings):
    stored = [floats(8, 1, 3), floats(8), past]
    check("CausalConvWithState", [floats(BATCH, 8, length)], stored, 2, **settings)


@pytest.mark.parametrize(
    ("is_bidirectional", "buckets"),
    [
        # Of keys this far ahead of the query, as Transformers' T5 gives them.
        (1, {-199: 15, -64: 14, -63: 13, -16: 10, -8: 8, -7: 7, 0: 0, 1: 17, 16: 26, 199: 31}),
        (0, {-199: 31, -64: 26, -17: 16, -15: 15, -1: 1, 0: 0, 5: 0}),
    ],
)
def test_relative_position_bias(is_bidirectional, buckets):
    table, settings = floats(HEADS, 32), {"max_distance": 128, "is_bidirectional": is_bidirectional}
    arrays = [table.reshape(32, HEADS), np.array([200]), np.array([200])]
    ((bias,),) = ours("RelativePositionBias", arrays, 1, (0,), **settings)
    for ahead, bucket in buckets.items():
        assert (bias.diagonal(ahead, 1, 2) == table[:, bucket, None]).all()
