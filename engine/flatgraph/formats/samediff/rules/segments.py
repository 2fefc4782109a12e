"""Reductions over the rows that share a segment id."""

from functools import partial

import numpy as np

from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import FLOAT64, INT64, INTEGERS, NUMBERS, Array, widened
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import spend_on_sorting
from flatgraph.trace.tensor import Tensor, constant

_COMBINERS: dict[str, np.ufunc] = {
    "max": np.maximum,
    "min": np.minimum,
    "prod": np.multiply,
    "sum": np.add,
    "mean": np.add,
    "sqrt_n": np.add,
}


def _segment_ids(x: Tensor, ids: Tensor) -> Array:
    require_kind(x.dtype, NUMBERS, "a segment reduction")
    require_kind(ids.dtype, INTEGERS, "a segment id")
    require(
        x.rank > 0 and ids.size == x.shape[0],
        f"there must be a segment id for each row, not {ids.type} for {x.type}",
    )
    numbers = ids.value().reshape(-1).astype(INT64)
    require(numbers.min(initial=0) >= 0, "a segment id cannot be negative")
    return numbers


def _reduce(kind: str, x: Tensor, ids: Array, count: int, vacant: float) -> Tensor:
    is_average = kind in ("mean", "sqrt_n")
    x = fn.floating(x) if is_average else x
    shape = (count, *x.shape[1:])
    fn.reserve(shape, x.dtype)
    result = np.full(shape, vacant, x.dtype)
    spend_on_sorting(ids.size)
    order = np.argsort(ids, kind="stable")
    present, starts, sizes = np.unique(ids[order], return_index=True, return_counts=True)
    dtype = FLOAT64 if x.kind == "float" else x.dtype
    totals = _COMBINERS[kind].reduceat(widened(x.value())[order], starts, 0, dtype)
    if is_average:
        totals = (totals.T / (sizes if kind == "mean" else np.sqrt(sizes))).T
    result[present] = totals
    return constant(result)


def _sorted(kind: str, a: Arguments, x: Tensor, ids: Tensor) -> Tensor:
    numbers = _segment_ids(x, ids)
    require((np.diff(numbers) >= 0).all(), "the segment ids must be sorted")
    return _reduce(kind, x, numbers, int(numbers.max(initial=-1)) + 1, int(kind == "prod"))


def _largest(x: Tensor) -> float:
    if x.kind != "float":
        return np.iinfo(x.dtype).max
    return float(np.nextafter(x.dtype.type(np.inf), x.dtype.type(0)))


def _unsorted(
    kind: str, a: Arguments, x: Tensor, ids: Tensor, segments: Tensor | None = None
) -> Tensor:
    numbers = _segment_ids(x, ids)
    count = a.integer(0) if segments is None else segments.integer()
    highest = int(numbers.max(initial=-1))
    require(highest < count, f"segment {highest} is not among {count} segments")
    lowest = 0 if x.kind == "uint" else -_largest(x)
    vacant = {"max": lowest, "min": _largest(x), "prod": 1}.get(kind, 0)
    return _reduce(kind, x, numbers, count, vacant)


for _kind in _COMBINERS:
    custom(f"unsorted_segment_{_kind}", compiled=False)(partial(_unsorted, _kind))
    if _kind != "sqrt_n":
        custom(f"segment_{_kind}", compiled=False)(partial(_sorted, _kind))
