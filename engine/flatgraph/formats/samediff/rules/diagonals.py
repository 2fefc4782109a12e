"""Ops that make, read or mask the diagonals of matrices."""

import math

from flatgraph.formats.samediff.arrays import dtype_of
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.formats.samediff.rules.shapes import (
    C_ORDER,
    F_ORDER,
    positions,
    reshape_axes,
    result_dtype,
)
from flatgraph.ir.types import FLOAT32, ORDERED
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers, require_few
from flatgraph.trace.tensor import Tensor


def _band(rows: int, columns: int, lowest: int, highest: int) -> Tensor:
    """True on the diagonals from `lowest` to `highest`. Those above the main one are positive."""
    row, column = positions(rows, 1), positions(columns)
    lowest, highest = (min(max(number, -rows), columns) for number in (lowest, highest))
    return (column >= row + lowest) & (column <= row + highest)


def _matrix_shape(x: Tensor) -> tuple[int, int]:
    require(x.rank >= 2, f"expected matrices, not {x.type}")
    return x.shape[-2], x.shape[-1]


def _masked(mask: Tensor, x: Tensor) -> Tensor:
    require_kind(x.dtype, ORDERED, "filling with zeros")
    return fn.where(mask, x, 0)


@custom("eye")
def eye(a: Arguments, *inputs: Tensor) -> Tensor:
    sizes = [size for x in inputs for size in few_integers(x)] if inputs else list(a.integers)
    require_few(sizes, "sizes")
    if sizes and -sizes[0] in (C_ORDER, F_ORDER):
        del sizes[0]
    require(sizes, "the number of rows is missing")
    rows, columns, *batch = sizes if len(sizes) > 1 else sizes * 2
    dtype = result_dtype(a, dtype_of(int(a.floats[0])) if a.floats else FLOAT32)
    return fn.broadcast_to(_band(rows, columns, 0, 0).astype(dtype), (*batch, rows, columns))


@custom("tri")
def tri(a: Arguments) -> Tensor:
    rows = a.integer(0)
    return _band(rows, a.integer(1, rows), -rows, a.integer(2, 0)).astype(result_dtype(a, FLOAT32))


@custom("triu")
def triu(a: Arguments, x: Tensor) -> Tensor:
    """A vector stands for the square matrix that has it in every row."""
    rows, columns = x.shape * 2 if x.rank == 1 else _matrix_shape(x)
    return _masked(_band(rows, columns, a.integer(0, 0), columns), x)


@custom("matrix_band_part", "band_part")
def matrix_band_part(
    a: Arguments, x: Tensor, lower: Tensor | None = None, upper: Tensor | None = None
) -> Tensor:
    """A negative count keeps that whole triangle."""
    rows, columns = _matrix_shape(x)
    below = a.integer(0) if lower is None else lower.integer()
    above = a.integer(1) if upper is None else upper.integer()
    band = _band(rows, columns, -rows if below < 0 else -below, columns if above < 0 else above)
    return _masked(band, x)


@custom("matrix_diag")
def matrix_diag(a: Arguments, x: Tensor) -> Tensor:
    require(x.rank, "a diagonal cannot be a scalar")
    return _masked(_band(x.shape[-1], x.shape[-1], 0, 0), fn.expand_dims(x, -1))


@custom("matrix_diag_part")
def matrix_diag_part(a: Arguments, x: Tensor) -> Tensor:
    rows, columns = _matrix_shape(x)
    flat = reshape_axes(x, x.rank - 2, x.rank, [rows * columns])
    return fn.slice_axis(flat, -1, 0, min(rows, columns) * (columns + 1), columns + 1)


@custom("matrix_set_diag", "MatrixSetDiag")
def matrix_set_diag(a: Arguments, x: Tensor, diagonal: Tensor) -> Tensor:
    rows, columns = _matrix_shape(x)
    fits = diagonal.shape == (*x.shape[:-2], min(rows, columns))
    require(fits, f"{diagonal.type} is not a diagonal of {x.type}")
    require_kind(x.dtype, ORDERED, "setting a diagonal")
    widths = [(0, 0)] * (x.rank - 2) + [(0, rows - diagonal.shape[-1])]
    by_row = fn.expand_dims(fn.pad(diagonal.astype(x.dtype), widths), -1)
    return fn.where(_band(rows, columns, 0, 0), by_row, x)


@custom("diag", "MatrixDiag")
def diag(a: Arguments, x: Tensor) -> Tensor:
    return fn.reshape(matrix_diag(a, fn.reshape(x, [x.size])), (x.shape or (1,)) * 2)


@custom("diag_part", "DiagPart")
def diag_part(a: Arguments, x: Tensor) -> Tensor:
    half = x.shape[: x.rank // 2]
    require(x.rank and x.shape == half * 2, f"the two halves of the shape {list(x.shape)} differ")
    return fn.reshape(matrix_diag_part(a, fn.reshape(x, [math.prod(half)] * 2)), half)
