"""Lowers matrix products and convolutions to the one GEMM kernel."""

from typing import NamedTuple

from flatgraph.ir.types import FLOAT32, DType, Shape, dense_strides
from flatgraph.kernels.code import Stoppable
from flatgraph.kernels.gemm import ROWS_AT_ONCE, GemmKernel, GemmParameters
from flatgraph.kernels.rows import merge_axes
from flatgraph.kernels.target import Target
from flatgraph.kernels.tiles import TALLEST_TILE, WIDEST_TILE, tile_height
from flatgraph.kernels.weight_formats import WeightFormat
from flatgraph.ops.products import Conv, FusedProduct, WideningMatMul
from flatgraph.plan.lowering.finishing import Finish
from flatgraph.plan.lowering.integers import integer_operands
from flatgraph.plan.lowering.packing import offsets, packed
from flatgraph.plan.steps import Call, Grid, Schedule, ceil_div, round_up
from flatgraph.trace.tensor import Tensor, TracedNode

# A block of A, and the panels of B that pass over it, stay in a 512 KiB level-2 cache.
_BLOCK_BYTES = 384 * 1024
_DEEPEST_BLOCK_BYTES = 4096
_FINISHED_BYTES = 96 * 1024


class _Rows(NamedTuple):
    """Where the kernel finds the elements of A."""

    offsets: Tensor
    period_stride: int
    depth_offsets: Tensor


def lower_gemm(
    schedule: Schedule, node: TracedNode, fused: FusedProduct, keeps_precision: bool = False
) -> None:
    """The image of a convolution must be padded already."""
    (a, b, *_), (result,), finish = (
        node.inputs,
        node.outputs,
        Finish.of(schedule, node, fused, can_add=True),
    )
    product, columns = fused.product, result.shape[-1]
    rows, groups, depth = result.size // columns, 1, b.shape[-2]
    format = WeightFormat(b.dtype)
    if isinstance(product, Conv):
        groups, depth = product.groups, b.size // columns
        source = _image_patches(product, a.shape, b.shape, result.shape)
    elif isinstance(product, WideningMatMul):
        a, format = integer_operands(schedule, node)
        source = _Rows(offsets((), ()), depth // format.rows, offsets((), ()))
    else:
        source = _matrix_rows(a.shape, schedule.strides(a))
    narrows = schedule.precision == "bfloat16" and not keeps_precision
    if narrows and b.dtype == FLOAT32 and b.constant and depth % 2 == 0:
        format = WeightFormat(FLOAT32, "bfloat16 pairs")
    lanes = schedule.target.lanes(format.dtype)
    panels = packed(schedule, node, b, depth, groups, format)
    matrix_rows, cells = rows // panels.shape[0], depth // format.rows
    deepest = min(_BLOCK_BYTES // min(matrix_rows, ROWS_AT_ONCE), _DEEPEST_BLOCK_BYTES)
    parameters = GemmParameters(
        depth=cells,
        depth_block=ceil_div(cells, ceil_div(depth * a.dtype.itemsize, deepest)),
        columns=columns,
        tile_width=_tile_width(matrix_rows, schedule.target),
        period=source.offsets.size,
        period_stride=source.period_stride,
        matrix_rows=matrix_rows,
        matrix_stride=panels.size // panels.shape[0],
        matrix_gap=schedule.strides(result)[0] - matrix_rows * columns
        if result in schedule.views
        else 0,
        panel_stride=panels.shape[-1],
        group_columns=columns // groups,
        group_shift=b.shape[-2],
        goes_backward=groups == 1
        and _goes_backward(schedule, panels, matrix_rows, columns % lanes),
        has_addend=finish.addend is not None,
        floor_bits=finish.bounds[0],
        ceiling_bits=finish.bounds[1],
    )
    # Always stoppable: that costs next to nothing here, and a narrow product's cost is uncertain.
    kernel = Stoppable(GemmKernel(format, gathers=isinstance(product, Conv)))
    addend = result if finish.addend is None else finish.addend
    operands = (a, source.offsets, source.depth_offsets, panels, finish.bias, result, addend)
    cell_cost = product_cost(schedule, format.dtype, matrix_rows, cells * format.terms)
    tile_columns = parameters.tile_width * lanes if groups == 1 else columns // groups
    cost = rows * columns * (cell_cost + finish.cell_cost)
    tasks = schedule.task_count(cost)
    if finish.calls:  # they read a task's sums, which should still be in the cache
        tasks = round_up(
            max(tasks, result.type.nbytes // _FINISHED_BYTES), schedule.threads if tasks > 1 else 1
        )
    grid = _grid(rows, matrix_rows, columns, tile_columns, tasks, cost)
    schedule.run(node, grid, Call(kernel, operands, parameters), *finish.calls)


def product_cost(schedule: Schedule, dtype: DType, rows: int, depth: int) -> float:
    """For each cell. With few rows it waits for its weights, and so costs as much as with 4."""
    return depth * 0.17 / schedule.target.lanes(dtype) * max(4 / rows, 1)


def _tile_width(rows: int, target: Target) -> int:
    height = min(rows, TALLEST_TILE)
    return max(w for w in range(1, WIDEST_TILE + 1) if tile_height(w, target) >= height)


def _goes_backward(schedule: Schedule, panels: Tensor, rows: int, ragged_columns: int) -> bool:
    """A recurrent cell reads its weights at every step, and the last ones are still cached."""
    if panels.constant is None or rows > TALLEST_TILE or ragged_columns:
        return False
    schedule.sweeps[panels.constant.key] += 1
    return schedule.sweeps[panels.constant.key] % 2 == 0


def _grid(
    rows: int, matrix_rows: int, columns: int, tile_columns: int, tasks: int, cost: float
) -> Grid:
    """Cuts between columns when rows are few: each thread then keeps its own weights in cache."""
    tiles = ceil_div(columns, tile_columns)
    if rows // matrix_rows >= max(tasks, 2):
        return Grid(
            rows, columns, ceil_div(rows // matrix_rows, tasks) * matrix_rows, columns, cost
        )
    row_parts = min(ceil_div(rows, ROWS_AT_ONCE), tasks)
    if rows > columns:
        row_parts = min(ceil_div(rows, 4 * TALLEST_TILE), tasks)
    column_parts = min(ceil_div(tasks, row_parts), tiles)
    row_parts = ceil_div(tasks, column_parts)
    height = round_up(ceil_div(rows, row_parts), TALLEST_TILE if rows > ROWS_AT_ONCE else 1)
    return Grid(rows, columns, height, ceil_div(tiles, column_parts) * tile_columns, cost)


def _matrix_rows(shape: Shape, strides: Shape) -> _Rows:
    (_, (stride,)), *inner = merge_axes(shape[:-1], (strides[:-1],)) or [(1, (0,))]
    table = offsets(tuple(size for size, _ in inner), tuple(step for _, (step,) in inner))
    return _Rows(table, stride, table)


def _image_patches(op: Conv, image: Shape, weights: Shape, result: Shape) -> _Rows:
    image_stride, *strides, _ = dense_strides(image)
    moves = tuple(s * step for s, step in zip(strides, op.strides, strict=True))
    taps = tuple(s * step for s, step in zip(strides, op.dilations, strict=True))
    return _Rows(offsets(result[1:-1], moves), image_stride, offsets(weights[:-1], (*taps, 1)))
