"""Reads the attributes that describe a sliding window. Images are [N, C, *space]."""

from dataclasses import replace
from typing import Literal, TypeAlias

from flatgraph.errors import InvalidArgumentError
from flatgraph.ir.types import Shape
from flatgraph.ops.primitive import require
from flatgraph.ops.windows import Window
from flatgraph.sizes import at_least, larger
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import require_few
from flatgraph.trace.tensor import Tensor

AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def channels_last(x: Tensor) -> Tensor:
    if x.rank < 3:
        raise InvalidArgumentError(f"needs an image of rank 3 or more, not {x.type}")
    return fn.move_axis(x, 1, -1)


def channels_first(image: Tensor) -> Tensor:
    return fn.move_axis(image, -1, 1)


def window_major(weights: Tensor, image: Tensor, kernel_shape: Shape) -> Tensor:
    """[A, B, *window] as [*window, B, A]."""
    if weights.rank != image.rank:
        raise InvalidArgumentError(f"needs weights of rank {image.rank}, not {weights.type}")
    if kernel_shape and kernel_shape != weights.shape[2:]:
        require_few(kernel_shape, "sizes")
        raise InvalidArgumentError(f"kernel_shape is {list(kernel_shape)}, not {weights.type}'s")
    return fn.transpose(weights, [*range(2, weights.rank), 1, 0])


def counted(numbers: Shape, count: int, name: str) -> Shape:
    if len(numbers) != count:
        raise InvalidArgumentError(f"{name} must have {count} numbers, not {len(numbers)}")
    return numbers


def window_over(
    space: Shape,
    sizes: Shape,
    strides: Shape = (),
    dilations: Shape = (),
    pads: Shape = (),
    auto_pad: AutoPad = "NOTSET",
) -> Window:
    """An empty attribute has its default."""
    rank = len(space)
    require(auto_pad == "NOTSET" or not any(pads), "pads cannot be given beside auto_pad")
    pads = counted(pads or (0,) * 2 * rank, 2 * rank, "pads")
    window = Window(
        counted(sizes, rank, "kernel_shape"),
        counted(strides or (1,) * rank, rank, "strides"),
        counted(dilations or (1,) * rank, rank, "dilations"),
        tuple(zip(pads[:rank], pads[rank:], strict=True)),
    )
    if auto_pad in ("NOTSET", "VALID"):
        return window
    window = window.with_same_padding(space)
    if auto_pad == "SAME_UPPER":
        return window
    return replace(window, pads=tuple((after, before) for before, after in window.pads))


def rounded_up(window: Window, space: Shape) -> Window:
    """For ceil_mode: padded for a last, partial position, unless that starts beyond the image."""
    pads = []
    for size, extent, stride, (before, after) in zip(
        space, window.extents, window.strides, window.pads, strict=True
    ):
        last = -((extent - size - before - after) // stride) * stride
        last -= stride * at_least(last, before + size)
        pads.append((before, larger(last + extent - before - size, 0)))
    return replace(window, pads=tuple(pads))
