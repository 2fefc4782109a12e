"""Transposed convolutions.

The outputs whose positions are equal modulo the stride, a phase, are an ordinary convolution of the
input. Neighbouring phases whose windows are alike are computed together, as extra channels, and all
are then interleaved. No window is filled out with zeros, since zero times a NaN is NaN.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from flatgraph.compose.shapes import reshape_axes
from flatgraph.ir.types import Shape
from flatgraph.ops.primitive import is_shape, require
from flatgraph.ops.windows import Window
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import stoppable, unrolled
from flatgraph.trace.tensor import Tensor


class _Phases(NamedTuple):
    """Some neighbouring phases of one axis, and the convolution that gives them."""

    first: int
    width: int  # how many they are
    first_tap: int
    taps: int  # for each phase
    period: int  # between those taps, in the weights
    dilation: int
    pads: tuple[int, int]


def transposed_conv(image: Tensor, weights: Tensor, window: Window, groups: int = 1) -> Tensor:
    """[N, *, in] by [*window, out / groups, in] gives [N, *, out], to be `framed`.

    The result starts where the first window does: the window's pads are not used.
    """
    rank, channels = len(window.sizes), weights.shape[-1]
    require(
        image.shape[-1] == channels,
        f"the image has {image.shape[-1]} channels, but the weights expect {channels}",
    )
    require(groups > 0 and channels % groups == 0, f"{channels} channels are not {groups} groups")
    axes = list(map(_phases, window.sizes, window.strides, window.dilations))
    unrolled(range(math.prod(map(len, axes))), "phases")  # refuses too many

    def interleaved(*chosen: _Phases) -> Tensor:
        """With these phases of the first axes, and all those of the others."""
        axis = len(chosen)
        if axis == rank:
            return _convolved(image, weights, chosen, groups)
        parts, place = [], 2 * axis + 2
        ends = [*(phases.first for phases in axes[axis][1:]), window.strides[axis]]
        for phases, end in zip(stoppable(axes[axis]), ends, strict=True):
            part, bare = interleaved(*chosen, phases), end - phases.first - phases.width
            parts.append(fn.pad(part, [(0, bare * (i == place)) for i in range(part.rank)]))
        return fn.concat(parts, place)

    result = interleaved()
    batch, *paired, _, columns = result.shape
    whole = [count * stride for count, stride in zip(paired[::2], window.strides, strict=True)]
    return fn.reshape(result, (batch, *whole, groups * columns))


def framed(image: Tensor, starts: Sequence[int], space: Shape) -> Tensor:
    """The part of an image from `starts` that has this size, with zeros beyond its end."""
    require(is_shape(space), f"the padding leaves an image of {list(space)}")
    kept = [slice(start, start + size) for start, size in zip(starts, space, strict=True)]
    image = fn.sliced(image, [slice(None), *kept])
    lacking = [(0, size - reached) for size, reached in zip(space, image.shape[1:-1], strict=True)]
    return fn.pad(image, [(0, 0), *lacking, (0, 0)])


def _phases(size: int, stride: int, dilation: int) -> list[_Phases]:
    """In order, and without those that no tap falls on."""
    common = math.gcd(stride, dilation)
    period, gap = min(stride // common, size), dilation // common
    reach = (size - 1) * dilation // stride
    # Without dilation there are two kinds at most: the first phases may have one tap more.
    starts = sorted({0, size % period}) if dilation == 1 else unrolled(range(period), "phases")
    found = []
    for start, stop in itertools.pairwise([*starts, period]):
        shift, first = divmod(start * dilation, stride)
        taps = len(range(start, size, period))
        pads = (taps - 1) * gap + shift, reach - shift
        found.append(_Phases(first, stop - start, start, taps, period, gap, pads))
    return sorted(found)


def _convolved(image: Tensor, weights: Tensor, axes: Sequence[_Phases], groups: int) -> Tensor:
    """Gives [N, positions, phases, positions, phases, ..., groups, out / groups]."""
    rank, (columns, channels) = len(axes), weights.shape[-2:]
    sizes, widths = tuple(a.taps for a in axes), tuple(a.width for a in axes)
    weights = fn.reshape(weights, (*weights.shape[:-1], groups, channels // groups))
    for axis, phases in enumerate(axes):
        weights = _by_phase(weights, 2 * axis, phases)
    weights = fn.transpose(weights, [*range(0, 2 * rank, 2), -1, -2, *range(1, 2 * rank, 2), -3])
    weights = reshape_axes(weights, rank + 1, weights.rank, [groups * math.prod(widths) * columns])
    dilations, pads = tuple(a.dilation for a in axes), tuple(a.pads for a in axes)
    result = fn.conv(image, weights, Window(sizes, (1,) * rank, dilations, pads), groups)
    result = fn.reshape(result, (*result.shape[:-1], groups, *widths, columns))
    paired = [axis + shift for axis in range(1, rank + 1) for shift in (0, rank + 1)]
    return fn.transpose(result, [0, *paired, rank + 1, -1])


def _by_phase(weights: Tensor, axis: int, phases: _Phases) -> Tensor:
    """The axis split into reversed taps and these phases."""
    if lacking := -weights.shape[axis] % phases.period:  # any filler will do: it is cut off again
        weights = fn.concat([weights, fn.slice_axis(weights, axis, 0, lacking)], axis)
    rows = weights.shape[axis] // phases.period
    weights = reshape_axes(weights, axis, axis + 1, [rows, phases.period])
    own = slice(phases.first_tap, phases.first_tap + phases.width)
    return fn.sliced(weights, [*[slice(None)] * axis, slice(phases.taps - 1, None, -1), own])
