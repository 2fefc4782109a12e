"""Transposed convolutions.

The outputs whose positions are equal modulo the stride are an ordinary convolution of the input. So
one convolution gives every such phase as extra channels, and these are then interleaved.
"""

import math
from functools import partial

import numpy as np

from flatgraph.formats.samediff.rules.convolutions import (
    Layout,
    is_same,
    same_margins,
    stated_window,
    window_major,
    with_bias,
)
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import INT64, Shape
from flatgraph.ops.primitive import require
from flatgraph.ops.windows import Window
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor, constant


def _by_phase(weights: Tensor, axis: int, stride: int, dilation: int) -> tuple[Tensor, int]:
    """The axis split into reversed taps and phases, and the distance between those taps."""
    size = weights.shape[axis]
    fn.reserve((size,), INT64)
    shifts, phases = np.divmod(np.arange(size) * dilation, stride)
    gap = int(np.gcd.reduce(shifts)) or 1
    shape = (int(shifts[-1]) // gap + 1, stride)
    fn.reserve(shape, INT64)
    table = np.full(shape, size)
    table[shape[0] - 1 - shifts // gap, phases] = np.arange(size)
    with_zero = fn.pad(weights, [(0, int(index == axis)) for index in range(weights.rank)])
    return fn.gather(with_zero, constant(table), axis), gap


def _transposed_conv(
    image: Tensor, weights: Tensor, window: Window, space: Shape, same: bool
) -> Tensor:
    """[N, *, in] by [*window, out, in] gives [N, *space, out]."""
    rank, channels = len(space), weights.shape[-2]
    require(min(space) >= 0, f"the padding leaves an image of {list(space)}")
    weights, gaps = weights.astype(image.dtype), []
    for axis in range(rank):
        weights, gap = _by_phase(weights, 2 * axis, window.strides[axis], window.dilations[axis])
        gaps.append(gap)
    taps, phases = range(0, 2 * rank, 2), range(1, 2 * rank, 2)
    weights = fn.transpose(weights, [*taps, -1, *phases, -2])
    sizes = weights.shape[:rank]
    weights = fn.reshape(
        weights, (*weights.shape[: rank + 1], math.prod(window.strides) * channels)
    )
    pads = tuple(((size - 1) * gap,) * 2 for size, gap in zip(sizes, gaps, strict=True))
    result = fn.conv(image, weights, Window(sizes, (1,) * rank, tuple(gaps), pads))

    batch, *coarse, _ = result.shape
    result = fn.reshape(result, (batch, *coarse, *window.strides, channels))
    paired = [axis + shift for axis in range(1, rank + 1) for shift in (0, rank)]
    whole = [count * stride for count, stride in zip(coarse, window.strides, strict=True)]
    result = fn.reshape(fn.transpose(result, [0, *paired, -1]), (batch, *whole, channels))

    margins = same_margins(window, space) if same else [0] * rank
    pads = (window.with_same_padding(space) if same else window).pads
    kept = [slice(p, p + n - m) for (p, _), n, m in zip(pads, space, margins, strict=True)]
    result = fn.sliced(result, [slice(None), *kept])
    axes = zip(margins, space, result.shape[1:-1], strict=True)
    return fn.pad(result, [(0, 0), *((m, n - m - reached) for m, n, reached in axes), (0, 0)])


def _deconv(
    rank: int, a: Arguments, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> Tensor:
    layout = Layout(a.integer(4 * rank + 1, 0), rank)
    image = layout.inward(x)
    weights = window_major(a, 4 * rank + 2, weights, rank)
    window = stated_window(a, rank, weights.shape[:-2])
    axes = zip(image.shape[1:-1], window.strides, window.extents, window.pads, strict=True)
    if same := is_same(a, rank):
        space = tuple(size * stride for size, stride, _, _ in axes)
    else:
        space = tuple((n - 1) * stride + extent - sum(pads) for n, stride, extent, pads in axes)
    result = _transposed_conv(image, weights, window, space, same)
    return layout.outward(with_bias(result, bias))


custom("deconv2d")(partial(_deconv, 2))
custom("deconv3d")(partial(_deconv, 3))


@custom("deconv2d_tf")
def deconv_to_shape(a: Arguments, shape: Tensor, weights: Tensor, x: Tensor) -> Tensor:
    """The gradient of conv2d with respect to an input of the given shape."""
    channels_last, sizes = a.integer(9, 0), few_integers(shape)
    require(len(sizes) == 4, f"{list(sizes)} is not the shape of an image")
    layout = Layout(channels_last, 2)
    image = layout.inward(x)
    weights = window_major(a, 10, weights, 2)
    space = sizes[1:3] if channels_last else sizes[2:]
    window = stated_window(a, 2, weights.shape[:-2])
    same = is_same(a, 2)
    positions = (window.with_same_padding(space) if same else window).positions(space)
    mismatch = f"{x.type} is not what the convolution of {list(sizes)} gives"
    require(positions == image.shape[1:-1], mismatch)
    result = layout.outward(_transposed_conv(image, weights, window, space, same))
    require(result.shape == sizes, mismatch)
    return result
