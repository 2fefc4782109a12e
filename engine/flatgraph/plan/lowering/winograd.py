"""Lowers a 3x3 convolution to Winograd's transforms around a batch of products, where that pays."""

import numpy as np

from flatgraph.ir.block import Node
from flatgraph.ir.types import FLOAT32, FLOAT64, Array, TensorType
from flatgraph.kernels.winograd import (
    TileParameters,
    WinogradInputKernel,
    WinogradOutputKernel,
    window_transform,
)
from flatgraph.ops import pieces
from flatgraph.ops.products import Conv, FusedProduct, MatMul
from flatgraph.plan.lowering.finishing import Finish
from flatgraph.plan.lowering.products import lower_gemm, product_cost
from flatgraph.plan.steps import Call, Grid, Schedule, ceil_div, round_up
from flatgraph.trace.tensor import Tensor, TracedNode, active_trace

_FEWEST_CHANNELS = 16
_TRANSFORM_COST = 0.25  # for each element of the planes
_BYTE_COST = 0.07  # of weights, which a network of any size reads from main memory
_GAP = 16  # floats between planes, which would otherwise all fall in one set of the cache


def tile_side(schedule: Schedule, node: TracedNode, conv: Conv) -> int | None:
    """It goes by one image, so that an answer does not depend on the batch around it."""
    (_, weights, *_), (result,) = node.inputs, node.outputs
    channels, filters = weights.shape[-2:]
    if not (
        weights.shape[:-2] == (3, 3)
        and conv.strides == conv.dilations == (1, 1)
        and conv.groups == 1
        and weights.dtype == FLOAT32
        and weights.constant is not None
        and min(channels, filters) >= _FEWEST_CHANNELS
    ):
        return None

    def cost(side: int | None) -> float:
        points, step = ((side + 2) ** 2, side) if side else (9, 1)
        tiles = ceil_div(result.shape[1], step) * ceil_div(result.shape[2], step)
        working = points * tiles * filters * product_cost(schedule, FLOAT32, tiles, channels)
        waiting = points * channels * filters * FLOAT32.itemsize * _BYTE_COST
        transforms = points * tiles * (channels + filters) * _TRANSFORM_COST if side else 0
        return max(working, waiting) + 0.3 * min(working, waiting) + transforms

    return min((None, 2, 4), key=cost)


def lower_winograd(
    schedule: Schedule, node: TracedNode, conv: Conv, finish: Finish, side: int
) -> None:
    (x, weights, *_), (result,) = node.inputs, node.outputs
    images, height, width, filters = result.shape
    down, across, points = ceil_div(height, side), ceil_div(width, side), (side + 2) ** 2
    tiles = images * down * across

    def planes(image: Tensor) -> tuple[Tensor, TileParameters[int]]:
        channels = image.shape[-1]
        stride = round_up(tiles * channels, 2 * _GAP) + _GAP
        view = Tensor(TensorType(FLOAT32, (points, tiles, channels)))
        schedule.view(view, Tensor(TensorType(FLOAT32, (points, stride))), (stride, channels, 1), 0)
        return view, TileParameters(channels, image.shape[1], image.shape[2], down, across, stride)

    (before, read), (after, written) = planes(x), planes(result)
    pads = (low for low, _ in conv.pads)
    grid = schedule.grid(tiles, 1, points * x.shape[-1] * _TRANSFORM_COST)
    schedule.run(node, grid, Call(WinogradInputKernel(side), (x, before), (*read, *pads)))

    product = Node(MatMul(), (before, _transformed(weights, side)), (after,), node.sources)
    lower_gemm(schedule, product, FusedProduct(MatMul()), keeps_precision=True)

    cost = after.size * _TRANSFORM_COST + result.size * finish.cell_cost
    lines = round_up(ceil_div(images * height, schedule.task_count(cost)), side)
    grid = Grid(
        images * height * width, filters, width * (side if finish.calls else lines), filters, cost
    )
    call = Call(
        WinogradOutputKernel(side), (after, finish.bias, result), (*written, *finish.bounds)
    )
    schedule.run(node, grid, call, *finish.calls)


def _transformed(weights: Tensor, side: int) -> Tensor:
    stored, type = weights.constant, TensorType(FLOAT32, ((side + 2) ** 2, *weights.shape[-2:]))
    assert stored is not None

    def compute() -> Array:
        active_trace().reserve(type)
        matrix, windows = window_transform(side), stored.glimpse()
        planes = np.empty(type.shape, FLOAT32)
        for box in pieces.boxes(type.shape[1:], pieces.CELL_COST * type.shape[0]):
            part = windows[(slice(None), slice(None), *box)].astype(FLOAT64, order="C")
            planes[(slice(None), *box)] = (matrix @ part.reshape(9, -1)).reshape(
                -1, *part.shape[2:]
            )
        return planes

    return Tensor(type, active_trace().defer(f"winograd {side}", (stored,), compute))
