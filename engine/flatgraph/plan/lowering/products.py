"""Lowers matrix products and convolutions to the one GEMM kernel."""

import math
import struct
from functools import reduce
from typing import NamedTuple

import numpy as np

from flatgraph.ir.constant import Constant
from flatgraph.ir.types import INT64, Array, Shape, TensorType, dense_strides
from flatgraph.kernels.code import Stoppable
from flatgraph.kernels.coverage import has_gemm_kernel
from flatgraph.kernels.gemm import (
    ROWS_AT_ONCE,
    TALLEST_TILE,
    WIDEST_TILE,
    GemmKernel,
    GemmParameters,
    PackKernel,
    panel_stride,
    tile_height,
)
from flatgraph.kernels.target import Target
from flatgraph.ops import pieces
from flatgraph.ops.products import Conv, FusedProduct, MatMul
from flatgraph.plan.lowering.elementwise import map_call, map_cost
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


def lower_product(schedule: Schedule, node: TracedNode, op: MatMul | Conv | FusedProduct) -> bool:
    (a, b, *rest), (result,) = node.inputs, node.outputs
    if not has_gemm_kernel(result.dtype):
        return False
    fused = op if isinstance(op, FusedProduct) else FusedProduct(op)
    columns = result.shape[-1]
    rows = result.size // columns
    if isinstance(fused.product, Conv):
        matrices, depth = 1, b.size // columns
        source = _image_patches(fused.product, a.shape, b.shape, result.shape)
    else:
        matrices, depth = math.prod(b.shape[:-2]), b.shape[-2]
        source = _Rows(_offsets((), ()), depth, _offsets((), ()))
    packed = _packed(schedule, node, b, (matrices, depth, columns))
    bias = rest.pop(0) if fused.has_bias else Tensor.holding(Constant(np.zeros(columns, a.dtype)))
    deepest = min(_BLOCK_BYTES // min(rows, ROWS_AT_ONCE), _DEEPEST_BLOCK_BYTES)
    blocks = ceil_div(depth * a.dtype.itemsize, deepest)
    floor = -math.inf if fused.floor is None else fused.floor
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
        floor_bits=struct.unpack("q", struct.pack("d", floor))[0],
    )
    # Always stoppable: that costs next to nothing here, and a narrow product's cost is uncertain.
    kernel = Stoppable(GemmKernel(result.dtype, gathers=isinstance(fused.product, Conv)))
    operands = (a, source.offsets, source.depth_offsets, packed, bias, result)
    calls = [Call(kernel, operands, parameters)]
    lanes = schedule.target.lanes(result.dtype)
    # A product with few rows waits for its weights to arrive, and so costs as much as one with 4.
    cell_cost = depth * 0.17 / lanes * max(4 / (rows // matrices), 1)
    if fused.epilogue is not None:
        calls.append(map_call(fused.epilogue, (result, *rest), result, keep_last_axis=True)[0])
        cell_cost += map_cost(fused.epilogue)
    grid = _grid(schedule, rows, columns, cell_cost, parameters.tile_width * lanes)
    schedule.run(node, grid, *calls)
    return True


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


def _image_patches(op: Conv, image: Shape, weights: Shape, result: Shape) -> _Rows:
    image_stride, *strides, _ = dense_strides(image)
    moves = tuple(s * step for s, step in zip(strides, op.strides, strict=True))
    taps = tuple(s * step for s, step in zip(strides, op.dilations, strict=True))
    return _Rows(_offsets(result[1:-1], moves), image_stride, _offsets(weights[:-1], (*taps, 1)))


def _packed(schedule: Schedule, node: TracedNode, b: Tensor, shape: tuple[int, int, int]) -> Tensor:
    matrices, depth, columns = shape
    lanes, stride = schedule.target.lanes(b.dtype), panel_stride(depth, b.dtype, schedule.target)
    type = TensorType(b.dtype, (matrices, ceil_div(columns, lanes), stride))
    if b.constant is None:
        packed = Tensor(type)
        call = Call(
            PackKernel(b.dtype), (b, packed), (depth, columns, stride, type.size // matrices)
        )
        schedule.run(node, schedule.grid(matrices * depth, columns, 0.3), call)
        return packed

    def pack() -> Array:
        trace.reserve(type)
        panels, weights = aligned_zeros(type), pieces.reshaped(b.value(), shape)
        cells = panels[..., : depth * lanes].reshape(*type.shape[:2], depth, lanes)
        for panel in range(type.shape[1]):
            taken = weights[..., panel * lanes : (panel + 1) * lanes]
            pieces.fill(cells[:, panel, :, : taken.shape[-1]], taken)
        return panels

    trace = active_trace()
    return Tensor.holding(trace.derive(f"pack {shape} {lanes}", (b.constant,), pack))
