"""Convolution and pooling. Primitives are channels-last; the passes cancel the transposes."""

import math
from functools import partial

from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.samediff.rules.layers import along
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import Shape
from flatgraph.ops.windows import Window
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor


class Layout:
    """Moves an image's channels last, and a result's back."""

    def __init__(self, channels_last: int, rank: int) -> None:
        self._axis = -1 if channels_last else 1
        self._rank = rank + 2

    def inward(self, image: Tensor) -> Tensor:
        if image.rank != self._rank:
            raise InvalidArgumentError(f"needs an image of rank {self._rank}, not {image.type}")
        return fn.move_axis(image, self._axis, -1)

    def outward(self, result: Tensor) -> Tensor:
        return fn.move_axis(result, -1, self._axis)


def read_window(a: Arguments, image: Tensor, weight_sizes: Shape | None = None) -> Window:
    """From the leading iArgs: sizes, strides, pads, dilations, then the padding mode."""
    rank = image.rank - 2
    sizes, strides, pads, dilations = (a.integer_span(group * rank, rank) for group in range(4))
    if weight_sizes:
        sizes = tuple(n if n > 0 else own for n, own in zip(sizes, weight_sizes, strict=True))
    if a.choice(4 * rank, (False, True), "padding mode"):
        unpadded = Window(sizes, strides, dilations, ((0, 0),) * rank)
        return unpadded.with_same_padding(image.shape[1:-1])
    return Window(sizes, strides, dilations, tuple((width, width) for width in pads))


def window_major(a: Arguments, index: int, weights: Tensor, rank: int) -> Tensor:
    """Weights as [*window, in, out], from the format that iArg `index` names."""
    if weights.rank != rank + 2:
        raise InvalidArgumentError(f"needs weights of rank {rank + 2}, not {weights.type}")
    orders = (range(rank + 2), [*range(2, rank + 2), 1, 0], [*range(1, rank + 2), 0])
    return fn.transpose(weights, a.choice(index, orders, "weight format", 0))


def with_bias(result: Tensor, bias: Tensor | None) -> Tensor:
    return result if bias is None else result + along(bias, result, -1)


def _conv(
    rank: int, a: Arguments, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> Tensor:
    layout = Layout(a.integer(4 * rank + 1, 0), rank)
    image = layout.inward(x)
    weights = window_major(a, 4 * rank + 2, weights, rank).astype(x.dtype)
    result = fn.conv(image, weights, read_window(a, image, weights.shape[:-2]))
    return layout.outward(with_bias(result, bias))


def _max_pool(rank: int, a: Arguments, x: Tensor) -> Tensor:
    layout = Layout(a.integer(4 * rank + 2, 0), rank)
    image = layout.inward(x)
    return layout.outward(fn.pool("max", image, read_window(a, image)))


def _average_pool(rank: int, a: Arguments, x: Tensor) -> Tensor:
    layout = Layout(a.integer(4 * rank + 2, 0), rank)
    image = layout.inward(x)
    window = read_window(a, image)
    if a.choice(4 * rank + 1, (False, True), "divisor mode", 0):
        return layout.outward(fn.pool("sum", image, window) / float(math.prod(window.sizes)))
    return layout.outward(fn.pool("mean", image, window))


custom("conv2d")(partial(_conv, 2))
custom("conv3dnew")(partial(_conv, 3))
custom("maxpool2d", "MaxPool", "MaxPool2D", "maxpool")(partial(_max_pool, 2))
custom("maxpool3dnew")(partial(_max_pool, 3))
custom("avgpool2d", "AvgPool", "AvgPool2D", "avgpool")(partial(_average_pool, 2))
custom("avgpool3dnew")(partial(_average_pool, 3))
