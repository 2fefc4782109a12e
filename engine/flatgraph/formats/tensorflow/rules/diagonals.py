"""Ops that make, read or mask the diagonals of matrices."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from flatgraph.compose.diagonals import (
    banded,
    diagonal_matrices,
    main_diagonals,
    matrix_shape,
    tensor_diagonal,
)
from flatgraph.compose.shapes import only_element, positions, reshape_axes
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import Shape
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers
from flatgraph.trace.result_shapes import like_first
from flatgraph.trace.tensor import Tensor, constant

# How short diagonals lie in their rows: first those above the main one, then those below.
_Align: TypeAlias = Literal["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"]


@dataclass(frozen=True)
class _Packing:
    """Diagonals `low` to `high` of a matrix, as the rows of another, with the highest first."""

    rows: int
    columns: int
    low: int
    high: int
    align: _Align

    def __post_init__(self) -> None:
        require(
            all(k == 0 or -self.rows < k < self.columns for k in (self.low, self.high)),
            f"a matrix of {self.rows} by {self.columns} lacks diagonals {self.low} to {self.high}",
        )

    @property
    def width(self) -> int:
        return min(self.rows + min(self.high, 0), self.columns - max(self.low, 0))

    @property
    def shape(self) -> Shape:
        return (self.width,) if self.low == self.high else (self.high - self.low + 1, self.width)

    def spans(self, k: Tensor) -> tuple[Tensor, Tensor]:
        """Where each diagonal starts in its row, and its length."""
        length = fn.minimum(self.rows + fn.minimum(k, 0), self.columns - fn.maximum(k, 0))
        above, below = (
            self.width - length if side == "RIGHT" else length * 0 for side in self.align.split("_")
        )
        return fn.where(k > 0, above, below), length

    def packed(self, x: Tensor, padding: Tensor) -> Tensor:
        k = self.high - positions(self.high - self.low + 1, 1)
        start, length = self.spans(k)
        along = positions(self.width) - start
        places = (along - fn.minimum(k, 0)) * self.columns + along + fn.maximum(k, 0)
        taken = _taken(x, 2, places, (along >= 0) & (along < length), padding)
        return fn.reshape(taken, x.shape[:-2] + self.shape)

    def unpacked(self, diagonals: Tensor, background: Tensor) -> Tensor:
        row, column = positions(self.rows, 1), positions(self.columns)
        k = column - row
        places = (self.high - k) * self.width + self.spans(k)[0] + fn.minimum(row, column)
        return _taken(
            diagonals, len(self.shape), places, (k >= self.low) & (k <= self.high), background
        )


def _taken(x: Tensor, axes: int, places: Tensor, is_real: Tensor, otherwise: Tensor) -> Tensor:
    """`places` are in the last `axes` of x, flattened."""
    flat = reshape_axes(x, x.rank - axes, x.rank, [math.prod(x.shape[-axes:])])
    if not flat.shape[-1]:
        return fn.broadcast_to(otherwise, flat.shape[:-1] + places.shape)
    return fn.where(is_real, fn.gather(flat, fn.where(is_real, places, 0), -1), otherwise)


def _limits(k: Tensor) -> tuple[int, int]:
    numbers = few_integers(k)
    require(
        len(numbers) in (1, 2) and numbers[0] <= numbers[-1],
        f"{list(numbers)} is not a range of diagonals",
    )
    return numbers[0], numbers[-1]


@op("MatrixDiag", "BatchMatrixDiag")
def matrix_diag(x: Tensor) -> Tensor:
    return diagonal_matrices(x)


@op("MatrixDiagV3")
def matrix_diag_v3(
    x: Tensor,
    k: Tensor,
    num_rows: Tensor,
    num_cols: Tensor,
    padding: Tensor,
    *,
    align: _Align = "RIGHT_LEFT",
) -> Tensor:
    require(x.rank, "a diagonal cannot be a scalar")
    (low, high), rows, across = _limits(k), num_rows.integer(), num_cols.integer()
    least_rows, least_across = x.shape[-1] - min(high, 0), x.shape[-1] + max(low, 0)
    if rows == across == -1:
        rows = across = max(least_rows, least_across)
    packing = _Packing(
        least_rows if rows == -1 else rows,
        least_across if across == -1 else across,
        low,
        high,
        align,
    )
    require(
        x.shape[-len(packing.shape) :] == packing.shape,
        f"{x.type} is not diagonals {low} to {high} of {packing.rows} by {packing.columns}",
    )
    return packing.unpacked(x, only_element(padding, "the padding"))


@op("MatrixDiagV2")
def matrix_diag_v2(x: Tensor, k: Tensor, rows: Tensor, across: Tensor, padding: Tensor) -> Tensor:
    return matrix_diag_v3(x, k, rows, across, padding, align="LEFT_LEFT")


@op("MatrixDiagPart", "BatchMatrixDiagPart", outputs=("diagonal",))
def matrix_diag_part(x: Tensor) -> Tensor:
    return main_diagonals(x)


@op("MatrixDiagPartV3", outputs=("diagonal",))
def matrix_diag_part_v3(
    x: Tensor, k: Tensor, padding: Tensor, *, align: _Align = "RIGHT_LEFT"
) -> Tensor:
    return _Packing(*matrix_shape(x), *_limits(k), align).packed(
        x, only_element(padding, "the padding")
    )


@op("MatrixDiagPartV2", outputs=("diagonal",))
def matrix_diag_part_v2(x: Tensor, k: Tensor, padding: Tensor) -> Tensor:
    return matrix_diag_part_v3(x, k, padding, align="LEFT_LEFT")


@op("MatrixSetDiagV3")
def matrix_set_diag_v3(
    x: Tensor, diagonals: Tensor, k: Tensor, *, align: _Align = "RIGHT_LEFT"
) -> Tensor:
    packing = _Packing(*matrix_shape(x), *_limits(k), align)
    expected = x.shape[:-2] + packing.shape
    require(
        diagonals.shape == expected, f"expected diagonals of {list(expected)}, not {diagonals.type}"
    )
    return packing.unpacked(diagonals, x)


@op("MatrixSetDiag", "BatchMatrixSetDiag", "MatrixSetDiagV2")
def matrix_set_diag(x: Tensor, diagonals: Tensor, k: Tensor | None = None) -> Tensor:
    return matrix_set_diag_v3(x, diagonals, constant(0) if k is None else k, align="LEFT_LEFT")


@op("MatrixBandPart", "BatchMatrixBandPart", outputs=("band",), result_shape=like_first)
def matrix_band_part(x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    return banded(x, lower.integer(), upper.integer())


@op("Diag")
def diag(x: Tensor) -> Tensor:
    require(x.rank, "a diagonal cannot be a scalar")
    return fn.reshape(diagonal_matrices(fn.reshape(x, [x.size])), x.shape * 2)


@op("DiagPart", outputs=("diagonal",))
def diag_part(x: Tensor) -> Tensor:
    return tensor_diagonal(x)
