"""Random ONNX graphs over sequences of [batch, length, width] or images of [batch, width, h, w].

A layer is a function of a `Network` and a tensor's name, and gives another's. Only the width is
fixed. Many layers refuse some sizes, such as a length that is odd or longer than a table.
"""

import itertools
import math

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import flatgraph

WIDTHS = 1, 3, 4, 8, 16, 17, 40
FLOAT, INT64, END = TensorProto.FLOAT, TensorProto.INT64, 2**63 - 1


class Network:
    def __init__(self, rng):
        self.rng, self.nodes, self.stored = rng, [], []
        self.width = self.input_width = self.pick(*WIDTHS)
        self.is_plain_alike = True  # see `Comparison`
        self._names = (f"t{number}" for number in itertools.count())

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def weights(self, *shape, fan_in=1):
        return self.rng.standard_normal(shape, np.float32) / np.float32(math.sqrt(fan_in))

    def op(self, op, *operands, outputs=1, **attributes):
        """An operand is a name, or a value to store."""
        names = [next(self._names) for _ in range(outputs)]
        operands = [x if isinstance(x, str) else self._store(x) for x in operands]
        self.nodes.append(helper.make_node(op, operands, names, **attributes))
        return names[0] if outputs == 1 else names

    def size(self, x, axis):
        return self.op("Gather", self.op("Shape", x), axis)

    def shape(self, *sizes):
        parts = (self.op("Unsqueeze", n, [0]) if isinstance(n, str) else [n] for n in sizes)
        return self.op("Concat", *parts, axis=0)

    def graph(self, ranks, outputs, integers=()):
        """The inputs are floats, but for those named in `integers`."""
        inputs = [
            helper.make_tensor_value_info(name, INT64 if name in integers else FLOAT, [None] * rank)
            for name, rank in ranks.items()
        ]
        results = list(map(helper.make_empty_tensor_value_info, dict.fromkeys(outputs)))
        graph = helper.make_graph(self.nodes, "random", inputs, results, self.stored)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        return flatgraph.load(model.SerializeToString())

    def _store(self, value):
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.stored.append(numpy_helper.from_array(array, next(self._names)))
        return self.stored[-1].name


# Layers of sequences. Their graphs have the inputs "x" and "past".


def dense(net, x):
    before, net.width = net.width, net.pick(*WIDTHS)
    y = net.op("MatMul", x, net.weights(before, net.width, fan_in=before))
    return net.op(net.pick("Relu", "Tanh", "Gelu"), net.op("Add", y, net.weights(net.width)))


def flattened(net, x):
    sizes = net.size(x, 0), net.size(x, 1)
    rows = net.op("Reshape", x, [-1, net.width])
    weights = net.weights(net.width, net.width, fan_in=net.width)
    y = net.op("Gemm", rows, weights, net.weights(net.width), transB=net.pick(0, 1))
    return net.op("Add", x, net.op("Reshape", y, net.shape(*sizes, net.width)))


def layer_norm(net, x):
    scale, bias = net.weights(net.width), net.weights(net.width)
    return net.op("LayerNormalization", x, scale, bias, epsilon=0.1)


def softmax(net, x):
    return net.op(net.pick("Softmax", "LogSoftmax"), x, axis=net.pick(0, 1, 2))


def centred(net, x):
    reduction = net.pick("ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp")
    return net.op("Sub", x, net.op(reduction, x, net.pick([0], [1], [0, 1], [1, 2], [0, 2])))


def attention(net, x):
    places = net.op("Range", 0, net.size(x, 1), 1)
    is_seen = net.op("LessOrEqual", places, net.op("Unsqueeze", places, [1]))
    keys = net.op("Transpose", net.op("Tanh", x), perm=[0, 2, 1])
    scores = net.op("Where", is_seen, net.op("Div", net.op("MatMul", x, keys), 8.0), -1e9)
    return net.op("MatMul", net.op("Softmax", scores), x)


def covariance(net, x):
    """The product's depth is open."""
    y = net.op("Tanh", x)
    product = net.op("MatMul", net.op("Transpose", y, perm=[0, 2, 1]), y)
    count = net.op("Cast", net.op("Add", net.op("Size", x), 1), to=FLOAT)
    return net.op("MatMul", x, net.op("Div", product, count))


def position_table(net, x):
    table, length = net.weights(48, net.width), net.size(x, 1)
    if net.pick(True, False):
        return net.op("Add", x, net.op("Slice", table, [0], net.shape(length)))
    return net.op("Add", x, net.op("Gather", table, net.op("Range", 0, length, 1)))


def sinusoids(net, x):
    net.is_plain_alike = False  # plain sizes make them constants, with NumPy's sine
    places = net.op("Cast", net.op("Range", 0, net.size(x, 1), 1), to=FLOAT)
    angles = net.op("Mul", net.op("Unsqueeze", places, [1]), net.weights(net.width))
    return net.op("Add", x, net.op("Sin", angles))


def scaled_by_length(net, x):
    return net.op("Div", x, net.op("Sqrt", net.op("Cast", net.size(x, 1), to=FLOAT)))


def sliced(net, x):
    start, stop, step = net.pick((1, END, 1), (0, -2, 1), (-5, END, 2), (-1, -END, -1), (2, 9, 3))
    return net.op("Slice", x, [start], [stop], [net.pick(0, 1, 1)], [step])


def halves_swapped(net, x):
    half = net.op("Div", net.size(x, 1), 2)
    lengths = net.shape(half, net.op("Sub", net.size(x, 1), half))
    return net.op("Concat", *reversed(net.op("Split", x, lengths, axis=1, outputs=2)), axis=1)


def padded(net, x):
    mode = net.pick("constant", "reflect", "edge", "wrap")
    return net.op("Pad", x, [0, net.pick(0, 3), 0, 0, net.pick(1, 2), 0], mode=mode)


def padded_to_a_multiple(net, x):
    missing = net.op("Mod", net.op("Neg", net.size(x, 1)), 4)
    return net.op("Pad", x, net.shape(0, 0, 0, 0, missing, 0))


def in_pairs(net, x):
    return net.op("ReduceSum", net.op("Reshape", x, [0, -1, 2, net.width]), [2], keepdims=0)


def after_the_past(net, x):
    past = net.op("MatMul", "past", net.weights(2, net.width))
    return net.op("Concat", past, x, axis=1)


def swapped(net, x):
    return net.op("Transpose", x, perm=[1, 0, 2])


def repeated(net, x):
    first = net.op("Gather", x, [net.pick(0, -1, 2)], axis=1)
    spread = net.op("Add", x, net.op("Expand", first, net.op("Shape", x)))
    return net.op("Tile", spread, [1, 2, 1])


def running_sum(net, x):
    return net.op("Tanh", net.op("CumSum", x, 1, reverse=net.pick(0, 1), exclusive=net.pick(0, 1)))


def largest_half(net, x):
    count = net.shape(net.op("Div", net.op("Add", net.size(x, 1), 1), 2))
    return net.op("TopK", x, count, axis=1, outputs=2)[0]


def convolved_in_time(net, x):
    y = convolution(net, net.op("Transpose", x, perm=[0, 2, 1]), rank=1)
    return net.op("Transpose", y, perm=[0, 2, 1])


def recurrent(net, x):
    op, gates = net.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    direction, hidden = net.pick("forward", "reverse", "bidirectional"), net.pick(3, 8, 17)
    count = 2 if direction == "bidirectional" else 1
    weights = (net.weights(count, gates * hidden, n, fan_in=2 * n) for n in (net.width, hidden))
    y = net.op(op, swapped(net, x), *weights, hidden_size=hidden, direction=direction)
    net.width = count * hidden
    return net.op("Reshape", net.op("Transpose", y, perm=[2, 0, 1, 3]), [0, 0, net.width])


def scanned(net, x):
    body = onnx.parser.parse_graph("""
        step (float[?, ?] state, float[?, ?] row) => (float[?, ?] next, float[?, ?] seen) {
            sum = Sub(row, state)
            next = Softsign(sum)
            seen = Mul(next, row)
        }""")
    start = net.op("ConstantOfShape", net.shape(net.size(x, 0), net.width))
    axes = {"scan_input_axes": [1], "scan_output_axes": [1]}
    return net.op("Scan", start, x, body=body, num_scan_inputs=1, outputs=2, **axes)[1]


def growing_loop(net, x):
    body = onnx.parser.parse_graph("""
        step (int64 i, bool go, float[?, ?, ?] rows) => (bool on, float[?, ?, ?] longer) {
            on = Identity(go)
            axes = Constant <value_ints = [1]> ()
            sum = ReduceSum(rows, axes)
            row = Softsign(sum)
            longer = Concat <axis = 1> (rows, row)
        }""")
    return net.op("Loop", net.op("Mod", net.size(x, 1), 5), True, x, body=body)


def branch(net, x):
    """Its sides differ in shape. It goes by a size, or by a value."""
    sides = {
        "then_branch": f"a () => (float[?, ?, ?] {x}a) {{ {x}a = Concat <axis = 1> ({x}, {x}) }}",
        "else_branch": f"b () => (float[?, ?, ?] {x}b) {{ {x}b = Neg({x}) }}",
    }
    if net.pick(True, False):
        is_taken = net.op("Less", net.size(x, 1), 7)
    else:
        is_taken = net.op("Less", net.op("ReduceMax", "past", keepdims=0), 1.5)
    return net.op("If", is_taken, **{k: onnx.parser.parse_graph(v) for k, v in sides.items()})


def chosen_by_values(net, x):
    """By those of an input, which no rounding changes."""
    found = net.op("Gather", net.op("NonZero", net.op("Greater", "past", 0.5)), 1)
    return net.op("Gather", x, found, axis=1)


def length_from_values(net, x):
    marks = net.op("Cast", net.op("Greater", "past", 1.0), to=INT64)
    count = net.op("Add", net.op("ReduceSum", marks, keepdims=0), 1)
    mean = net.op("ReduceSum", x, [1])
    ramp = net.op("Unsqueeze", net.op("Cast", net.op("Range", 0, count, 1), to=FLOAT), [1])
    return net.op("Softsign", net.op("Add", mean, ramp))


# Layers of images.


def _window(net, rank, may_dilate=True):
    kernel = [net.pick(1, 2, 3, 5) for _ in range(rank)]
    window = {"kernel_shape": kernel, "strides": [net.pick(1, 1, 2, 3) for _ in kernel]}
    if net.pick(True, False, False):
        return window | {"auto_pad": net.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    window["pads"] = [int(net.rng.integers(size)) for size in kernel * 2]
    return window | ({"dilations": [net.pick(1, 1, 2)] * rank} if may_dilate else {})


def convolution(net, x, rank=2):
    groups, window = net.pick(1, 1, net.width), _window(net, rank)
    shape = net.width // groups, *window["kernel_shape"]
    net.width = groups * net.pick(1, 2) if groups > 1 else net.pick(*WIDTHS)
    net.is_plain_alike &= shape[1:] != (3, 3)  # see `winograd`
    weights = net.weights(net.width, *shape, fan_in=math.prod(shape))
    y = net.op("Conv", x, weights, net.weights(net.width), group=groups, **window)
    return net.op(net.pick("Relu", "Identity", "HardSwish"), y)


def winograd(net, x):
    net.is_plain_alike = False  # its tile is chosen for typical sizes, unless the sizes are plain
    wide = net.op("Conv", x, net.weights(64, net.width, 1, 1, fan_in=net.width))
    net.width, weights = 64, net.weights(64, 64, 3, 3, fan_in=576)
    y = net.op("Conv", wide, weights, pads=[1] * 4)
    return net.op("Relu", net.op("Add", y, wide))


def transposed_convolution(net, x):
    before, net.width, side = net.width, net.pick(*WIDTHS), net.pick(2, 3, 4)
    weights = net.weights(before, net.width, side, side, fan_in=before * side)
    return net.op("ConvTranspose", x, weights, strides=[2, net.pick(1, 2)], pads=[side // 3] * 4)


def max_pool(net, x):
    return net.op("MaxPool", x, ceil_mode=net.pick(0, 1), **_window(net, 2, may_dilate=False))


def average_pool(net, x):
    options = {"ceil_mode": net.pick(0, 1), "count_include_pad": net.pick(0, 1)}
    return net.op("AveragePool", x, **options, **_window(net, 2, may_dilate=False))


def batch_norm(net, x):
    scale, bias, mean, deviation = (net.weights(net.width) for _ in range(4))
    return net.op("BatchNormalization", x, scale, bias, mean, deviation**2 + 1)


def instance_norm(net, x):
    scale, bias = net.weights(net.width), net.weights(net.width)
    return net.op("InstanceNormalization", x, scale, bias, epsilon=0.1)


def gated(net, x):
    pooled = net.op(net.pick("GlobalAveragePool", "GlobalMaxPool"), x)
    return net.op("Mul", x, net.op("Sigmoid", pooled))


def resized(net, x):
    scales = np.array([1, 1, *net.pick((2, 2), (0.5, 1.5), (1.3, 0.7))], np.float32)
    return net.op("Resize", x, "", scales, mode=net.pick("nearest", "linear"))


def skip_connection(net, x):
    """Down and up again, which fits only even sides."""
    small = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    large = net.op("Resize", small, "", np.array([1, 1, 2, 2], np.float32))
    net.width *= 2
    return net.op("Concat", x, large, axis=1)


def space_to_depth(net, x):
    net.width *= 4
    return net.op("SpaceToDepth", x, blocksize=2)


def cropped(net, x):
    turned = net.op("Transpose", x, perm=[0, 1, 3, 2])
    return net.op("Slice", turned, [1, -1], [END, -END], [2, 3], [1, net.pick(-1, -2)])


SEQUENCE_LAYERS = [
    *(dense, flattened, layer_norm, softmax, centred, attention, covariance, position_table),
    *(sinusoids, scaled_by_length, sliced, halves_swapped, padded, padded_to_a_multiple, in_pairs),
    *(after_the_past, swapped, repeated, running_sum, largest_half, convolved_in_time, recurrent),
    *(scanned, growing_loop, branch, chosen_by_values, length_from_values),
]
IMAGE_LAYERS = [
    *(convolution, winograd, transposed_convolution, max_pool, average_pool, batch_norm),
    *(instance_norm, gated, resized, skip_connection, space_to_depth, cropped),
]
DEPTH = 3


def layers_of(seed):
    """Each run of `ROUND` seeds deals out all the layers, in another order."""
    rng = np.random.default_rng(seed // ROUND)
    dealt = [x for kind in (SEQUENCE_LAYERS, IMAGE_LAYERS) for x in rng.permutation(kind)]
    return dealt[seed % ROUND * DEPTH :][:DEPTH]


ROUND = (len(SEQUENCE_LAYERS) + len(IMAGE_LAYERS)) // DEPTH
