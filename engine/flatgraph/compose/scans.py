"""Running totals along an axis."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from flatgraph.ir.types import FLOAT64, FLOATS, NUMBERS, Kind, widened
from flatgraph.ops.primitive import normal_axis, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant


class Total(NamedTuple):
    accumulate: Callable[[Tensor, int], Tensor]
    of_nothing: float
    kinds: frozenset[Kind] = NUMBERS


def _delayed(x: Tensor, axis: int, steps: int, fill: float) -> Tensor:
    widths = [(steps if each == axis else 0, 0) for each in range(x.rank)]
    return fn.pad(fn.slice_axis(x, axis, 0, -steps), widths, fill)


def _by_doubling(x: Tensor, axis: int) -> Tensor:
    """Takes log2(n) passes. In float64, so that the order hardly shows."""
    sums = x.astype(FLOAT64) if x.kind == "float" else x
    for level in range((x.shape[axis] - 1).bit_length()):
        sums = sums + _delayed(sums, axis, 2**level, 0)
    return sums.astype(x.dtype)


def _in_order(combine: np.ufunc, x: Tensor, axis: int) -> Tensor:
    return constant(combine.accumulate(widened(x.value()), axis), x.dtype)


SUM = Total(_by_doubling, 0)
# These run in NumPy. Doubling could overflow in a stretch that an earlier zero should cancel.
PRODUCT = Total(partial(_in_order, np.multiply), 1)
LOG_SUM_EXP = Total(partial(_in_order, np.logaddexp), -np.inf, FLOATS)


def running(total: Total, x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    require_kind(x.dtype, total.kinds, "a running total")
    axis, step = normal_axis(axis, x.rank), -1 if reverse else 1
    if not x.size:
        return x
    ordered = fn.slice_axis(x, axis, None, None, step)
    terms = _delayed(ordered, axis, 1, total.of_nothing) if exclusive else ordered
    return fn.slice_axis(total.accumulate(terms, axis), axis, None, None, step)
