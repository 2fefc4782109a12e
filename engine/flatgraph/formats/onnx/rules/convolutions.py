"""Convolutions. Primitives are channels-last; the passes cancel the transposes."""

import math

from flatgraph.compose.fitting import fitted, sizes, with_bias
from flatgraph.compose.transposed_conv import framed, transposed_conv
from flatgraph.compose.windows import overlap_add
from flatgraph.formats.onnx.rules.registry import op
from flatgraph.formats.onnx.rules.windows import (
    AutoPad,
    channels_first,
    channels_last,
    counted,
    window_major,
    window_over,
)
from flatgraph.ir.types import Shape
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor


@op("Conv")
def conv(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Shape = (),
    group: int = 1,
    kernel_shape: Shape = (),
    pads: Shape = (),
    strides: Shape = (),
) -> Tensor:
    image = channels_last(x)
    weights = window_major(weights, image, kernel_shape)
    window = window_over(x.shape[2:], weights.shape[:-2], strides, dilations, pads, auto_pad)
    return channels_first(with_bias(fn.conv(image, weights, window, group), bias))


@op("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Shape = (),
    group: int = 1,
    kernel_shape: Shape = (),
    output_padding: Shape = (),
    output_shape: Shape = (),
    pads: Shape = (),
    strides: Shape = (),
) -> Tensor:
    image, rank = channels_last(x), x.rank - 2
    weights = window_major(weights, image, kernel_shape)
    window = window_over(x.shape[2:], weights.shape[:-2], strides, dilations, pads, auto_pad)
    extras = counted(output_padding or (0,) * rank, rank, "output_padding")
    require(min(extras) >= 0, "output_padding cannot be negative")
    axes = zip(x.shape[2:], window.strides, window.extents, extras, strict=True)
    whole = [(size - 1) * stride + extent + extra for size, stride, extent, extra in axes]
    if output_shape or auto_pad.startswith("SAME"):
        # Some exporters put the batch and the channels in output_shape.
        stated = output_shape[2:] if len(output_shape) == x.rank else output_shape
        scaled = tuple(n * stride for n, stride in zip(x.shape[2:], window.strides, strict=True))
        space = counted(stated or scaled, rank, "output_shape")
        totals = [max(full - size, 0) for full, size in zip(whole, space, strict=True)]
        starts = [(total + (auto_pad != "SAME_UPPER")) // 2 for total in totals]
    else:
        space = tuple(full - sum(pair) for full, pair in zip(whole, window.pads, strict=True))
        starts = [before for before, _ in window.pads]
    result = framed(transposed_conv(image, weights, window, group), starts, space)
    return channels_first(with_bias(result, bias))


@op("Col2Im")
def columns_to_image(
    columns: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    dilations: Shape = (),
    pads: Shape = (),
    strides: Shape = (),
) -> Tensor:
    batch, rows, _ = sizes(columns, 3, "the columns")
    space = few_integers(image_shape)
    require(space and min(space) >= 0, f"{list(space)} is not the shape of an image")
    window = window_over(space, few_integers(block_shape), strides, dilations, pads)
    positions, taps = window.positions(space), math.prod(window.sizes)
    channels = rows // taps
    fitted(columns, (batch, channels * taps, math.prod(positions)), columns, "the columns")
    blocks = fn.reshape(columns, (batch, channels, *window.sizes, *positions))
    return overlap_add(blocks, window, space)
