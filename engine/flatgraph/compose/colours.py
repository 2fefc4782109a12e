"""The parts of colour conversions and adjustments."""

import math
from collections.abc import Callable, Sequence

from flatgraph.compose.arithmetic import at_least_single
from flatgraph.compose.shapes import only_element
from flatgraph.ir.types import FLOATS
from flatgraph.ops.primitive import normal_axis, require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor

Channels = Sequence[Tensor]


def widened_image(image: Tensor) -> Tensor:
    require_kind(image.dtype, FLOATS, "a change of colour")
    return at_least_single(image)


def by_channel(image: Tensor, axis: int, convert: Callable[[Channels], Channels]) -> Tensor:
    axis = normal_axis(axis, image.rank)
    require(image.shape[axis] == 3, f"axis {axis} of {image.type} does not have 3 channels")
    wide = widened_image(image)
    channels = [fn.slice_axis(wide, axis, index, index + 1) for index in range(3)]
    return fn.concat(convert(channels), axis).astype(image.dtype)


def hue_chroma_value(rgb: Channels) -> Channels:
    red, green, blue = rgb
    value = fn.maximum(red, fn.maximum(green, blue))
    chroma = value - fn.minimum(red, fn.minimum(green, blue))
    near_red = (green - blue) / chroma + (green < blue).astype(red.dtype) * 6
    near_green, near_blue = (blue - red) / chroma + 2, (red - green) / chroma + 4
    sixths = fn.where(
        fn.equal(value, red), near_red, fn.where(fn.equal(value, green), near_green, near_blue)
    )
    hue = fn.where(fn.equal(chroma, 0), 0, sixths / 6)
    return hue, chroma, value


def one_amount(amount: Tensor) -> Tensor:
    return only_element(amount, "the amount")


def contrast(image: Tensor, factor: Tensor, first_axis: int) -> Tensor:
    """Scales each channel about its mean, which is over the axes from `first_axis` on."""
    require(image.rank >= 3, f"an image has rank 3 or more, not {image.type}")
    wide = widened_image(image)
    total = fn.reduce("sum", wide, range(first_axis, image.rank - 1), keep_dims=True)
    mean = total / math.prod(image.shape[first_axis:-1])
    return ((wide - mean) * one_amount(factor).astype(wide.dtype) + mean).astype(image.dtype)
