"""Transposed convolutions.

The outputs whose positions are equal modulo the stride are an ordinary convolution of the input. So
each such phase is computed as extra channels, and these are then interleaved.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from flatgraph.ir.types import INT64, Shape
from flatgraph.ops.primitive import require
from flatgraph.ops.windows import Window
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant

_MANY_CHANNELS, _FEW_PHASES = 32, 8


def transposed_conv(image: Tensor, weights: Tensor, window: Window, groups: int = 1) -> Tensor:
    """[N, *, in] by [*window, out / groups, in] gives [N, *, out], to be `framed`.

    The result starts where the first window does: the window's pads are not used.
    """
    rank, (columns, channels) = len(window.sizes), weights.shape[-2:]
    require(
        image.shape[-1] == channels,
        f"the image has {image.shape[-1]} channels, but the weights expect {channels}",
    )
    require(groups > 0 and channels % groups == 0, f"{channels} channels are not {groups} groups")
    if groups == 1 and _is_wasteful(window, channels):
        result = _phase_by_phase(image, weights, window)
    else:
        result = _all_phases(image, weights, window, groups)

    batch, *coarse, _ = result.shape
    result = fn.reshape(result, (batch, *coarse, groups, *window.strides, columns))
    paired = [axis + shift for axis in range(1, rank + 1) for shift in (0, rank + 1)]
    whole = [count * stride for count, stride in zip(coarse, window.strides, strict=True)]
    result = fn.transpose(result, [0, *paired, rank + 1, -1])
    return fn.reshape(result, (batch, *whole, groups * columns))


def framed(image: Tensor, starts: Sequence[int], space: Shape) -> Tensor:
    """The part of an image from `starts` that has this size, with zeros beyond its end."""
    require(min(space) >= 0, f"the padding leaves an image of {list(space)}")
    kept = [slice(start, start + size) for start, size in zip(starts, space, strict=True)]
    image = fn.sliced(image, [slice(None), *kept])
    lacking = [(0, size - reached) for size, reached in zip(space, image.shape[1:-1], strict=True)]
    return fn.pad(image, [(0, 0), *lacking, (0, 0)])


def _is_wasteful(window: Window, channels: int) -> bool:
    """Whether the zeros that even out the phases' windows cost more than joining the phases."""
    pairs = list(zip(window.sizes, window.strides, strict=True))
    return (
        channels >= _MANY_CHANNELS
        and math.prod(window.strides) <= _FEW_PHASES
        and max(window.dilations) == 1
        and all(size >= stride for size, stride in pairs)
        and any(size % stride for size, stride in pairs)
    )


def _phase_by_phase(image: Tensor, weights: Tensor, window: Window) -> Tensor:
    ones, results = (1,) * len(window.sizes), []
    pairs = list(zip(window.sizes, window.strides, strict=True))
    for phase in itertools.product(*map(range, window.strides)):
        taps = [range(first, *pair) for first, pair in zip(phase, pairs, strict=True)]
        own = fn.sliced(weights, [slice(axis[-1], None, -axis.step) for axis in taps])
        pads = tuple((len(axis) - 1, (axis.stop - 1) // axis.step) for axis in taps)
        flipped = Window(own.shape[:-2], ones, ones, pads)
        results.append(fn.conv(image, fn.move_axis(own, -1, -2), flipped))
    return fn.concat(results, -1)


def _all_phases(image: Tensor, weights: Tensor, window: Window, groups: int) -> Tensor:
    rank, (columns, channels) = len(window.sizes), weights.shape[-2:]
    weights, gaps = fn.reshape(weights, (*weights.shape[:-1], groups, channels // groups)), []
    for axis in range(rank):
        weights, gap = _by_phase(weights, 2 * axis, window.strides[axis], window.dilations[axis])
        gaps.append(gap)
    taps, phases = range(0, 2 * rank, 2), range(1, 2 * rank, 2)
    weights = fn.transpose(weights, [*taps, -1, -2, *phases, -3])
    sizes, width = weights.shape[:rank], groups * math.prod(window.strides) * columns
    weights = fn.reshape(weights, (*weights.shape[: rank + 1], width))
    pads = tuple(((size - 1) * gap,) * 2 for size, gap in zip(sizes, gaps, strict=True))
    return fn.conv(image, weights, Window(sizes, (1,) * rank, tuple(gaps), pads), groups)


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
