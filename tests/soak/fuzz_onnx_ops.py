"""Seeds for the ONNX ops with the most operands: the fused, the 4-bit, and those of detectors."""

import ml_dtypes
import numpy as np
import onnx

from tests.support.onnx_models import op_model

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, "f4")


def below(high, *shape, dtype="u1"):
    return RANDOM.integers(0, high, shape).astype(dtype)


def case(*arguments, **attributes):
    data, inputs = op_model(*arguments, **attributes)
    model = onnx.load_from_string(data)
    for declared in model.graph.input:  # or a request of another shape would not reach the op
        declared.type.tensor_type.ClearField("shape")
    return model.SerializeToString(), inputs


def microsoft(op, *arguments, **attributes):
    return case(f"com.microsoft.{op}", *arguments, **attributes)


def attention():
    x, mask, past = floats(2, 3, 8), below(2, 2, 7, dtype="i4"), floats(2, 2, 2, 4, 4)
    heads, tables, bias = {"num_heads": 2}, floats(2, 9, 2), floats(1, 2, 3, 7)
    fed = [x, floats(8, 24), floats(24), mask, past, bias]
    yield microsoft("Attention", fed, (), 2, unidirectional=1, do_rotary=1, **heads)
    fed = [*fed[:3], np.int32([5, 4]), past, None, np.int32([1])]
    yield microsoft("Attention", fed, (), 2, past_present_share_buffer=1, **heads)
    stored = [below(64, 8, 24), floats(24), *np.float32([0.1, 0.2]), None, *below(64, 2)]
    yield microsoft("QAttention", [below(256, 2, 3, 8)], stored, **heads)
    yield microsoft("MultiHeadAttention", [x, x, x, floats(24), mask, bias, *past], (), 4, **heads)
    grouped = {"kv_num_heads": 1, "do_rotary": 1, "local_window_size": 3, "softcap": 2.0, **heads}
    fed = [x, *floats(2, 2, 3, 4), *floats(2, 2, 1, 4, 4), np.int32([6, 4]), np.int32(7)]
    yield microsoft("GroupQueryAttention", fed, tables, 3, **grouped)
    fed = [floats(2, 1, 16), None, None, *fed[3:5], np.int32([4, 2]), np.int32(5)]
    stored = [*tables, None, floats(1, 2, 1, 5), floats(2)]
    yield microsoft("GroupQueryAttention", fed, stored, 3, **grouped)
    yield microsoft("RotaryEmbedding", [x, np.array([2])], tables, interleaved=1, **heads)
    sizes = {"q_num_heads": 2, "kv_num_heads": 2}
    yield case("Attention", [x, x, x, bias, *past], (), 4, 23, is_causal=1, **sizes)
    fed = [floats(8, 2), np.array([3]), np.array([4])]
    yield microsoft("RelativePositionBias", fed, max_distance=16, is_bidirectional=1)


def layers():
    x, (gamma, beta, bias) = floats(2, 3, 8), floats(3, 8)
    yield microsoft("SkipLayerNormalization", [x, x], [gamma, beta, bias], 4)
    yield microsoft("SkipSimplifiedLayerNormalization", [x.astype("f2")] * 2, [gamma.astype("f2")])
    yield case("SimplifiedLayerNormalization", [x], [gamma], 2, 14, axis=-1)
    ids, tables = below(2, 3, 2, 3, dtype="i4"), floats(3, 4, 8)
    yield microsoft("EmbedLayerNormalization", ids[:2], [*tables, gamma, beta, ids[2]], 3)
    yield from (microsoft(op, [x], [bias]) for op in ("BiasGelu", "FastGelu", "BiasSplitGelu"))
    yield microsoft("QuickGelu", [x], alpha=1.5)
    yield microsoft("BiasSoftmax", [x, x[:1]], axis=2, is_inner_broadcast=0)
    yield microsoft("GroupNorm", [floats(2, 3, 3, 8)], [gamma, beta], groups=2, activation=1)
    yield microsoft("FusedMatMul", [x, x], transB=1, transBatchA=1, transBatchB=1, alpha=0.5)
    yield microsoft("FusedGemm", [x[0]], [floats(8, 8), bias], activation="Tanh")
    clip = {"activation": "Clip", "activation_params": [-1.0, 2.0]}
    wide = {"dilations": [3, 3], "pads": [3] * 4}
    yield microsoft("FusedConv", [floats(1, 32, 4, 4)], [floats(2, 32, 3, 3)], **wide, **clip)


def quantised():
    x, scale, zero, bias = floats(2, 3, 40), np.float32(0.1), np.uint8(9), floats(4)
    weights = below(64, 40, 4)
    yield microsoft("DynamicQuantizeMatMul", [x], [weights, scale, zero, bias])
    yield microsoft("MatMulIntegerToFloat", [below(256, 3, 40)], [weights, scale, scale, zero])
    stored = [below(64, 1, 40, 8), below(64, 1, 2, 8), floats(1, 16), *[None] * 4]
    yield microsoft("DynamicQuantizeLSTM", [x], stored + [[scale], [zero]] * 2, 3, hidden_size=2)
    sizes = {"K": 40, "N": 4, "block_size": 16}
    for bits, zeros, groups, level in (
        (4, None, None, 4),
        (8, below(256, 4, 3), None, 4),
        (2, below(256, 4, 1), None, 0),
        (4, floats(4, 3), below(3, 40, dtype="i4"), 0),
    ):
        stored = [below(256, 4, 3, 2 * bits), floats(4, 3), zeros, groups, bias]
        yield microsoft("MatMulNBits", [x], stored, bits=bits, accuracy_level=level, **sizes)
    yield microsoft("MatMulBnb4", [x], [below(256, 80), floats(10)], quant_type=1, **sizes)
    nibbles, places = below(8, 4, 32, dtype=ml_dtypes.int4), below(4, 2, 3, dtype="i8")
    blocks = {"block_size": 16, "gather_axis": 0, "quantize_axis": 1}
    for data, zeros in ((nibbles, nibbles[:, :2]), (below(256, 4, 16), below(256, 4, 1))):
        yield microsoft("GatherBlockQuantized", [], [data, places, floats(4, 2), zeros], **blocks)
    stored = [nibbles, floats(4, 2), nibbles[:, :2]]
    yield case("DequantizeLinear", [], stored, axis=1, block_size=16)


def detection():
    boxes, scores = abs(floats(2, 6, 4)), floats(2, 3, 6)
    yield case("NonMaxSuppression", [boxes, scores], [np.array([3]), *np.float32([[0.5], [0]])])
    yield case("TopK", [scores, np.array([2])], (), 2, axis=1)
    yield case("NonZero", [scores > 0])
    fed = [floats(2, 3, 5, 5), boxes[0], below(2, 6, dtype="i8")]
    yield case("RoiAlign", fed, output_height=2, output_width=2, sampling_ratio=0)


def tabular():
    words = np.array(["a b", "b"], object)
    settings = {"mark": 1, "mincharnum": 1, "pad_value": "#"}
    yield microsoft("Tokenizer", [words], separators=[" "], **settings)
    yield microsoft("Tokenizer", [words], tokenexp="[a-z]+", **settings)
    yield case("ai.onnx.ml.LabelEncoder", [words], keys_strings=["b", "c"], values_int64s=[1, 2])
    yield case("ai.onnx.ml.OneHotEncoder", [np.array([3, 5])], cats_int64s=[5, 3], zeros=0)
    lists = {"coefficients": 6, "support_vectors": 6, "rho": 3, "prob_a": 3, "prob_b": 3}
    numbers = {name: floats(count).tolist() for name, count in lists.items()}
    classes = {"vectors_per_class": [1] * 3, "classlabels_ints": [0, 1, 2]}
    yield case("ai.onnx.ml.SVMClassifier", [floats(3, 2)], (), 2, **classes, **numbers)


def cases():
    for family in (attention, layers, quantised, detection, tabular):
        yield from family()
