"""The diagonals and triangles of matrices."""

import math

from flatgraph.compose.shapes import positions, reshape_axes
from flatgraph.ir.types import ORDERED
from flatgraph.ops.primitive import require, require_kind
from flatgraph.sizes import larger, smaller
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor


def band(rows: int, columns: int, lowest: int, highest: int) -> Tensor:
    """True on the diagonals from `lowest` to `highest`. Those above the main one are positive."""
    row, column = positions(rows, 1), positions(columns)
    lowest, highest = (smaller(larger(number, -rows), columns) for number in (lowest, highest))
    return (column >= row + lowest) & (column <= row + highest)


def matrix_shape(x: Tensor) -> tuple[int, int]:
    require(x.rank >= 2, f"expected matrices, not {x.type}")
    return x.shape[-2], x.shape[-1]


def masked(mask: Tensor, x: Tensor) -> Tensor:
    require_kind(x.dtype, ORDERED, "filling with zeros")
    return fn.where(mask, x, 0)


def banded(x: Tensor, below: int, above: int) -> Tensor:
    """A negative count of diagonals keeps that whole triangle."""
    rows, columns = matrix_shape(x)
    kept = band(rows, columns, -rows if below < 0 else -below, columns if above < 0 else above)
    return masked(kept, x)


def diagonal_matrices(x: Tensor) -> Tensor:
    require(x.rank, "a diagonal cannot be a scalar")
    return masked(band(x.shape[-1], x.shape[-1], 0, 0), fn.expand_dims(x, -1))


def main_diagonals(x: Tensor) -> Tensor:
    rows, columns = matrix_shape(x)
    flat = reshape_axes(x, x.rank - 2, x.rank, [rows * columns])
    return fn.slice_axis(flat, -1, 0, smaller(rows, columns) * (columns + 1), columns + 1)


def tensor_diagonal(x: Tensor) -> Tensor:
    half = x.shape[: x.rank // 2]
    require(x.rank and x.shape == half * 2, f"the two halves of the shape {list(x.shape)} differ")
    return fn.reshape(main_diagonals(fn.reshape(x, [math.prod(half)] * 2)), half)
