"""ONNX Runtime's fused ops against its kernels. Those for GPUs are checked against their parts."""

import numpy as np
import onnx
import pytest

import flatgraph
from tests.support.onnx_models import assert_matches, check_op, peer_answers

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, "f4")


def integers(dtype, low, high, *shape):
    return RANDOM.integers(low, high, shape).astype(dtype)


def check(op, fed, stored=(), outputs=1, **attributes):
    check_op(f"com.microsoft.{op}", fed, stored, outputs, atol=1e-5, **attributes)


X, GAMMA, BETA, BIAS = floats(2, 5, 24), floats(24), floats(24), floats(24)


def test_layer_norms_of_the_default_domain():
    check_op("LayerNormalization", [X], [GAMMA, BETA], 3, opset=11, epsilon=1e-3)
    check_op("SimplifiedLayerNormalization", [X], [GAMMA], 2, opset=14)
    check_op("SimplifiedLayerNormalization", [X], [floats(5, 24)], opset=21, axis=1)


@pytest.mark.parametrize("skip", [(2, 5, 24), (5, 24)])
def test_skip_layer_norms(skip):
    check("SkipLayerNormalization", [X, floats(*skip)], [GAMMA, BETA, BIAS], 4)
    check("SkipSimplifiedLayerNormalization", [X, floats(*skip)], [GAMMA, BIAS], 4, epsilon=0.1)


def test_half_floats_are_summed_and_squared_in_float32():
    halves = [x.astype("f2") for x in (X * 300, X[::-1], GAMMA)]
    check_op("com.microsoft.SkipLayerNormalization", halves[:2], halves[2:], rtol=2e-3, atol=1e-3)


IDS, SEGMENTS = integers("i4", 0, 9, 2, 5), integers("i4", 0, 2, 2, 5)
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]], "i4")
TABLES = [floats(rows, 24) for rows in (9, 7, 2)]


def test_embed_layer_norm():
    check("EmbedLayerNormalization", [IDS, SEGMENTS], [*TABLES, GAMMA, BETA, MASK], 3)
    stored = [*TABLES[:2], None, GAMMA, BETA, None, integers("i4", 0, 7, 1, 5)]
    check("EmbedLayerNormalization", [IDS, None], stored, 2, epsilon=0.1)


@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_quantised_embed_layer_norm(dtype):
    weights = [integers(dtype, 0, 127, *x.shape) for x in (*TABLES, GAMMA, BETA)]
    scales, zeros = RANDOM.uniform(0.01, 0.03, 5).astype("f4"), integers(dtype, 50, 70, 5)
    check("QEmbedLayerNormalization", [IDS, SEGMENTS], [*weights, MASK, *scales, *zeros], 2)


@pytest.mark.parametrize(
    ("op", "stored", "attributes"),
    [
        ("Gelu", [], {}),
        ("BiasGelu", [BIAS], {}),
        ("FastGelu", [], {}),
        ("FastGelu", [BIAS], {}),
        ("QuickGelu", [], {}),
        ("QuickGelu", [], {"alpha": 1.0}),
    ],
)
def test_activations(op, stored, attributes):
    check(op, [X * 3], stored, **attributes)


@pytest.mark.parametrize(
    ("a", "b", "attributes"),
    [
        ((2, 3, 4), (5, 4), {"transB": 1, "alpha": 0.5}),
        ((2, 4, 3), (2, 4, 5), {"transA": 1}),
        ((4,), (4, 5), {"transA": 1}),
        ((3, 2, 6, 4), (5, 2, 6, 4), {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ((4, 2, 3), (2, 4, 5), {"transBatchA": 1, "transA": 1}),
    ],
)
def test_fused_matmul(a, b, attributes):
    check("FusedMatMul", [floats(*a), floats(*b)], **attributes)


def test_fused_gemm():
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.2}
    check("FusedGemm", [X[0]], [floats(7, 24), floats(7)], transB=1, alpha=0.5, **leaky)
    check("FusedGemm", [X[0]], [floats(24, 7)], activation="Tanh")


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Relu"},
        {"activation": "Clip", "activation_params": [-1.0, 2.0]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ],
)
def test_fused_conv(attributes):
    stored = [floats(4, 3, 3, 3), floats(4), floats(2, 4, 5, 5)]
    check("FusedConv", [floats(2, 3, 5, 5)], stored, pads=[1] * 4, **attributes)


def test_an_unknown_activation_is_named():
    with pytest.raises(flatgraph.UnsupportedError, match="Mish"):
        ours('y = com.microsoft.FusedGemm <activation = "Mish"> (a, a)', {"a": floats(2, 2)})


@pytest.mark.parametrize(("dtype", "columns"), [("u1", ()), ("u1", (7,)), ("i1", (7,))])
def test_products_of_bytes_that_give_floats(dtype, columns):
    weights, zero = integers(dtype, 0, 64, 24, 7), integers(dtype, 20, 40, *columns)
    scale, bias = RANDOM.uniform(0.01, 0.02, columns).astype("f4"), floats(7)
    check("DynamicQuantizeMatMul", [X], [weights, scale, zero, bias])
    stored = [weights, np.float32(0.01), scale, np.uint8(99), zero, bias]
    check("MatMulIntegerToFloat", [integers("u1", 0, 256, 2, 5, 24)], stored)


@pytest.mark.parametrize(("dtype", "columns"), [("u1", ()), ("i1", (20,))])
@pytest.mark.parametrize(("direction", "ways"), [("forward", 1), ("bidirectional", 2)])
def test_quantised_lstm(dtype, columns, direction, ways):
    low = 0 if dtype == "u1" else -32
    matrices = [integers(dtype, low, low + 64, ways, rows, 20) for rows in (24, 5)]
    states = [floats(ways, 40), None, floats(ways, 1, 5), floats(ways, 1, 5), floats(ways, 15)]
    scale = RANDOM.uniform(0.01, 0.02, (ways, *columns)).astype("f4")
    zero = np.full(scale.shape, low + 32, dtype)
    stored = [*matrices, *states, scale / 2, zero, scale, zero]
    check("DynamicQuantizeLSTM", [floats(4, 1, 24)], stored, 3, hidden_size=5, direction=direction)


def model_from(nodes, inputs):
    declared = ", ".join(f"float{list(x.shape)} {name}" for name, x in inputs.items())
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} g ({declared}) => (y) {{ {nodes} }}")
    return model.SerializeToString()


def ours(nodes, inputs):
    return flatgraph.Executor(flatgraph.load(model_from(nodes, inputs)), 2).run(inputs)["y"]


FIRST, LAST = "Transpose <perm = [0, 3, 1, 2]>", "Transpose <perm = [0, 2, 3, 1]>"
GROUP_NORM = f"i = {FIRST} (s) n = GroupNormalization <num_groups = 2> (i, g, b) z = {LAST} (n)"
IMAGE = {"x": (2, 3, 5, 8), "g": (8,), "b": (8,)}


@pytest.mark.parametrize(
    ("fused", "parts", "shapes"),
    [
        (
            "GroupNorm <groups = 2, activation = 1> (x, g, b)",
            f"s = Identity(x) {GROUP_NORM} t = Sigmoid(z) y = Mul(z, t)",
            IMAGE,
        ),
        (
            "GroupNorm <groups = 2, activation = 0, channels_last = 0> (x, g, b)",
            "y = GroupNormalization <num_groups = 2> (x, g, b)",
            IMAGE | {"x": (2, 8, 3, 5)},
        ),
        (
            "SkipGroupNorm <groups = 2, activation = 0> (x, g, b, k, b)",
            f"s = Sum(x, k, b) {GROUP_NORM} y = Identity(z)",
            IMAGE | {"k": (2, 1, 1, 8)},
        ),
        ("BiasAdd (x, b, x)", "y = Sum(x, b, x)", {"x": (2, 3, 8), "b": (8,)}),
        (
            "BiasSplitGelu (x, b)",
            "s = Add(x, b) l, r = Split <axis = 2, num_outputs = 2> (s) g = Gelu(r) y = Mul(l, g)",
            {"x": (2, 3, 8), "b": (8,)},
        ),
        (
            "GemmFastGelu (x, w, b)",
            'p = MatMul(x, w) s = Add(p, b) y = Gelu <approximate = "tanh"> (s)',
            {"x": (2, 3, 4), "w": (4, 8), "b": (8,)},
        ),
        *(
            (
                f"BiasSoftmax <axis = 2, is_inner_broadcast = {is_inner}> (x, b)",
                "s = Add(x, b) y = Softmax(s)",
                {"x": (2, 3, 8), "b": shape},
            )
            for is_inner, shape in enumerate([(1, 3, 8), (2, 1, 8)])
        ),
        (
            "NhwcConv <strides = [1, 2]> (x, w, b)",
            f"i = {FIRST} (x) f = {FIRST} (w) c = Conv <strides = [1, 2]> (i, f, b) y = {LAST} (c)",
            {"x": (2, 4, 7, 3), "w": (8, 2, 3, 3), "b": (8,)},
        ),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) and "y =" not in value else "",
)
def test_an_op_for_gpus(fused, parts, shapes):
    inputs = {name: floats(*shape) for name, shape in shapes.items()}
    expected = peer_answers(model_from(parts, inputs), inputs)["y"]
    assert_matches(ours(f"y = com.microsoft.{fused}", inputs), expected, 1e-5, 1e-5)
