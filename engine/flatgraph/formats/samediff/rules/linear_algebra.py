"""Factors, solutions and determinants. The last two axes are a matrix, and the rest a batch.

Most run in NumPy, in float64 whatever the operands' type.
"""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.samediff.rules import eigenvectors, factorisations
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import FLOAT32, FLOAT64, FLOATS, INT32, INT64, NUMBERS, Array
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import stoppable
from flatgraph.trace.tensor import Tensor, constant

_INDEX_TYPES = {9: INT32, 10: INT64}
# Nanoseconds for each of n³, as LAPACK takes them on large matrices.
_FACTORING, _INVERTING, _SINGULAR_VALUES, _SCHUR_FORM = 0.05, 0.15, 0.7, 2.5
_OVERHEAD_ROWS = 200  # a small matrix costs as if it had this many more


def _spend(x: Tensor, rate: float, depth: int | None = None) -> None:
    """Each cell of x meets `depth` others: by default, as many as a matrix's shorter side has."""
    fn.spend(rate * x.size * ((min(x.shape[-2:]) if depth is None else depth) + _OVERHEAD_ROWS))


def _matrices(x: Tensor, rate: float, square: bool = True) -> Array:
    """`rate` is the cost of what will be done to them in one call."""
    require_kind(x.dtype, FLOATS, "linear algebra")
    require(x.rank >= 2, f"{x.type} is not a matrix")
    require(not square or x.shape[-1] == x.shape[-2], f"{x.type} is not square")
    fn.reserve(x.shape, FLOAT64)
    _spend(x, rate)
    return x.value().astype(FLOAT64)


def _finite(matrices: Array) -> Array:
    require(np.isfinite(matrices).all(), "the matrix holds NaN or infinity")
    return matrices


def _right_sides(left: Tensor, right: Tensor) -> Array:
    require(left.shape[:-1] == right.shape[:-1], f"{right.type} does not match {left.type}")
    _spend(right, _INVERTING, left.shape[-1])
    return _matrices(right, 0, square=False)


def _each(matrices: Array) -> Iterator[tuple[int, ...]]:
    return stoppable(np.ndindex(matrices.shape[:-2]) if matrices.size else ())


@contextmanager
def _refusing(reason: str) -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError:
        raise InvalidArgumentError(reason) from None


def _cholesky(x: Tensor) -> Array:
    matrices = _matrices(x, _FACTORING)
    # ND4J allows 1e-6 at any scale. A product such as a·aᵀ can be off by its own rounding.
    slack = 1e-6 * np.abs(matrices).max((-2, -1), keepdims=True, initial=1)
    require(not (abs(matrices - matrices.mT) > slack).any(), "the matrix is not symmetric")
    with _refusing("the matrix is not positive definite"):
        return np.asarray(np.linalg.cholesky(matrices.mT))


@custom("cholesky", compiled=False)
def cholesky(a: Arguments, x: Tensor) -> Tensor:
    return constant(_cholesky(x), x.dtype)


@custom("logdet", compiled=False)
def logdet(a: Arguments, x: Tensor) -> Tensor:
    factors = _cholesky(x)
    fn.reserve(x.shape[:-2], FLOAT64)
    return constant(2 * np.log(factors.diagonal(0, -2, -1)).sum(-1), x.dtype)


@custom("matrix_determinant", compiled=False)
def matrix_determinant(a: Arguments, x: Tensor) -> Tensor:
    fn.reserve(x.shape[:-2], FLOAT64)
    return constant(np.linalg.det(_matrices(x, _FACTORING)), x.dtype)


@custom("log_matrix_determinant", compiled=False)
def log_matrix_determinant(a: Arguments, x: Tensor) -> Tensor:
    """Of the determinant's magnitude: ND4J does not give its sign."""
    fn.reserve(x.shape[:-2], FLOAT64)
    return constant(np.linalg.slogdet(_matrices(x, _FACTORING)).logabsdet, x.dtype)


@custom("matrix_inverse", compiled=False)
def matrix_inverse(a: Arguments, x: Tensor) -> Tensor:
    with _refusing("the matrix is singular"):
        return constant(np.linalg.inv(_matrices(x, _INVERTING)), x.dtype)


def _switch(a: Arguments, index: int, given: Tensor | None, default: bool) -> bool:
    return a.flag(index, default) if given is None else bool(given.integer())


@custom("solve", compiled=False)
def solve(a: Arguments, left: Tensor, right: Tensor, adjoint: Tensor | None = None) -> Tensor:
    matrices, sides = _matrices(left, _FACTORING), _right_sides(left, right)
    if _switch(a, 0, adjoint, False):
        matrices = matrices.mT
    with _refusing("the matrix is singular"):
        return constant(np.linalg.solve(matrices, sides), left.dtype)


@custom("triangular_solve", compiled=False)
def triangular_solve(
    a: Arguments,
    left: Tensor,
    right: Tensor,
    lower: Tensor | None = None,
    adjoint: Tensor | None = None,
) -> Tensor:
    from scipy.linalg.blas import dtrsm

    matrices, sides = _matrices(left, 0), _right_sides(left, right)
    is_lower, is_adjoint = _switch(a, 0, lower, True), _switch(a, 1, adjoint, False)
    for index in _each(sides):
        sides[index] = dtrsm(1, matrices[index], sides[index], lower=is_lower, trans_a=is_adjoint)
    return constant(sides, left.dtype)


@custom("lstsq", "MatrixSolveLs", compiled=False)
@custom("solve_ls", compiled=False)
def lstsq(a: Arguments, left: Tensor, right: Tensor) -> Tensor:
    """As in TensorFlow, only the fast method is regularised."""
    matrices = _finite(_matrices(left, _SINGULAR_VALUES, square=False))
    sides = _right_sides(left, right)
    if not (left.size and right.size):
        return constant([], left.dtype)
    is_fast = a.flag(0, True)
    penalty = a.float(0, 0.0) if is_fast else 0
    *batch, rows, columns = left.shape
    fn.reserve((*batch, columns, right.shape[-1]), FLOAT64)
    with _refusing("the least-squares problem has no solution"):
        if rows < columns and not is_fast:  # ND4J leaves the unknowns that it can spare at 0
            leading = constant(np.linalg.solve(matrices[..., :rows], sides), left.dtype)
            return fn.pad(leading, [*[(0, 0)] * len(batch), (0, columns - rows), (0, 0)])
        if not penalty:
            return constant(np.linalg.pinv(matrices) @ sides, left.dtype)
        fn.reserve((*batch, columns, columns), FLOAT64)
        fn.spend(_INVERTING * math.prod(batch) * columns**2 * (rows + columns + right.shape[-1]))
        gram = matrices.mT @ matrices + penalty * np.eye(columns)
        return constant(np.linalg.solve(gram, matrices.mT @ sides), left.dtype)


@custom("lu", compiled=False)
def lu(a: Arguments, x: Tensor) -> tuple[Tensor, Tensor]:
    """Both triangles in one matrix, and for each of its rows the row of x that it came from."""
    from scipy.linalg.lapack import dgetrf

    code = a.integer(0, 9)
    require(code in _INDEX_TYPES, f"a permutation is int32 or int64, not type {code}")
    matrices = _matrices(x, _FACTORING)
    orders = np.zeros(x.shape[:-1], _INDEX_TYPES[code])
    for index in _each(matrices):
        matrices[index], swaps, _ = dgetrf(matrices[index])
        order = list(range(len(swaps)))
        for row, other in enumerate(swaps):
            order[row], order[other] = order[other], order[row]
        orders[index] = order
    return constant(matrices, x.dtype), constant(orders)


@custom("qr", compiled=False)
def qr(a: Arguments, x: Tensor) -> list[Tensor]:
    matrices = _matrices(x, 0, square=False)
    width = x.shape[-2] if a.flag(0) else min(x.shape[-2:])
    fn.reserve((*x.shape[:-1], width), FLOAT64)
    return [constant(factor, x.dtype) for factor in factorisations.qr(matrices, width)]


@custom("svd", compiled=False)
def svd(a: Arguments, x: Tensor) -> list[Tensor]:
    matrices = _finite(_matrices(x, _SINGULAR_VALUES, square=False))
    is_full, has_vectors = bool(a.integer(0)), bool(a.integer(1))
    with _refusing("the singular values did not converge"):
        if not has_vectors:
            return [constant(np.linalg.svd(matrices, compute_uv=False), x.dtype)]
        if is_full:
            fn.reserve((*x.shape[:-2], *[max(x.shape[-2:])] * 2), FLOAT64)
            _spend(x, _INVERTING, max(x.shape[-2:]))
        factors = factorisations.svd(matrices, is_full, switch_size=a.integer(2, 16))
    return [constant(factor, x.dtype) for factor in factors]


@custom("eig", compiled=False)
def eig(a: Arguments, x: Tensor) -> list[Tensor]:
    """Values [n, 2] and vectors [n, n, 2]: the last axis is the real and the imaginary part."""
    require(x.rank == 2, f"{x.type} is not one matrix")
    matrix = _finite(_matrices(x, _SCHUR_FORM)).astype(FLOAT64 if x.dtype == FLOAT64 else FLOAT32)
    with _refusing("the eigenvalues did not converge"):
        results = eigenvectors.eig(matrix)
    return [constant(np.stack([z.real, z.imag], -1), x.dtype) for z in results]


@custom("sqrtm", compiled=False)
def sqrtm(a: Arguments, x: Tensor) -> Tensor:
    import scipy.linalg

    matrices = _finite(_matrices(x, _SCHUR_FORM))
    for index in _each(matrices):
        # SciPy warns of every singular matrix, though most have a root.
        quietly = warnings.catch_warnings(action="ignore", category=scipy.linalg.LinAlgWarning)
        with quietly, _refusing("the matrix has no square root"):
            root = scipy.linalg.sqrtm(matrices[index])
        # Rounding can make an eigenvalue of 0 a little negative.
        is_real = np.abs(root.imag).max() <= 1e-3 * np.abs(root.real).max()
        require(is_real and np.isfinite(root).all(), "the matrix has no real square root")
        matrices[index] = root.real
    return constant(matrices, x.dtype)


@custom("trace")
def trace(a: Arguments, x: Tensor) -> Tensor:
    require(x.rank >= 2, f"{x.type} is not a matrix")
    require_kind(x.dtype, NUMBERS, "a trace")
    *batch, rows, columns = x.shape
    cells = fn.reshape(x, (*batch, rows * columns))
    diagonal = fn.slice_axis(cells, -1, 0, min(rows, columns) * (columns + 1), columns + 1)
    return fn.reduce("sum", diagonal, [-1])


@custom("cross")
def cross(a: Arguments, x: Tensor, y: Tensor) -> Tensor:
    fits = x.shape == y.shape and x.shape[-1:] == (3,)
    require(fits, f"{x.type} and {y.type} are not matching vectors of 3")
    u, v = ([fn.slice_axis(z, -1, i, i + 1) for i in range(3)] for z in (x, y.astype(x.dtype)))
    return fn.concat([u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)], -1)
