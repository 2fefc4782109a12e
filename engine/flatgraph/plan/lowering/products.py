"""Lowers matrix products and convolutions to the one GEMM kernel."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from flatgraph.ir.types import INT64, Array, Shape, TensorType, dense_strides
from flatgraph.kernels.code import Stoppable
from flatgraph.kernels.gemm import (
    ROWS_AT_ONCE,
    TALLEST_TILE,
    WIDEST_TILE,
    GemmKernel,
    GemmParameters,
    panel_stride,
    tile_height,
)
from flatgraph.kernels.packing import PackKernel, PackParameters
from flatgraph.kernels.rows import merge_axes
from flatgraph.kernels.target import Target
from flatgraph.ops import pieces
from flatgraph.ops.products import Conv, FusedProduct
from flatgraph.plan.lowering.finishing import Finish
from flatgraph.plan.memory import aligned_zeros
from flatgraph.plan.steps import Call, Grid, Schedule, ceil_div, round_up
from flatgraph.trace.tensor import Tensor, TracedNode, active_trace

# A block of A, and the panels of B that pass over it, stay in a 512 KiB level-2 cache.
_BLOCK_BYTES = 384 * 1024
_DEEPEST_BLOCK_BYTES = 4096


class _Rows(NamedTuple):
    """Where the kernel finds the elements of A."""

    offsets: Tensor
    period_stride: int
    depth_offsets: Tensor


def lower_gemm(schedule: Schedule, node: TracedNode, fused: FusedProduct) -> None:
    """The image of a convolution must be padded already."""
    (a, b, *_), (result,), finish = node.inputs, node.outputs, Finish.of(schedule, node, fused)
    groups = fused.product.groups if isinstance(fused.product, Conv) else 1
    columns = result.shape[-1]
    rows = result.size // columns
    if isinstance(fused.product, Conv):
        matrices, depth = 1, b.size // columns
        source = _image_patches(fused.product, a.shape, b.shape, result.shape)
    else:
        matrices, depth = math.prod(b.shape[:-2]), b.shape[-2]
        source = _matrix_rows(a.shape, schedule.strides(a))
    packed = _packed(schedule, node, b, (matrices, depth, columns), groups)
    deepest = min(_BLOCK_BYTES // min(rows, ROWS_AT_ONCE), _DEEPEST_BLOCK_BYTES)
    blocks = ceil_div(depth * a.dtype.itemsize, deepest)
    parameters = GemmParameters(
        depth=depth,
        depth_block=ceil_div(depth, blocks),
        columns=columns,
        tile_width=_tile_width(rows // matrices, schedule.target),
        period=source.offsets.size,
        period_stride=source.period_stride,
        matrix_rows=rows // matrices,
        matrix_stride=packed.size // matrices,
        panel_stride=packed.shape[-1],
        group_columns=columns // groups,
        group_shift=b.shape[-2],
        floor_bits=finish.bounds[0],
        ceiling_bits=finish.bounds[1],
    )
    # Always stoppable: that costs next to nothing here, and a narrow product's cost is uncertain.
    kernel = Stoppable(GemmKernel(result.dtype, gathers=isinstance(fused.product, Conv)))
    operands = (a, source.offsets, source.depth_offsets, packed, finish.bias, result)
    lanes = schedule.target.lanes(result.dtype)
    # A product with few rows waits for its weights to arrive, and so costs as much as one with 4.
    cell_cost = depth * 0.17 / lanes * max(4 / (rows // matrices), 1)
    tile_columns = parameters.tile_width * lanes if groups == 1 else columns // groups
    grid = _grid(schedule, rows, columns, cell_cost + finish.cell_cost, tile_columns)
    schedule.run(node, grid, Call(kernel, operands, parameters), *finish.calls)


def _tile_width(rows: int, target: Target) -> int:
    height = min(rows, TALLEST_TILE)
    return max(w for w in range(1, WIDEST_TILE + 1) if tile_height(w, target) >= height)


def _grid(schedule: Schedule, rows: int, columns: int, cell_cost: float, tile_columns: int) -> Grid:
    """Cuts between columns when rows are few: each thread then keeps its own weights in cache."""
    cost = rows * columns * cell_cost
    tasks, tiles = schedule.task_count(cost), ceil_div(columns, tile_columns)
    row_parts = min(ceil_div(rows, ROWS_AT_ONCE), tasks)
    if rows > columns:
        row_parts = min(ceil_div(rows, 4 * TALLEST_TILE), tasks)
    column_parts = min(ceil_div(tasks, row_parts), tiles)
    row_parts = ceil_div(tasks, column_parts)
    height = round_up(ceil_div(rows, row_parts), TALLEST_TILE if rows > ROWS_AT_ONCE else 1)
    return Grid(rows, columns, height, ceil_div(tiles, column_parts) * tile_columns, cost)


def _offsets(counts: Shape, strides: Shape) -> Tensor:
    """The offset of every cell of a strided box, in C order."""

    def compute() -> Array:
        trace.reserve(TensorType(INT64, counts))
        table = np.zeros(counts, INT64)
        for box in pieces.boxes(counts):
            axes = zip(box, counts, strides, strict=True)
            steps = (np.arange(*part.indices(count)) * stride for part, count, stride in axes)
            table[box] = reduce(np.add.outer, steps, np.zeros((), INT64))
        return table.reshape(-1)

    trace = active_trace()
    return Tensor.holding(trace.derive(f"offsets {counts} {strides}", (), compute))


def _matrix_rows(shape: Shape, strides: Shape) -> _Rows:
    (_, (stride,)), *inner = merge_axes(shape[:-1], (strides[:-1],)) or [(1, (0,))]
    table = _offsets(tuple(size for size, _ in inner), tuple(step for _, (step,) in inner))
    return _Rows(table, stride, table)


def _image_patches(op: Conv, image: Shape, weights: Shape, result: Shape) -> _Rows:
    image_stride, *strides, _ = dense_strides(image)
    moves = tuple(s * step for s, step in zip(strides, op.strides, strict=True))
    taps = tuple(s * step for s, step in zip(strides, op.dilations, strict=True))
    return _Rows(_offsets(result[1:-1], moves), image_stride, _offsets(weights[:-1], (*taps, 1)))


def _packed(
    schedule: Schedule, node: TracedNode, b: Tensor, shape: tuple[int, int, int], groups: int
) -> Tensor:
    matrices, depth, columns = shape
    lanes, stride = schedule.target.lanes(b.dtype), panel_stride(depth, b.dtype, schedule.target)
    width = columns // groups
    type = TensorType(b.dtype, (matrices, groups * ceil_div(width, lanes), stride))
    if b.constant is None:
        # A convolution's weights are dense, and their leading axes are all depth.
        is_matrix = b.shape[-2] == depth
        *outer, down, across = schedule.strides(b) if is_matrix else (columns, 1)
        packed, starts = Tensor(type), _offsets(b.shape[: len(outer)], tuple(outer))
        sizes = PackParameters(depth, width, down, across, stride, type.shape[1])
        grid = schedule.grid(matrices * type.shape[1], depth, 0.3 * lanes)
        schedule.run(node, grid, Call(PackKernel(b.dtype), (b, starts, packed), sizes))
        return packed

    stored = b.constant

    def pack() -> Array:
        trace.reserve(type)
        panels, weights = (
            aligned_zeros(type),
            pieces.reshaped(stored.glimpse(), (*shape[:2], groups, width)),
        )
        cells = panels[..., : depth * lanes].reshape(matrices, groups, -1, depth, lanes)
        whole, rest = divmod(width, lanes)
        vectors = weights[..., : whole * lanes].reshape(matrices, depth, groups, whole, lanes)
        pieces.fill(cells[:, :, :whole], vectors.transpose(0, 2, 3, 1, 4))
        if rest:
            pieces.fill(cells[:, :, whole, :, :rest], weights[..., -rest:].swapaxes(1, 2))
        return panels

    trace = active_trace()
    return Tensor.holding(trace.derive(f"pack {shape} {groups} {lanes}", (stored,), pack))
