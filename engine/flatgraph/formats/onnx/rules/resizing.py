"""Resize and Upsample. Each axis in turn is gathered and weighted by tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from flatgraph.compose import resampling
from flatgraph.compose.resampling import Axis, Rounding, Taps
from flatgraph.formats.onnx.rules.registry import leave_out, op
from flatgraph.ir.types import FLOAT32, FLOAT64, NUMBERS, Array
from flatgraph.ops.primitive import normal_axis, require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_SCATTERED_CELL, few_integers, require_few
from flatgraph.trace.tensor import Tensor, constant, elementwise

Mode: TypeAlias = Literal["nearest", "linear", "cubic"]
NearestMode: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy: TypeAlias = Literal["stretch", "not_larger", "not_smaller"]
Transform: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]

_ROUNDINGS: dict[NearestMode, Rounding] = {
    "round_prefer_floor": resampling.half_down,
    "round_prefer_ceil": resampling.half_up,
    "floor": np.floor,
    "ceil": np.ceil,
}

_HALF = Fraction(1, 2)
_MOST_DIGITS = 19  # in a denominator; enough for a float64

leave_out("Image codecs are not run on untrusted bytes: decode in the client", "ImageDecoder")


class _Change(NamedTuple):
    """What becomes of one axis. `start` and `end` are fractions of it."""

    axis: int
    old: int
    new: int
    scale: Fraction
    start: Fraction = Fraction(0)
    end: Fraction = Fraction(1)

    def positions(self, transform: Transform) -> Array:
        """Where each new pixel lies among the old ones."""
        fn.reserve((self.new,), FLOAT64)
        fn.spend(PER_SCATTERED_CELL * self.new)
        first, step = self._first_and_step(transform)
        # Whole numbers and one division, so that what lies on a pixel, or midway, stays there.
        unit = math.lcm(first.denominator, step.denominator)
        return (float(first * unit) + np.arange(self.new) * float(step * unit)) / float(unit)

    def _first_and_step(self, transform: Transform) -> tuple[Fraction, Fraction]:
        _, old, new, scale, start, end = self
        step = 1 / scale
        if new == 1 and transform == "tf_crop_and_resize":
            return (start + end) / 2 * (old - 1), step
        if new == 1 and transform in ("align_corners", "pytorch_half_pixel"):
            return Fraction(0), step
        if transform in ("align_corners", "tf_crop_and_resize"):
            return start * (old - 1), (end - start) * (old - 1) / (new - 1)
        if transform == "asymmetric":
            return Fraction(0), step
        if transform == "half_pixel_symmetric":
            return (old - 1 - (new - 1) * step) / 2, step
        return step / 2 if transform == "tf_half_pixel_for_nn" else (step - 1) / 2, step


@dataclass(frozen=True)
class _Method:
    mode: Mode
    transform: Transform = "asymmetric"
    # Without one, as before opset 11: down where an axis grows, and up where it shrinks.
    rounding: Rounding | None = None
    slope: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False
    fill: float = 0

    def taps(self, change: _Change, positions: Array) -> Taps:
        axis = Axis(change.old, change.new)
        if self.mode == "nearest":
            rounding = self.rounding or (np.ceil if change.scale < 1 else np.floor)
            return Taps(axis.inside(rounding(positions))[:, None])
        kernel = resampling.TRIANGLE if self.mode == "linear" else resampling.keys_cubic(self.slope)
        stretch = max(1 / float(change.scale), 1) if self.antialias else 1
        return resampling.around(axis, positions, kernel, stretch, self.exclude_outside)


def _resize(x: Tensor, changes: Sequence[_Change], method: _Method) -> Tensor:
    sizes = {change.axis: change.new for change in changes}
    shape = [sizes.get(axis, size) for axis, size in enumerate(x.shape)]
    fn.reserve(shape, x.dtype)
    if 0 in shape:
        return constant(np.empty(shape, x.dtype))
    require(x.size, f"{x.type} has no pixels to resize")
    changes = [c for c in changes if c != _Change(c.axis, c.old, c.old, Fraction(1))]
    is_blended = method.mode != "nearest" and bool(changes)
    result = x
    if is_blended:
        require_kind(x.dtype, NUMBERS, f"{method.mode} resizing")
        result = x.astype(FLOAT32 if x.dtype == FLOAT32 or x.dtype.itemsize < 4 else FLOAT64)
    bare = []
    # Later axes move shorter runs of cells, so they are done while the tensor is smallest.
    for change in sorted(changes, key=lambda c: (1, -c.axis) if c.new > c.old else (0, c.axis)):
        positions = change.positions(method.transform)
        if method.transform == "tf_crop_and_resize":
            inside = (positions >= 0) & (positions <= change.old - 1)
            positions = np.where(inside, positions, 0)
            if not inside.all():
                bare.append(~inside.reshape(-1, *[1] * (x.rank - 1 - change.axis)))
        result = resampling.resample(result, change.axis - x.rank, method.taps(change, positions))
    for mask in bare:
        result = fn.where(constant(mask), method.fill, result)
    if is_blended and x.kind != "float":
        result = elementwise("rint", result)
    return result.astype(x.dtype)


def _numbers(x: Tensor) -> list[float]:
    require_few(x, "scales or bounds")
    return [float(number) for number in x.astype(FLOAT64).value().flat]


def _meant(number: float) -> Fraction:
    """A simple fraction that rounds to it, such as 3/10 for the float32 that is nearest to 0.3."""
    require(math.isfinite(number), f"cannot resize with a bound of {number}")
    for digits in range(1, _MOST_DIGITS):
        simple = Fraction(number).limit_denominator(10**digits)
        if number in (float(simple), float(np.float32(float(simple)))):
            break
    return simple


def _by_scales(x: Tensor, axes: Sequence[int], scales: Sequence[float]) -> list[_Change]:
    require(len(scales) == len(axes), f"{len(scales)} scales do not match {len(axes)} axes")
    changes = []
    for axis, scale in zip(axes, scales, strict=True):
        old = x.shape[axis]
        # In float32, where 10 times 0.7 is not short of 7.
        new = old if scale == 1 else float(np.float32(old) * np.float32(scale))
        require(scale > 0 and math.isfinite(new), f"cannot resize by a scale of {scale}")
        changes.append(_Change(axis, old, int(new), _meant(scale)))
    return changes


def _by_sizes(
    x: Tensor, axes: Sequence[int], sizes: Sequence[int], policy: Policy
) -> list[_Change]:
    require(len(sizes) == len(axes), f"{len(sizes)} sizes do not match {len(axes)} axes")
    require(min(sizes) >= 0, f"cannot resize to {list(sizes)}")
    changes = [
        _Change(axis, x.shape[axis], new, Fraction(new, max(x.shape[axis], 1)))
        for axis, new in zip(axes, sizes, strict=True)
    ]
    if policy == "stretch":
        return changes
    scale = (min if policy == "not_larger" else max)(change.scale for change in changes)
    return [change._replace(new=int(scale * change.old + _HALF), scale=scale) for change in changes]


@op("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    mode: Mode = "nearest",
    coordinate_transformation_mode: Transform = "half_pixel",
    nearest_mode: NearestMode = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    antialias: bool = False,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Policy = "stretch",
    axes: tuple[int, ...] = (),
) -> Tensor:
    chosen = [normal_axis(axis, x.rank) for axis in axes or range(x.rank)]
    require(len(set(chosen)) == len(chosen), "an axis is repeated")
    # In opset 11, an empty tensor stands for an input that is left out.
    scales, sizes = (
        None if given is None or not given.size else given for given in (scales, sizes)
    )
    if sizes is not None:
        require(scales is None, "it takes scales or sizes, not both")
        changes = _by_sizes(x, chosen, few_integers(sizes), keep_aspect_ratio_policy)
    else:
        require(scales is not None, "it needs scales or sizes")
        changes = _by_scales(x, chosen, [] if scales is None else _numbers(scales))
    if coordinate_transformation_mode == "tf_crop_and_resize":
        bounds, count = [] if roi is None else [*map(_meant, _numbers(roi))], len(chosen)
        require(len(bounds) == 2 * count, f"{count} axes cannot have a roi of {len(bounds)} bounds")
        changes = [
            c._replace(start=bounds[i], end=bounds[count + i]) for i, c in enumerate(changes)
        ]
    method = _Method(
        mode,
        coordinate_transformation_mode,
        _ROUNDINGS[nearest_mode],
        cubic_coeff_a,
        antialias,
        exclude_outside,
        extrapolation_value,
    )
    return _resize(x, changes, method)


@op("Upsample", since=7)
def upsample_by_attribute(
    x: Tensor, *, scales: tuple[float, ...], mode: Literal["nearest", "linear"] = "nearest"
) -> Tensor:
    return _resize(x, _by_scales(x, range(x.rank), scales), _Method(mode))


@op("Upsample", since=9)
@op("Resize", since=10)
def upsample(
    x: Tensor, scales: Tensor, *, mode: Literal["nearest", "linear"] = "nearest"
) -> Tensor:
    return upsample_by_attribute(x, scales=tuple(_numbers(scales)), mode=mode)
