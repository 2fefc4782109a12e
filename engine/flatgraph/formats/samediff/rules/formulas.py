"""The elementwise formulas that legacy and custom ops share."""

from collections.abc import Callable

import numpy as np

from flatgraph.compose import activations
from flatgraph.compose.arithmetic import at_least_single, is_finite, is_infinite, is_nan
from flatgraph.formats.samediff.rules.registry import Arguments
from flatgraph.ir.types import BOOL, FLOAT32, INT32, INT64, INTEGERS, KINDS, ORDERED, DType
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Operand, Tensor, as_tensors, constant

FINITE_MODE, NOT_FINITE_MODE = 14, 15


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


def computable(x: Tensor) -> Tensor:
    """x in a type that a formula of several steps can work in, to be rounded once at its end."""
    require_kind(x.dtype, ORDERED, "arithmetic")
    return at_least_single(numeric(x))


def single(number: float) -> float:
    """A constant that libnd4j writes as a float literal, and so rounds even for doubles."""
    return float(np.float32(number))


def extremes(dtype: DType) -> tuple[float, float]:
    """The lowest and highest finite values."""
    require_kind(dtype, ORDERED, "a range of values")
    if KINDS[dtype] == "float":
        highest = float(np.nextafter(np.array(np.inf, dtype), np.array(0, dtype)))
        return -highest, highest
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _truncated(x: Tensor, dtype: DType) -> Tensor:
    """x86's conversion, which gives the lowest integer for NaN and for whatever does not fit."""
    lowest = extremes(dtype)[0]
    return fn.where(abs(x) < -float(lowest), x.astype(dtype), lowest)


def converted(x: Tensor, dtype: DType) -> Tensor:
    """C leaves floats outside an integer type's range open. This is what ND4J gives on x86."""
    if x.kind != "float" or KINDS[dtype] not in INTEGERS:
        return x.astype(dtype)
    x = computable(x)
    if dtype == np.uint64:
        upper_half = _truncated(x - 2.0**63, INT64) ^ extremes(INT64)[0]
        return fn.where(x >= 2.0**63, upper_half, _truncated(x, INT64)).astype(dtype)
    return _truncated(x, INT32 if np.can_cast(dtype, INT32) else INT64).astype(dtype)


def number_property(a: Arguments, name: str) -> float | None:
    value = a.property(name, None)
    return float(value) if isinstance(value, int | float) else None


def sign(x: Tensor) -> Tensor:
    return fn.where(x > 0, 1, fn.where(x < 0, -1, constant(0, x.dtype)))


def relu6(x: Tensor, cutoff: Operand) -> Tensor:
    """NaN becomes 6, as in ND4J."""
    raised = fn.maximum(x, cutoff)
    return fn.where(raised < 6, raised, 6)


def clip_by_value(x: Tensor, low: Operand, high: Operand) -> Tensor:
    return fn.where(x > high, high, fn.where(x < low, low, x))


def hard_sigmoid(x: Tensor) -> Tensor:
    return activations.hard_sigmoid(x, single(0.2), 0.5)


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


def is_replaced(a: Arguments, x: Tensor) -> Tensor:
    """The condition of the replacing ops, for which NaN counts as finite."""
    mode = a.float(3)
    if mode in (FINITE_MODE, NOT_FINITE_MODE):
        return ~is_infinite(x) if mode == FINITE_MODE else is_infinite(x)
    return meets_condition(x, a.float(0), a.float(2), mode)
