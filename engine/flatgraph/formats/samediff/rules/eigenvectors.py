"""Eigenvalues in ND4J's order, which is that in which Francis's QR iteration isolates them.

Rounding can add or save a step. That changes a vector's sign or phase, and now and then the order,
so the iteration avoids BLAS, which rounds differently from one processor to the next.
"""

import numpy as np

from flatgraph.ir.types import FLOAT64, Array
from flatgraph.trace import functions as fn

# The iteration is a Python loop, which is too slow for more rows than this.
_MOST_ROWS = 64
_STEPS_PER_ROW = 40


def eig(matrix: Array) -> tuple[Array, Array]:
    """Values, and unit vectors as columns. The matrix's precision decides when steps stop."""
    size = len(matrix)
    scale = abs(matrix).max(initial=0)
    if size > _MOST_ROWS or scale == 0:
        values, vectors = np.linalg.eig(matrix.astype(FLOAT64))
        return values, vectors
    schur = _Schur(matrix / scale)
    form = schur.form.astype(FLOAT64)
    values, vectors = np.zeros(size, complex), np.zeros((size, size), complex)
    row = size - 1
    while row >= 0:
        if row and form[row, row - 1]:
            centre, discriminant = _block_roots(form, row)
            value = centre + 1j * np.sqrt(abs(discriminant))
            vector = _back_substituted(form, row, value) * 1j
            values[row - 1 : row + 1] = value, value.conjugate()
            vectors[:, row - 1], vectors[:, row] = vector, vector.conj()
            row -= 2
        else:
            values[row] = form[row, row]
            vectors[:, row] = _back_substituted(form, row, form[row, row])
            row -= 1
    vectors = schur.basis @ vectors
    return values * scale, vectors / np.linalg.norm(vectors, axis=0)


def _block_roots(form: Array, row: int) -> tuple[float, float]:
    """The 2 by 2 block that ends at `row` has the eigenvalues centre ± √discriminant."""
    (a, b), (c, d) = form[row - 1 : row + 1, row - 1 : row + 1]
    return (a + d) / 2, ((a - d) / 2) ** 2 + b * c


def _back_substituted(form: Array, row: int, value: complex) -> Array:
    """The eigenvector of a Schur form that is 1 at `row`, and 0 below."""
    shifted = form[:row, :row] - value * np.eye(row)
    if np.linalg.slogdet(shifted).sign == 0:  # the eigenvalue is repeated
        shifted += np.eye(row) * np.finfo(FLOAT64).eps * len(form)
    vector = np.zeros(len(form), complex)
    vector[:row], vector[row] = np.linalg.solve(shifted, -form[:row, row]), 1
    return vector


def _product(a: Array, b: Array) -> Array:
    return np.asarray((a[:, :, None] * b).sum(1))


class _Schur:
    """matrix = basis · form · basisᵀ. The form is triangular, but for a block per complex pair."""

    def __init__(self, matrix: Array) -> None:
        size = len(matrix)
        self.form, self.basis = matrix.copy(), np.eye(size, dtype=matrix.dtype)
        for column in range(size - 2):
            self._clear_below(column, size)
        last, steps = size - 1, 0
        while last > 0:
            fn.spend()
            first = self._block_start(last)
            if first >= last - 1:
                if first < last:
                    self._split_real_pair(last)
                last, steps = first - 1, 0
            elif steps < _STEPS_PER_ROW * size:
                self._double_step(first, last, is_stuck=steps > 0 and steps % 10 == 0)
                steps += 1
            else:
                raise np.linalg.LinAlgError

    def _transform(self, start: int, orthogonal: Array) -> None:
        span = slice(start, start + len(orthogonal))
        self.form[span] = _product(orthogonal.T, self.form[span])
        self.form[:, span] = _product(self.form[:, span], orthogonal)
        self.basis[:, span] = _product(self.basis[:, span], orthogonal)

    def _reflect(self, start: int, vector: Array) -> None:
        """By the Householder reflection that takes `vector` to its first axis."""
        if not vector[1:].any():
            return
        normal = vector / abs(vector).max()
        normal[0] += np.sqrt((normal**2).sum()) * (1 if normal[0] >= 0 else -1)
        identity = np.eye(len(normal), dtype=normal.dtype)
        self._transform(start, identity - 2 * np.outer(normal, normal) / (normal**2).sum())

    def _clear_below(self, column: int, stop: int) -> None:
        self._reflect(column + 1, self.form[column + 1 : stop, column])
        self.form[column + 2 : stop, column] = 0

    def _block_start(self, last: int) -> int:
        form, precision = self.form, np.finfo(self.form.dtype).eps
        for row in range(last, 0, -1):
            beside = abs(form[row - 1, row - 1]) + abs(form[row, row])
            if abs(form[row, row - 1]) <= precision * max(beside, precision):
                form[row, row - 1] = 0
                return row
        return 0

    def _split_real_pair(self, last: int) -> None:
        form = self.form
        _, discriminant = _block_roots(form, last)
        if discriminant < 0:
            return
        half_gap = (form[last - 1, last - 1] - form[last, last]) / 2
        x = half_gap + np.sqrt(discriminant) * (1 if half_gap >= 0 else -1)
        y = form[last, last - 1]
        self._transform(last - 1, np.array([[x, -y], [y, x]]) / np.sqrt(x * x + y * y))
        form[last, last - 1] = 0

    def _double_step(self, first: int, last: int, is_stuck: bool) -> None:
        """Shifts by the eigenvalues of the last block, then chases the bulge off the end."""
        form = self.form
        (a, b), (c, d) = form[last - 1 : last + 1, last - 1 : last + 1]
        coupling = b * c
        if is_stuck:  # Wilkinson's exceptional shift
            nudge = abs(c) + abs(form[last - 1, last - 2])
            a = d = d + 0.75 * nudge
            coupling = -0.4375 * nudge * nudge
        corner = form[first, first]
        a, d = a - corner, d - corner
        head = (a * d - coupling) / form[first + 1, first] + form[first, first + 1]
        middle = form[first + 1, first + 1] - corner - d - a
        self._reflect(first, np.array([head, middle, form[first + 2, first + 1]]))
        for column in range(first, last - 1):
            self._clear_below(column, min(column + 4, last + 1))
