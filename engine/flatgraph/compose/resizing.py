"""Resizes images, which are [batch, height, width, channels] or lack the batch."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from flatgraph.compose import resampling
from flatgraph.compose.resampling import Axis, Coordinates, Taps
from flatgraph.ir.types import FLOAT32, NUMBERS, DType, is_half
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor

Method: TypeAlias = Callable[[Axis], Taps]

_HEIGHT, _WIDTH = -3, -2


def checked_size(image: Tensor, size: Sequence[int], keep_ratio: bool = False) -> tuple[int, int]:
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


def resize(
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


def resize_nearest(
    image: Tensor, size: tuple[int, int], method: Method, align_corners: bool = False
) -> Tensor:
    if size == image.shape[_HEIGHT:-1]:
        return image
    return resize(image, size, method, image.dtype, align_corners)


def bilinear(half_pixel: bool) -> Method:
    coordinates = Coordinates.HALF_PIXEL if half_pixel else Coordinates.ASYMMETRIC
    return partial(resampling.linear, coordinates=coordinates)


def nearest(align_corners: bool, half_pixel: bool) -> Method:
    coordinates = Coordinates.HALF_PIXEL_UNSHIFTED if half_pixel else Coordinates.ASYMMETRIC
    rounding = resampling.half_up if align_corners else resampling.down
    return partial(resampling.nearest, coordinates=coordinates, rounding=rounding)


def bicubic(half_pixel: bool, rounding: resampling.Rounding = resampling.half_up) -> Method:
    if half_pixel:
        return lambda axis: resampling.cubic(axis, Coordinates.HALF_PIXEL, -0.5, True, rounding)
    return lambda axis: resampling.cubic(axis, Coordinates.ASYMMETRIC, -0.75, False, rounding)


def check_corners(align_corners: bool, half_pixel: bool) -> None:
    require(not (align_corners and half_pixel), "half-pixel centres cannot have aligned corners")
