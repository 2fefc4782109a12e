"""What is done with the cells under a sliding window. Images are [N, *space, C]."""

import math
from functools import reduce

from flatgraph.compose.shapes import positions
from flatgraph.errors import InvalidArgumentError
from flatgraph.ir.types import FLOATS, ORDERED, Shape, dense_strides
from flatgraph.ops.creation import Iota
from flatgraph.ops.primitive import require, require_kind
from flatgraph.ops.windows import Window
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import unrolled
from flatgraph.trace.tensor import Operand, Tensor, apply


class Layout:
    """Moves an image's channels last, and a result's back."""

    def __init__(self, channels_last: int, rank: int) -> None:
        self.channel_axis = -1 if channels_last else 1
        self.rank = rank

    def inward(self, image: Tensor) -> Tensor:
        if image.rank != self.rank + 2:
            raise InvalidArgumentError(f"needs an image of rank {self.rank + 2}, not {image.type}")
        return fn.move_axis(image, self.channel_axis, -1)

    def outward(self, result: Tensor) -> Tensor:
        return fn.move_axis(result, -1, self.channel_axis)


def numbered(shape: Shape) -> Tensor:
    """Each cell holds its place in C order."""
    return apply(Iota(shape, dense_strides(shape)))


def cells_seen(window: Window, axis: int, count: int) -> Tensor:
    """[position, tap]: where on the unpadded axis each tap falls. It may be outside."""
    steps = window.strides[axis], window.dilations[axis]
    return apply(Iota((count, window.sizes[axis]), steps, -window.pads[axis][0]))


def patches(image: Tensor, window: Window, same: bool = False, fill: Operand = 0) -> Tensor:
    """Gives [N, *positions, *window, C].

    `same` sets only the number of positions. The first is still where the window's pads put it.
    """
    require_kind(image.dtype, ORDERED, "taking patches")
    space, rank = image.shape[1:-1], image.rank - 2
    counts = (window.with_same_padding(space) if same else window).positions(space)
    # One more cell on each axis stands for all of the padding.
    result = fn.pad(image, ((0, 0), *[(0, 1)] * rank, (0, 0)), fill)
    for axis in reversed(range(rank)):
        cells = cells_seen(window, axis, counts[axis])
        cells = fn.where((cells < 0) | (cells > space[axis]), space[axis], cells)
        result = fn.gather(result, cells, axis + 1)
    return fn.transpose(result, [0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), -1])


def first_maxima(
    image: Tensor, maxima: Tensor, window: Window, numbers: Tensor, none: int
) -> Tensor:
    """For each window, the least of the `numbers` of the cells that hold its maximum.

    A window that misses the image gives `none`, which must be above them all.
    """
    rank = image.rank - 2
    places, seen = patches(numbers, window, fill=none), patches(image, window)
    best = fn.reshape(maxima, (*maxima.shape[:-1], *[1] * rank, maxima.shape[-1]))
    is_best = fn.equal(seen, best) | fn.not_equal(seen, seen)
    return fn.reduce("min", fn.where(is_best, places, none), range(rank + 1, 2 * rank + 1))


def overlap_add(columns: Tensor, window: Window, space: Shape) -> Tensor:
    """Sums [N, C, *window, *positions] into [N, C, *space]."""
    rank = len(space)
    paired = [2 + axis + shift for axis in range(rank) for shift in (0, rank)]
    result = fn.transpose(columns, [*paired, 0, 1])
    for axis, size in enumerate(space):
        result = fn.move_axis(_overlap_add(result, window, axis, size), 0, -1)
    return result


def _overlap_add(x: Tensor, window: Window, axis: int, size: int) -> Tensor:
    """Sums the first two axes of x, which are taps and positions, into one of `size` cells."""
    taps, count, *rest = x.shape
    stride, steps = window.strides[axis], (-window.dilations[axis], 1)
    # [tap, cell]: how far the window has moved when that tap falls on that cell.
    moved = apply(Iota((taps, size), steps, window.pads[axis][0]))
    position = moved / stride
    is_reached = (moved >= 0) & fn.equal(position * stride, moved) & (position < count)
    sources = fn.where(is_reached, positions(taps, 1) * count + position, taps * count)
    with_zero = fn.pad(fn.reshape(x, (taps * count, *rest)), [(0, 1)] + [(0, 0)] * len(rest))
    return fn.reduce("sum", fn.gather(with_zero, sources), [0])


def dilated(image: Tensor, weights: Tensor, window: Window) -> Tensor:
    """Grey-scale dilation by [kH, kW, C]: a depthwise convolution with max for sum, + for *."""
    require_kind(image.dtype, FLOATS, "dilation")
    if image.shape[-1] != weights.shape[2]:
        raise InvalidArgumentError(
            f"the image has {image.shape[-1]} channels, but the weights expect {weights.shape[2]}"
        )
    require(weights.size, "the weights are empty")
    space = window.positions(image.shape[1:-1])
    padded = fn.pad(image, ((0, 0), *window.pads, (0, 0)), -math.inf)

    def raised(tap: Shape) -> Tensor:
        axes = zip(tap, window.dilations, window.strides, space, strict=True)
        seen = [slice(t * d, t * d + (count - 1) * s + 1, s) for t, d, s, count in axes]
        own = fn.sliced(weights, [slice(t, t + 1) for t in tap])
        return fn.sliced(padded, [slice(None), *seen]) + own

    taps = unrolled(range(math.prod(window.sizes)), "cells of a window")
    return reduce(fn.maximum, (raised(divmod(tap, window.sizes[1])) for tap in taps))
