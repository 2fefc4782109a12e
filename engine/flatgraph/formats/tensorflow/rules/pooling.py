"""Pooling over the windows of an image."""

import math
from functools import partial
from typing import Literal

from flatgraph.compose.shapes import positions
from flatgraph.compose.windows import Layout, first_maxima, numbered
from flatgraph.formats.tensorflow.rules.registry import leave_out, op
from flatgraph.formats.tensorflow.rules.windows import (
    DataFormat,
    Padding,
    layout_of,
    slide,
    spatial,
    window_over,
)
from flatgraph.ir.types import INT64, DType, Shape
from flatgraph.ops.primitive import require
from flatgraph.ops.windows import Window
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor

leave_out(
    "their regions come from TensorFlow's own generator", "FractionalAvgPool", "FractionalMaxPool"
)


def _pool(
    kind: Literal["max", "mean"],
    rank: int,
    x: Tensor,
    *,
    ksize: Shape,
    strides: Shape,
    padding: Padding,
    explicit_paddings: Shape = (),
    data_format: DataFormat = "NHWC",
) -> Tensor:
    layout = layout_of(data_format, rank)
    image, sizes = layout.inward(x), spatial(ksize, layout, "ksize", None)
    if kind == "max" and (depth := ksize[layout.channel_axis]) > 1:
        require(
            ksize == strides and {ksize[0], *sizes} == {1} and not any(explicit_paddings),
            "a window over channels must be its own stride, and span nothing else",
        )
        *outer, channels = image.shape
        runs = fn.reshape(image, (*outer, channels // depth, depth))
        return layout.outward(fn.reduce("max", runs, [-1]))
    sizes = spatial(ksize, layout, "ksize")
    window = window_over(layout, image.shape[1:-1], sizes, strides, padding, (), explicit_paddings)
    return layout.outward(slide(partial(fn.pool, kind), image, window))


op("MaxPool")(partial(_pool, "max", 2))
op("MaxPool3D")(partial(_pool, "max", 3))
op("AvgPool")(partial(_pool, "mean", 2))
op("AvgPool3D")(partial(_pool, "mean", 3))


@op("MaxPoolV2")
def max_pool(
    x: Tensor, ksize: Tensor, strides: Tensor, *, padding: Padding, data_format: DataFormat = "NHWC"
) -> Tensor:
    sizes, steps = few_integers(ksize), few_integers(strides)
    return _pool("max", 2, x, ksize=sizes, strides=steps, padding=padding, data_format=data_format)


@op("MaxPoolWithArgmax", outputs=("output", "argmax"))
def max_pool_with_argmax(
    x: Tensor,
    *,
    ksize: Shape,
    strides: Shape,
    padding: Padding,
    targmax: DType = INT64,
    include_batch_in_index: bool = False,
) -> list[Tensor]:
    layout, cells = Layout(True, 2), math.prod(x.shape[1:])
    space, sizes = layout.inward(x).shape[1:-1], spatial(ksize, layout, "ksize")
    window = window_over(layout, space, sizes, strides, padding)

    def places(image: Tensor, window: Window) -> Tensor:
        numbers = numbered((1, *x.shape[1:]))
        return first_maxima(image, fn.pool("max", image, window), window, numbers, cells)

    indices = slide(places, x, window)
    if include_batch_in_index:
        indices = indices + positions(x.shape[0], 3) * cells
    return [slide(partial(fn.pool, "max"), x, window), indices.astype(targmax)]
