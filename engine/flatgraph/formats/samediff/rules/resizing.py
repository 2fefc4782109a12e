"""Ops that resize images, which are [batch, height, width, channels] or lack the batch."""

from collections.abc import Sequence
from functools import partial

from flatgraph.compose import resampling, resizing
from flatgraph.compose.resampling import Coordinates
from flatgraph.compose.resizing import Method
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import FLOAT32
from flatgraph.ops.primitive import require
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor

_ROUNDINGS: Sequence[resampling.Rounding] = (
    resampling.down,
    resampling.half_down,
    resampling.half_up,
    resampling.up,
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


def _given_size(a: Arguments, image: Tensor, size: Tensor | None) -> tuple[int, int]:
    return resizing.checked_size(
        image, a.integer_span(0, 2) if size is None else few_integers(size)
    )


def _corner_flags(a: Arguments) -> tuple[bool, bool]:
    align_corners, half_pixel = a.flag(0), a.flag(1)
    resizing.check_corners(align_corners, half_pixel)
    return align_corners, half_pixel


@custom("resize_bilinear")
def resize_bilinear(a: Arguments, image: Tensor, size: Tensor | None = None) -> Tensor:
    align_corners, half_pixel = _corner_flags(a)
    dtype = image.dtype if image.kind == "float" else FLOAT32
    return resizing.resize(
        image, _given_size(a, image, size), resizing.bilinear(half_pixel), dtype, align_corners
    )


@custom("resize_nearest_neighbor")
def resize_nearest_neighbor(a: Arguments, image: Tensor, size: Tensor | None = None) -> Tensor:
    align_corners, half_pixel = _corner_flags(a)
    method = resizing.nearest(align_corners, half_pixel)
    return resizing.resize_nearest(image, _given_size(a, image, size), method, align_corners)


@custom("resize_bicubic")
def resize_bicubic(a: Arguments, image: Tensor, size: Tensor) -> Tensor:
    align_corners, half_pixel = _corner_flags(a)
    return resizing.resize(
        image, _given_size(a, image, size), resizing.bicubic(half_pixel), FLOAT32, align_corners
    )


@custom("resize_area")
def resize_area(a: Arguments, image: Tensor, size: Tensor | None = None) -> Tensor:
    return resizing.resize(image, _given_size(a, image, size), resampling.area, FLOAT32, a.flag(0))


@custom("resize_images")
def resize_images(
    a: Arguments, image: Tensor, size: Tensor | None = None, method: Tensor | None = None
) -> Tensor:
    align_corners = a.flag(0)
    methods = (
        resizing.bilinear(False),
        resizing.nearest(align_corners, False),
        resizing.bicubic(False),
        resampling.area,
    )
    number = a.integer(2 if size is None else 0, 0) if method is None else method.integer()
    require(0 <= number < len(methods), f"{number} is not a valid resize method")
    asked = a.integer_span(0, 2) if size is None else few_integers(size)
    new_size = resizing.checked_size(image, asked, keep_ratio=a.flag(1))
    return resizing.resize(image, new_size, methods[number], FLOAT32, align_corners)


@custom("image_resize")
def image_resize(a: Arguments, image: Tensor, size: Tensor) -> Tensor:
    name = a.choice(0, _METHODS, "resize method", 0)
    usual = Coordinates.HALF_PIXEL_UNSHIFTED if name == "nearest" else Coordinates.HALF_PIXEL
    coordinates = a.choice(1, list(Coordinates), "coordinate mode", usual.value)
    new_size = resizing.checked_size(image, few_integers(size), keep_ratio=a.flag(0))
    antialias, exclude_outside, slope = a.flag(1), a.flag(2, True), a.float(0, -0.5)

    method: Method
    if name == "nearest":
        rounding = a.choice(2, _ROUNDINGS, "rounding mode", 0)
        method = partial(resampling.nearest, coordinates=coordinates, rounding=rounding)
        return resizing.resize_nearest(image, new_size, method)
    if name == "bicubic" and not antialias:
        method = partial(
            resampling.cubic, coordinates=coordinates, slope=slope, exclude_outside=exclude_outside
        )
        return resizing.resize(image, new_size, method, FLOAT32)
    require(
        coordinates is Coordinates.HALF_PIXEL and exclude_outside,
        f"this {name} resize needs half-pixel coordinates, and outside pixels excluded",
    )
    if name == "area":
        return resizing.resize(image, new_size, resampling.area, FLOAT32)
    kernel = resampling.keys_cubic(slope) if name == "bicubic" else _KERNELS[name]
    method = partial(resampling.filtered, kernel=kernel, antialias=antialias)
    return resizing.resize(image, new_size, method, FLOAT32)
