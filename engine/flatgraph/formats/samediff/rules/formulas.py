"""The elementwise formulas that legacy and custom ops share."""

from collections.abc import Callable

import numpy as np

from flatgraph.ir.types import BOOL, FLOAT32, INT32, ORDERED, DType
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Operand, Tensor, as_tensors, elementwise


def common_type(x: Tensor, y: Tensor) -> DType:
    """What C++ computes mixed operands in: a float beats an integer, then the wider wins."""
    if x.dtype == y.dtype or "string" in (x.kind, y.kind):
        return x.dtype
    if (x.kind == "float") != (y.kind == "float"):
        return x.dtype if x.kind == "float" else y.dtype
    if x.kind == "float" and x.dtype.itemsize == y.dtype.itemsize:
        return FLOAT32
    if BOOL in (x.dtype, y.dtype):
        return y.dtype if x.dtype == BOOL else x.dtype
    if x.dtype.itemsize == y.dtype.itemsize:
        return np.dtype(f"u{x.dtype.itemsize}")
    return max(x.dtype, y.dtype, key=lambda dtype: dtype.itemsize)


def promoted(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    dtype = common_type(x, y)
    return x.astype(dtype), y.astype(dtype)


def numeric(x: Tensor) -> Tensor:
    return x.astype(INT32) if x.dtype == BOOL else x


def square(x: Tensor) -> Tensor:
    return x * x


def sign(x: Tensor) -> Tensor:
    return fn.where(x > 0, 1, fn.where(x < 0, -1, x))


def rounded(name: str, x: Tensor) -> Tensor:
    return elementwise(name, x) if x.kind == "float" else x


def softplus(x: Tensor) -> Tensor:
    return fn.maximum(x, 0) + fn.log1p(fn.exp(-abs(x)))


def leaky_relu(x: Tensor, slope: Operand) -> Tensor:
    return fn.where(x < 0, x * slope, x)


def elu(x: Tensor, alpha: Operand) -> Tensor:
    return fn.where(x < 0, fn.expm1(x) * alpha, x)


def selu(x: Tensor) -> Tensor:
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


def hard_sigmoid(x: Tensor) -> Tensor:
    return fn.clip(0.2 * x + 0.5, 0, 1)


def is_nan(x: Tensor) -> Tensor:
    return fn.not_equal(x, x)


def is_infinite(x: Tensor) -> Tensor:
    return fn.equal(abs(x), np.inf) if x.kind == "float" else fn.full(x.shape, False, BOOL)


def is_finite(x: Tensor) -> Tensor:
    return abs(x) < np.inf if x.kind == "float" else fn.full(x.shape, True, BOOL)


_CONDITIONS: tuple[Callable[[Tensor, Tensor, float], Tensor], ...] = (
    lambda x, c, eps: abs(x - c) <= eps,
    lambda x, c, eps: abs(x - c) > eps,
    lambda x, c, eps: x < c,
    lambda x, c, eps: x > c,
    lambda x, c, eps: x <= c,
    lambda x, c, eps: x >= c,
    lambda x, c, eps: abs(x) < c,
    lambda x, c, eps: abs(x) > c,
    lambda x, c, eps: is_infinite(x),
    lambda x, c, eps: is_nan(x),
    lambda x, c, eps: fn.equal(x, c),
    lambda x, c, eps: fn.not_equal(x, c),
    lambda x, c, eps: abs(x) >= c,
    lambda x, c, eps: abs(x) <= c,
    lambda x, c, eps: is_finite(x),
    lambda x, c, eps: ~is_finite(x),
)


def meets_condition(x: Tensor, compare: Operand, eps: float, mode: float) -> Tensor:
    """One of Java's `Conditions`. As in libnd4j, `compare` and `eps` first take x's type."""
    require(mode in range(len(_CONDITIONS)), f"{mode:g} is not a valid condition mode")
    require_kind(x.dtype, ORDERED, "a condition")
    bound = as_tensors(x, compare)[1].astype(x.dtype)
    return _CONDITIONS[int(mode)](numeric(x), numeric(bound), eps)
