"""Convolutions, pooling, normalisation, losses, CTC and the fused recurrent cells.

Record with TF_ENABLE_ONEDNN_OPTS=1: the plain kernels lack NCHW and some dilations.
"""

import numpy as np
import tensorflow as tf

EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 1, 1, 0, 0]}


def case(op, label, kept=slice(None), **arguments):
    """Arrays are fed. The other arguments are attributes or constants."""
    fed = {name: x for name, x in arguments.items() if isinstance(x, np.ndarray)}

    def function(*slots):
        results = getattr(tf.raw_ops, op)(**{**arguments, **dict(zip(fed, slots, strict=True))})
        return tf.nest.flatten(results)[kept]

    return f"{op} {label}", function, *fed.values()


def convolutions(r):
    x, volume, w = r(2, 5, 6, 4), r(1, 4, 3, 4, 2), r(2, 3, 4, 2)
    ones, steps = {"strides": [1] * 4}, {"strides": [1, 2, 2, 1]}
    gaps = {**ones, "dilations": [1, 2, 2, 1]}
    for op in ("Conv2D", "DepthwiseConv2dNative"):
        yield case(op, "same", input=x, filter=w, **steps, padding="SAME")
        yield case(op, "dilated", input=x, filter=w, **gaps, padding="VALID")
        yield case(op, "explicit", input=x, filter=w, **steps, **EXPLICIT)
    first = {"strides": [1, 1, 2, 1], "padding": "SAME", "data_format": "NCHW"}
    yield case("Conv2D", "NCHW", input=r(1, 4, 5, 3), filter=w, **first)
    yield case("Conv2D", "groups", input=x, filter=r(2, 2, 2, 6), **steps, padding="SAME")
    whole = {"input": (x * 9).astype("i4"), "filter": (w * 9).astype("i4")}
    yield case("Conv2D", "integers", **whole, **steps, padding="SAME")
    deep = {"filter": r(2, 2, 3, 2, 3), "strides": [1, 2, 1, 2, 1], "padding": "SAME"}
    yield case("Conv3D", "same", input=volume, **deep)
    batched = {"input": r(2, 2, 4, 4, 4), "batch_dims": 2, "dilations": [1] * 4}
    yield case("Conv", "two batch axes", **batched, filter=w, **steps, padding="VALID")

    back = {"input_sizes": [1, 5, 6, 4], "filter": w}
    for op, n in (("Conv2DBackpropInput", 2), ("DepthwiseConv2dNativeBackpropInput", 8)):
        yield case(op, "same", **back, out_backprop=r(1, 3, 3, n), **steps, padding="SAME")
        yield case(op, "valid", **back, out_backprop=r(1, 2, 2, n), **steps, padding="VALID")
        yield case(op, "explicit", **back, out_backprop=r(1, 3, 3, n), **steps, **EXPLICIT)
    op = "Conv2DBackpropInput"
    yield case(op, "dilated", **back, out_backprop=r(1, 3, 2, 2), **gaps, padding="VALID")
    yield case(op, "NCHW", input_sizes=[1, 4, 5, 3], filter=w, out_backprop=r(1, 2, 3, 3), **first)
    short = {"input_sizes": [5, 6], "filter": w, "out_backprop": r(1, 3, 3, 2)}
    yield case(op, "two sizes", **short, **steps, padding="SAME")
    deep["out_backprop"] = r(1, 2, 3, 2, 3)
    yield case("Conv3DBackpropInputV2", "same", input_sizes=list(volume.shape), **deep)

    for padding in ("SAME", "VALID"):
        window = {**steps, "rates": [1, 2, 1, 1], "padding": padding}
        yield case("Dilation2D", padding, input=x, filter=r(2, 3, 4), **window)
        yield case("ExtractImagePatches", padding, images=x[:1], ksizes=[1, 3, 2, 1], **window)
    cube = {"ksizes": [1, 2, 2, 3, 1], "strides": [1, 2, 2, 2, 1], "padding": "SAME"}
    yield case("ExtractVolumePatches", "same", input=volume, **cube)


def pooling(r):
    x, volume = r(2, 5, 6, 2), r(1, 4, 3, 4, 2)
    flat = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 3, 1]}
    for padding in ("SAME", "VALID"):
        yield case("MaxPool", padding, input=x, **flat, padding=padding)
        yield case("AvgPool", padding, value=x, **flat, padding=padding)
        cube = {"ksize": [1, 3, 2, 2, 1], "strides": [1, 2, 1, 2, 1], "padding": padding}
        yield case("MaxPool3D", padding, input=volume, **cube)
        yield case("AvgPool3D", padding, input=volume, **cube)
        indexed = {"padding": padding, "include_batch_in_index": padding == "SAME"}
        yield case("MaxPoolWithArgmax", padding, input=x.round(), **flat, **indexed)
    yield case("MaxPoolV2", "integers", input=(x * 9).astype("i4"), **flat, padding="SAME")
    yield case("MaxPool", "explicit", input=x, **flat, **EXPLICIT)
    depth = {"ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2], "padding": "VALID"}
    yield case("MaxPool", "over channels", input=r(1, 2, 2, 4).astype("f8"), **depth)
    first = {"ksize": [1, 1, 2, 2], "strides": [1, 1, 2, 1], "data_format": "NCHW"}
    yield case("AvgPool", "NCHW", value=x, **first, padding="SAME")

    def too_small(x):
        unknown = tf.compat.v1.placeholder_with_default(x, [None] * 4)
        return tf.raw_ops.MaxPool(input=unknown, **flat, padding="VALID")

    yield "MaxPool too small", too_small, x[:, :2].astype("f8")


def normalization(r):
    x, three = r(2, 3, 2, 3), slice(3)
    given = {"scale": r(3), "offset": r(3), "mean": r(3), "variance": abs(r(3))}
    for op in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"):
        yield case(op, "inference", three, x=x, **given, is_training=False)
    yield case(op, "training", three, x=x, **given, data_format="NCHW")
    yield case(op, "running", three, x=x, **given, exponential_avg_factor=0.3)
    yield case(op, "half", three, x=x.astype("f2"), **given, is_training=False)
    yield case(op, "volume", three, x=r(1, 3, 2, 2, 2), **given, data_format="NCDHW")
    yield case("LRN", "defaults", input=r(1, 2, 2, 7))
    for beta in (0.75, 0.3):
        yield case("LRN", beta, input=r(1, 2, 2, 7), depth_radius=2, bias=2, alpha=0.3, beta=beta)
    for op in ("Softmax", "LogSoftmax"):
        yield case(op, "large", logits=r(2, 2, 5) * 40)
        yield case(op, "empty", logits=r(2, 0))
    yield case("L2Loss", "plain", t=x)
    yield case("L2Loss", "empty", t=x[:0])
    yield case("SoftmaxCrossEntropyWithLogits", "plain", features=r(3, 4), labels=abs(r(3, 4)))
    yield case("SoftmaxCrossEntropyWithLogits", "broadcast", features=r(3, 4), labels=abs(r(1, 4)))
    labels = np.array([3, 0, 1], "i4")
    yield case("SparseSoftmaxCrossEntropyWithLogits", "plain", features=r(3, 4), labels=labels)


def recurrent(r):
    lstm = {"cs_prev": r(2, 3) * 4, "h_prev": r(2, 3), "w": r(5, 12), "b": r(12)}
    lstm |= {name: r(3) for name in ("wci", "wcf", "wco")}
    yield case("LSTMBlockCell", "defaults", x=r(2, 2), **lstm)
    options = {"use_peephole": True, "cell_clip": 0.5}
    yield case("LSTMBlockCell", "peepholes", x=r(2, 2), **lstm, **options, forget_bias=0.3)
    for op in ("BlockLSTM", "BlockLSTMV2"):
        yield case(op, "defaults", seq_len_max=3, x=r(3, 2, 2), **lstm)
        # Past the length, TensorFlow sets only cs and h.
        short = {"seq_len_max": np.array(2), "x": r(3, 2, 2)}
        yield case(op, "short", slice(1, None, 5), **short, **lstm, **options)
    gru = {"w_ru": r(5, 6), "w_c": r(5, 3), "b_ru": r(6), "b_c": r(3)}
    yield case("GRUBlockCell", "plain", x=r(2, 2), h_prev=r(2, 3), **gru)


def ctc(rng):
    noise = rng.standard_normal((9, 4, 4), "f4")  # with no ties
    given = {"inputs": noise, "sequence_length": np.array([9, 7, 0, 2], "i4")}
    yield case("CTCGreedyDecoder", "defaults", **given)
    yield case("CTCGreedyDecoder", "merged", **given, merge_repeated=True, blank_index=1)
    for width in (1, 2, 3, 5, 50):
        beam = {"beam_width": width, "top_paths": 1, "merge_repeated": width == 5}
        yield case("CTCBeamSearchDecoder", width, **given, **beam)
    given["labels_indices"] = [[0, 0], [0, 1], [0, 2], [1, 0], [2, 0], [3, 0], [3, 1]]
    given["labels_values"] = [1, 1, 2, 0, 1, 2, 2]
    given["sequence_length"] = np.array([9, 7, 1, 2], "i4")
    yield case("CTCLoss", "defaults", **given)
    yield case("CTCLoss", "collapsed", **given, preprocess_collapse_repeated=True)
    yield case("CTCLoss", "unmerged", **given, ctc_merge_repeated=False)
    given["sequence_length"] = np.array([2, 7, 1, 3], "i4")
    yield case("CTCLoss", "too long", **given, ignore_longer_outputs_than_inputs=True)


def cases(rng):
    def random(*shape):
        return (rng.integers(-32, 33, shape) / 16).astype("f4")

    for family in (convolutions, pooling, normalization, recurrent):
        yield from family(random)
    yield from ctc(rng)
