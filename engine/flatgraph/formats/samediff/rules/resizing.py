"""Ops that resize images, which are [batch, height, width, channels] or lack the batch."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from flatgraph.formats.samediff.rules import resampling
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.formats.samediff.rules.resampling import Axis, Coordinates, Taps
from flatgraph.ir.types import FLOAT32, NUMBERS, Array, DType, is_half
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor

Method: TypeAlias = Callable[[Axis], Taps]

_HEIGHT, _WIDTH = -3, -2
_ROUNDINGS: Sequence[Callable[[Array], Array]] = (
    np.floor,
    resampling.half_down,
    resampling.half_up,
    np.ceil,
)
_METHODS = (
    "bilinear",
    "nearest",
    "bicubic",
    "area",
    "gaussian",
    "lanczos3",
    "lanczos5",
    "mitchell",
)
_KERNELS = {
    "bilinear": resampling.TRIANGLE,
    "gaussian": resampling.GAUSSIAN,
    "lanczos3": resampling.lanczos(3),
    "lanczos5": resampling.lanczos(5),
    "mitchell": resampling.MITCHELL,
}


def _new_size(image: Tensor, size: Sequence[int], keep_ratio: bool = False) -> tuple[int, int]:
    require(image.rank in (3, 4), f"an image has rank 3 or 4, not {image.type}")
    require_kind(image.dtype, NUMBERS, "resizing")
    require(len(size) == 2, f"a size is a height and a width, not {len(size)} numbers")
    height, width = size
    old_height, old_width = image.shape[_HEIGHT], image.shape[_WIDTH]
    require(old_height and old_width, f"{image.type} has no pixels to resize")
    if keep_ratio:
        width = math.ceil(height / (old_height / old_width))
    require(height > 0 and width > 0, f"cannot resize to {height} by {width}")
    return height, width


def _given_size(a: Arguments, image: Tensor, size: Tensor | None) -> tuple[int, int]:
    return _new_size(image, a.integer_span(0, 2) if size is None else few_integers(size))


def _resize(
    image: Tensor, size: tuple[int, int], method: Method, dtype: DType, align_corners: bool = False
) -> Tensor:
    fn.reserve((*image.shape[:_HEIGHT], *size, image.shape[-1]), dtype)
    passes = list(zip((_HEIGHT, _WIDTH), size, strict=True))
    # Gathering along the width moves single pixels, so it is done where there are fewer rows.
    if size[0] > image.shape[_HEIGHT]:
        passes.reverse()
    result = image.astype(FLOAT32 if is_half(dtype) else dtype)
    for axis, new in passes:
        taps = method(Axis(image.shape[axis], new, align_corners))
        result = resampling.resample(result, axis, taps)
    return result.astype(dtype)


def _resize_nearest(
    image: Tensor, size: tuple[int, int], method: Method, align_corners: bool = False
) -> Tensor:
    if size == image.shape[_HEIGHT:-1]:
        return image
    return _resize(image, size, method, image.dtype, align_corners)


def _corner_flags(a: Arguments) -> tuple[bool, bool]:
    align_corners, half_pixel = a.flag(0), a.flag(1)
    require(not (align_corners and half_pixel), "half-pixel centres cannot have aligned corners")
    return align_corners, half_pixel


def _bilinear(half_pixel: bool) -> Method:
    coordinates = Coordinates.HALF_PIXEL if half_pixel else Coordinates.ASYMMETRIC
    return partial(resampling.linear, coordinates=coordinates)


def _nearest(align_corners: bool, half_pixel: bool) -> Method:
    coordinates = Coordinates.HALF_PIXEL_UNSHIFTED if half_pixel else Coordinates.ASYMMETRIC
    rounding = resampling.half_up if align_corners else np.floor
    return partial(resampling.nearest, coordinates=coordinates, rounding=rounding)


def _bicubic(half_pixel: bool) -> Method:
    if half_pixel:
        return lambda axis: resampling.cubic(axis, Coordinates.HALF_PIXEL, -0.5, True)
    return lambda axis: resampling.cubic(axis, Coordinates.ASYMMETRIC, -0.75, False)


@custom("resize_bilinear")
def resize_bilinear(a: Arguments, image: Tensor, size: Tensor | None = None) -> Tensor:
    align_corners, half_pixel = _corner_flags(a)
    dtype = image.dtype if image.kind == "float" else FLOAT32
    return _resize(image, _given_size(a, image, size), _bilinear(half_pixel), dtype, align_corners)


@custom("resize_nearest_neighbor")
def resize_nearest_neighbor(a: Arguments, image: Tensor, size: Tensor | None = None) -> Tensor:
    align_corners, half_pixel = _corner_flags(a)
    method = _nearest(align_corners, half_pixel)
    return _resize_nearest(image, _given_size(a, image, size), method, align_corners)


@custom("resize_bicubic")
def resize_bicubic(a: Arguments, image: Tensor, size: Tensor) -> Tensor:
    align_corners, half_pixel = _corner_flags(a)
    return _resize(image, _given_size(a, image, size), _bicubic(half_pixel), FLOAT32, align_corners)


@custom("resize_area")
def resize_area(a: Arguments, image: Tensor, size: Tensor | None = None) -> Tensor:
    return _resize(image, _given_size(a, image, size), resampling.area, FLOAT32, a.flag(0))


@custom("resize_images")
def resize_images(
    a: Arguments, image: Tensor, size: Tensor | None = None, method: Tensor | None = None
) -> Tensor:
    align_corners = a.flag(0)
    methods = (_bilinear(False), _nearest(align_corners, False), _bicubic(False), resampling.area)
    number = a.integer(2 if size is None else 0, 0) if method is None else method.integer()
    require(0 <= number < len(methods), f"{number} is not a valid resize method")
    asked = a.integer_span(0, 2) if size is None else few_integers(size)
    new_size = _new_size(image, asked, keep_ratio=a.flag(1))
    return _resize(image, new_size, methods[number], FLOAT32, align_corners)


@custom("image_resize")
def image_resize(a: Arguments, image: Tensor, size: Tensor) -> Tensor:
    name = a.choice(0, _METHODS, "resize method", 0)
    usual = Coordinates.HALF_PIXEL_UNSHIFTED if name == "nearest" else Coordinates.HALF_PIXEL
    coordinates = a.choice(1, list(Coordinates), "coordinate mode", usual.value)
    new_size = _new_size(image, few_integers(size), keep_ratio=a.flag(0))
    antialias, exclude_outside, slope = a.flag(1), a.flag(2, True), a.float(0, -0.5)

    method: Method
    if name == "nearest":
        rounding = a.choice(2, _ROUNDINGS, "rounding mode", 0)
        method = partial(resampling.nearest, coordinates=coordinates, rounding=rounding)
        return _resize_nearest(image, new_size, method)
    if name == "bicubic" and not antialias:
        method = partial(
            resampling.cubic, coordinates=coordinates, slope=slope, exclude_outside=exclude_outside
        )
        return _resize(image, new_size, method, FLOAT32)
    require(
        coordinates is Coordinates.HALF_PIXEL and exclude_outside,
        f"this {name} resize needs half-pixel coordinates, and outside pixels excluded",
    )
    if name == "area":
        return _resize(image, new_size, resampling.area, FLOAT32)
    kernel = resampling.keys_cubic(slope) if name == "bicubic" else _KERNELS[name]
    method = partial(resampling.filtered, kernel=kernel, antialias=antialias)
    return _resize(image, new_size, method, FLOAT32)
