"""Resize and Upsample. Each axis in turn is gathered and weighted by tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from flatgraph.compose import resampling
from flatgraph.compose.resampling import Axis, Rounding, Taps
from flatgraph.formats.onnx.rules.registry import leave_out, op
from flatgraph.ir.types import FLOAT32, FLOAT64, NUMBERS, Array, DType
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

leave_out("Image codecs are not run on untrusted bytes: decode in the client", "ImageDecoder")


class _Change(NamedTuple):
    """What becomes of one axis. `start` and `end` are fractions of it."""

    axis: int
    old: int
    new: int
    scale: float
    start: float = 0
    end: float = 1

    def positions(self, transform: Transform, dtype: DType) -> Array:
        """Where each new pixel lies among the old ones."""
        _, old, new, scale, start, end = self
        fn.reserve((new,), FLOAT64)
        fn.spend(PER_SCATTERED_CELL * new)
        pixels: Array = np.arange(new).astype(dtype)
        if transform == "tf_crop_and_resize":
            if new == 1:
                return np.array([(start + end) / 2 * (old - 1)], dtype)
            return start * (old - 1) + pixels * (end - start) * (old - 1) / (new - 1)
        if new == 1 and transform in ("align_corners", "pytorch_half_pixel"):
            return pixels
        if transform == "align_corners":
            return np.asarray(pixels * (old - 1) / (new - 1))
        if transform == "asymmetric":
            return pixels / scale
        if transform == "half_pixel_symmetric":
            return np.asarray((np.arange(new) - (new - 1) / 2) / scale + (old - 1) / 2, dtype)
        centres = (pixels + 0.5) / scale
        return centres if transform == "tf_half_pixel_for_nn" else centres - 0.5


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
        stretch = max(1 / change.scale, 1) if self.antialias else 1
        return resampling.around(axis, positions, kernel, stretch, self.exclude_outside)


def _resize(x: Tensor, changes: Sequence[_Change], method: _Method) -> Tensor:
    sizes = {change.axis: change.new for change in changes}
    shape = [sizes.get(axis, size) for axis, size in enumerate(x.shape)]
    fn.reserve(shape, x.dtype)
    if 0 in shape:
        return constant(np.empty(shape, x.dtype))
    require(x.size, f"{x.type} has no pixels to resize")
    changes = [c for c in changes if (c.new, c.scale, c.start, c.end) != (c.old, 1, 0, 1)]
    is_blended = method.mode != "nearest" and bool(changes)
    result = x
    if is_blended:
        require_kind(x.dtype, NUMBERS, f"{method.mode} resizing")
        result = x.astype(FLOAT32 if x.dtype == FLOAT32 or x.dtype.itemsize < 4 else FLOAT64)
    bare = []
    # Later axes move shorter runs of cells, so they are done while the tensor is smallest.
    for change in sorted(changes, key=lambda c: (1, -c.axis) if c.new > c.old else (0, c.axis)):
        # Which pixel is nearest depends on rounding, and other engines work in float32.
        positions = change.positions(method.transform, FLOAT64 if is_blended else FLOAT32)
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


def _by_scales(x: Tensor, axes: Sequence[int], scales: Sequence[float]) -> list[_Change]:
    require(len(scales) == len(axes), f"{len(scales)} scales do not match {len(axes)} axes")
    changes = []
    for axis, scale in zip(axes, scales, strict=True):
        old = x.shape[axis]
        # In float32, where 10 times 0.7 is not short of 7.
        new = old if scale == 1 else float(np.float32(old) * np.float32(scale))
        require(scale > 0 and math.isfinite(new), f"cannot resize by a scale of {scale}")
        changes.append(_Change(axis, old, int(new), scale))
    return changes


def _by_sizes(
    x: Tensor, axes: Sequence[int], sizes: Sequence[int], policy: Policy
) -> list[_Change]:
    require(len(sizes) == len(axes), f"{len(sizes)} sizes do not match {len(axes)} axes")
    require(min(sizes) >= 0, f"cannot resize to {list(sizes)}")
    changes = [
        _Change(axis, x.shape[axis], new, new / max(x.shape[axis], 1))
        for axis, new in zip(axes, sizes, strict=True)
    ]
    if policy == "stretch":
        return changes
    scale = (min if policy == "not_larger" else max)(change.scale for change in changes)
    return [change._replace(new=int(scale * change.old + 0.5), scale=scale) for change in changes]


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
        bounds, count = [] if roi is None else _numbers(roi), len(chosen)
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
