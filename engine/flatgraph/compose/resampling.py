"""Which source pixels make each pixel of a resized axis, and with what weights.

Positions are in float32, as in TensorFlow and ND4J: rounding decides which pixel is nearest.
"""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple, TypeAlias

import numpy as np

from flatgraph.ir.types import FLOAT32, FLOAT64, INT64, Array
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant

# Their bicubic weights come from a table with this many steps between two pixels.
_CUBIC_STEPS = 1024
# Up to here, a term for each tap fuses into one pass. Beyond, the taps become an axis to sum.
_MOST_UNROLLED_TAPS = 8
_LEAST_WEIGHT = 1e-11  # a smaller one is a zero that has been rounded, as sin(pi) is
_PER_TAP = 100  # nanoseconds, to find its source and its weight

Rounding: TypeAlias = Callable[[Array], Array]


class Coordinates(Enum):
    ASYMMETRIC = 0
    HALF_PIXEL = 1
    HALF_PIXEL_UNSHIFTED = 2


class Taps(NamedTuple):
    """Both are [new size, taps]. With no weights there is one tap, which is copied."""

    sources: Array
    weights: Array | None = None


class Kernel(NamedTuple):
    radius: float
    weight: Callable[[Array], Array]  # of a distance


class Axis(NamedTuple):
    old: int
    new: int
    align_corners: bool = False

    @property
    def step(self) -> np.float32:
        inset = self.align_corners and self.new > 1
        return np.float32(self.old - inset) / np.float32(self.new - inset)

    def positions(self, coordinates: Coordinates) -> Array:
        fn.reserve((self.new,), INT64)
        fn.spend(_PER_TAP * self.new)
        pixels = np.arange(self.new).astype(FLOAT32)
        if coordinates is Coordinates.ASYMMETRIC:
            return np.asarray(pixels * self.step)
        centres = (pixels + 0.5) * self.step
        return np.asarray(centres - 0.5 if coordinates is Coordinates.HALF_PIXEL else centres)

    def runs(self, first: Array, count: int) -> Array:
        """For each new pixel, `count` consecutive sources."""
        fn.reserve((self.new, count), INT64)
        fn.spend(_PER_TAP * self.new * count)
        return np.asarray(first.astype(INT64)[:, None] + np.arange(count))

    def inside(self, sources: Array) -> Array:
        return np.asarray(np.clip(sources.astype(INT64), 0, self.old - 1))


def half_down(x: Array) -> Array:
    return np.asarray(np.ceil(x.astype(FLOAT64) - 0.5))


def half_up(x: Array) -> Array:
    return np.asarray(np.floor(x.astype(FLOAT64) + 0.5))


def keys_cubic(slope: float) -> Kernel:
    def weight(x: Array) -> Array:
        near = 1 + x * x * ((slope + 2) * x - slope - 3)
        return np.asarray(np.where(x < 1, near, slope * (x - 1) * (x - 2) ** 2 * (x < 2)))

    return Kernel(2, weight)


def lanczos(radius: int) -> Kernel:
    return Kernel(radius, lambda x: np.sinc(x) * np.sinc(x / radius) * (x <= radius))


def _mitchell(x: Array) -> Array:
    near = np.polyval([21, -36, 0, 16], x)
    return np.asarray(np.where(x < 1, near, np.polyval([-7, 36, -60, 32], x) * (x < 2)) / 18)


TRIANGLE = Kernel(1, lambda x: np.maximum(1 - x, 0))
BOX = Kernel(1, lambda x: (x < 0.5) + 0.5 * (x == 0.5))
GAUSSIAN = Kernel(1.5, lambda x: np.exp(-2 * x * x) * (x < 1.5))
MITCHELL = Kernel(2, _mitchell)


def nearest(axis: Axis, coordinates: Coordinates, rounding: Rounding) -> Taps:
    return Taps(axis.inside(rounding(axis.positions(coordinates)))[:, None])


def linear(axis: Axis, coordinates: Coordinates) -> Taps:
    positions = axis.positions(coordinates).astype(FLOAT64)
    below, above = np.floor(positions), np.ceil(positions)
    fraction = positions - below
    return Taps(axis.inside(np.stack([below, above], 1)), np.stack([1 - fraction, fraction], 1))


def cubic(
    axis: Axis,
    coordinates: Coordinates,
    slope: float,
    exclude_outside: bool,
    rounding: Rounding = half_up,
) -> Taps:
    """Pixels beyond the edge repeat it, unless they are excluded. `rounding` picks the step."""
    positions = axis.positions(coordinates)
    below = np.floor(positions)
    fraction = rounding((positions - below) * _CUBIC_STEPS) / _CUBIC_STEPS
    sources = axis.runs(below - 1, 4)
    weights = keys_cubic(slope).weight(abs(fraction[:, None] - np.arange(-1, 3)))
    if exclude_outside:
        weights = _normalised(weights * (sources == axis.inside(sources)))
    return Taps(axis.inside(sources), weights)


def area(axis: Axis) -> Taps:
    """Each source counts by how much of it the new pixel covers."""
    starts = axis.positions(Coordinates.ASYMMETRIC)
    ends = np.arange(1, axis.new + 1).astype(FLOAT32) * axis.step
    first, last = np.floor(starts), np.ceil(ends) - 1
    sources = axis.runs(first, max(int((last - first).max()) + 1, 1))
    covered = np.minimum(sources + 1, ends[:, None]) - np.maximum(sources, starts[:, None])
    weights = np.maximum(covered, 0) / axis.step
    return Taps(axis.inside(np.minimum(sources, last[:, None])), weights)


def filtered(
    axis: Axis, kernel: Kernel, antialias: bool, scale: float | None = None, shift: float = 0
) -> Taps:
    """Antialiasing widens the kernel by as much as the axis shrinks.

    With a `scale` and a `shift` of its own, the image may leave new pixels bare. Those are 0.
    """
    fn.reserve((axis.new,), INT64)
    fn.spend(_PER_TAP * axis.new)
    step = 1 / (np.float32(axis.new) / np.float32(axis.old) if scale is None else np.float32(scale))
    stretch = max(step, np.float32(1)) if antialias else np.float32(1)
    centres = (np.arange(axis.new).astype(FLOAT32) + 0.5) * step - step * np.float32(shift)
    is_covered = (centres >= 0) & (centres <= axis.old)
    centres = np.where(is_covered, centres, 0)
    reach = min(kernel.radius * stretch, np.float32(axis.old + 1))
    first = axis.inside(np.ceil(centres - reach - 0.5))
    last = axis.inside(np.floor(centres + reach - 0.5))[:, None]
    sources = axis.runs(first, int((last[:, 0] - first).max()) + 1)
    distances = abs(sources.astype(FLOAT32) + 0.5 - centres[:, None]) * (1 / stretch)
    weights = kernel.weight(distances.astype(FLOAT64)) * (sources <= last) * is_covered[:, None]
    return Taps(np.minimum(sources, last), _normalised(weights))


def around(
    axis: Axis, positions: Array, kernel: Kernel, stretch: float, exclude_outside: bool
) -> Taps:
    """A kernel at each position. Pixels beyond the edge repeat it, unless they are excluded."""
    reach = kernel.radius * stretch
    sources = axis.runs(np.floor(positions - reach) + 1, math.ceil(2 * reach))
    weights = kernel.weight(abs(sources - positions[:, None]) / stretch)
    inside = axis.inside(sources)
    return Taps(inside, _normalised(weights * (sources == inside) if exclude_outside else weights))


def _normalised(weights: Array) -> Array:
    totals = weights.sum(1, keepdims=True)
    return np.asarray(weights / np.where(totals == 0, 1, totals))


def resample(x: Tensor, axis: int, taps: Taps) -> Tensor:
    """`axis` counts from the end."""
    sources, weights = taps
    if weights is None:
        return fn.gather(x, constant(sources[:, 0]), axis)
    weights = weights.reshape(weights.shape + (1,) * (-1 - axis))

    def terms(taps: int | slice) -> Tensor:
        cells, own = fn.gather(x, constant(sources[:, taps].copy()), axis), weights[:, taps]
        # A source that has no weight is left out, since zero times a NaN is NaN.
        if (is_idle := abs(own) < _LEAST_WEIGHT).any():
            cells = fn.where(constant(is_idle), 0, cells)
        return cells * constant(own.copy(), x.dtype)

    count = sources.shape[1]
    if count > _MOST_UNROLLED_TAPS:
        return fn.reduce("sum", terms(slice(None)), [axis])
    first, *rest = map(terms, range(count))
    return sum(rest, first)
