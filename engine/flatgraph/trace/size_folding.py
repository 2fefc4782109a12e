"""Works out small tensors of sizes, such as shapes, while a graph is traced.

Their elements are kept in object arrays, as Python's numbers, `Size`s and `Real`s.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np

from flatgraph.ir.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, Array, DType, TensorType
from flatgraph.ops.elementwise import CheckDivisor, Map
from flatgraph.ops.movement import Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose
from flatgraph.ops.primitive import Primitive, require
from flatgraph.ops.reductions import Reduce
from flatgraph.sizes import (
    Real,
    Size,
    at_least,
    concrete,
    is_count,
    larger,
    same,
    smaller,
    surely_at_least,
)
from flatgraph.sizes.operators import Operator

MOST_ELEMENTS = 64
_DTYPES = BOOL, INT32, INT64, FLOAT32, FLOAT64


class _UnfoldableError(Exception):
    pass


def can_hold_sizes(type: TensorType) -> bool:
    count = type.size
    return type.dtype in _DTYPES and not isinstance(count, Size) and count <= MOST_ELEMENTS


def as_elements(numbers: Sequence[object], shape: Sequence[int]) -> Array:
    elements = np.empty(len(numbers), object)
    for index, number in enumerate(numbers):  # at once, NumPy would read each as a number
        elements[index] = number
    return elements.reshape(shape)


def fold(op: Primitive, operands: Sequence[Array], dtype: DType, may_guard: bool) -> Array | None:
    """None if it must be left to the run. A comparison that is in doubt needs `may_guard`."""
    try:
        match op:
            case Reshape() | Transpose() | Broadcast() | Slice() | Concat() | Pad():
                return _moved(concrete(op), operands)
            case Gather() if may_guard or not any(isinstance(i, Size) for i in operands[1].flat):
                return op.evaluate(operands[0], operands[1].astype(INT64))
            case CheckDivisor():
                require(all(n != 0 for n in operands[0].flat), "integer division by zero")
                return operands[0]
            case Map() if len(op.instructions) == 1:
                function = _function(op.instructions[0].function, dtype, may_guard)
                return _each(function, dtype, *operands)
            case Reduce() if op.reduction in _REDUCTIONS and dtype.kind in "ib":
                function = _function(_REDUCTIONS[op.reduction], dtype, may_guard)
                parts = np.split(operands[0], operands[0].shape[op.axis], op.axis)
                return reduce(lambda a, b: _each(function, dtype, a, b), parts).squeeze(op.axis)
    except (_UnfoldableError, ArithmeticError):
        pass
    return None


def _moved(op: Primitive, operands: Sequence[Array]) -> Array:
    numbers = [number for x in operands for number in x.flat]
    starts = np.cumsum([0, *(x.size for x in operands)])
    places = (
        np.arange(x.size).reshape(x.shape) + at for x, at in zip(operands, starts, strict=False)
    )
    chosen = np.asarray(op.evaluate(*map(np.asarray, places)))
    return as_elements([numbers[place] for place in chosen.flat], chosen.shape)


def _each(function: Callable[..., Any], dtype: DType, *operands: Array) -> Array:
    spread = np.broadcast_arrays(*operands)
    results = [
        in_dtype(function(*row), dtype) for row in zip(*(x.flat for x in spread), strict=True)
    ]
    return as_elements(results, spread[0].shape)


def in_dtype(number: Any, dtype: DType) -> Any:
    """As a cast would give it."""
    if isinstance(number, float) and not math.isfinite(number):
        raise OverflowError(f"{number} is no size")
    if dtype == BOOL:
        return bool(number != 0)
    if dtype.kind == "i":
        whole = math.trunc(number)
        if not np.iinfo(dtype).min <= whole <= np.iinfo(dtype).max:
            raise OverflowError(f"{whole} does not fit {dtype}")
        return whole
    if isinstance(number, Size):
        if dtype == FLOAT32 and not -(2**53) <= number <= 2**53:  # it would be rounded twice
            raise OverflowError(f"{number} is too large")
        number = Real.of(number)
    if isinstance(number, Real):
        return number.through(Operator.TO_SINGLE) if dtype == FLOAT32 else number
    if not math.isfinite(rounded := float(dtype.type(number))):
        raise OverflowError(f"{number} is not finite in {dtype}")
    return rounded


def _quotient(a: int, b: int) -> int:
    """Toward zero."""
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


def _root(x: float) -> float:
    if x < 0:
        raise _UnfoldableError
    return x.through(Operator.REAL_ROOT) if isinstance(x, Real) else math.sqrt(x)


def _is_sure(a: Any, b: Any, function: str) -> bool:
    """Whether comparing them adds no guard."""
    if isinstance(a, Real) or isinstance(b, Real):
        return False
    if function.endswith("equal") and function != "less_equal":
        return same(a, b) or surely_at_least(a, b + 1) or surely_at_least(b, a + 1)
    return not isinstance(at_least(b, a) if function == "less_equal" else at_least(a, b), Size)


def _may_go_either_way(a: Any, b: Any) -> bool:
    """As an image's two sides may, or a count and its cap. A guard would then double the plans."""
    return is_count(a) or is_count(b) or (type(a) is type(b) and isinstance(a, Size | Real))


def _extreme(name: str, a: Any, b: Any) -> Any:
    """It adds no guard."""
    if not isinstance(a, Real):
        return (larger if name == "maximum" else smaller)(a, b)
    is_less = a.algebra.apply(Operator.REAL_LESS, a.bits, b.bits, (0, 1))
    takes_second = is_less if name == "maximum" else 1 - is_less
    return a * (1 - takes_second) + b * takes_second


_COMPARING: dict[str, Callable[[Any, Any], Any]] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "maximum": lambda a, b: a if a >= b else b,
    "minimum": lambda a, b: b if a >= b else a,
}
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "abs": abs,
    "cast": lambda x: x,
    "where": lambda condition, a, b: a if condition else b,
}
_BY_KIND: dict[str, dict[str, Any]] = {
    "b": {"not": operator.not_, "and": operator.and_, "or": operator.or_, "xor": operator.xor},
    "i": {"divide": _quotient, "fmod": lambda a, b: a - _quotient(a, b) * b},
    "f": {"divide": operator.truediv, "floor": math.floor, "ceil": math.ceil, "sqrt": _root},
}
_REDUCTIONS = {"sum": "add", "product": "multiply", "max": "maximum", "min": "minimum"}


def _function(name: str, dtype: DType, may_guard: bool) -> Callable[..., Any]:
    def compare(a: Any, b: Any) -> Any:
        if name in ("maximum", "minimum") and _may_go_either_way(a, b):
            return _extreme(name, a, b)
        if not (may_guard or _is_sure(a, b, name)):
            raise _UnfoldableError
        return _COMPARING[name](a, b)

    found = (
        compare if name in _COMPARING else _ON_NUMBERS.get(name) or _BY_KIND[dtype.kind].get(name)
    )
    if found is None:
        raise _UnfoldableError
    return cast("Callable[..., Any]", found)
