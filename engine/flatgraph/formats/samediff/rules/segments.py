"""Reductions over the rows that share a segment id."""

from functools import partial

import numpy as np

from flatgraph.compose.segments import COMBINERS, largest_finite, reduce_segments
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import INT64, INTEGERS, NUMBERS, Array
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor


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
    x = fn.floating(x) if kind in ("mean", "sqrt_n") else x
    return reduce_segments(kind, x, ids, count, vacant)


def _sorted(kind: str, a: Arguments, x: Tensor, ids: Tensor) -> Tensor:
    numbers = _segment_ids(x, ids)
    require((np.diff(numbers) >= 0).all(), "the segment ids must be sorted")
    return _reduce(kind, x, numbers, int(numbers.max(initial=-1)) + 1, int(kind == "prod"))


def _unsorted(
    kind: str, a: Arguments, x: Tensor, ids: Tensor, segments: Tensor | None = None
) -> Tensor:
    numbers = _segment_ids(x, ids)
    count = a.integer(0) if segments is None else segments.integer()
    highest = int(numbers.max(initial=-1))
    require(highest < count, f"segment {highest} is not among {count} segments")
    lowest = 0 if x.kind == "uint" else -largest_finite(x)
    vacant = {"max": lowest, "min": largest_finite(x), "prod": 1}.get(kind, 0)
    return _reduce(kind, x, numbers, count, vacant)


for _kind in COMBINERS:
    custom(f"unsorted_segment_{_kind}", compiled=False)(partial(_unsorted, _kind))
    if _kind != "sqrt_n":
        custom(f"segment_{_kind}", compiled=False)(partial(_sorted, _kind))
