"""Ops that pick elements by their rank."""

import math

import numpy as np

from flatgraph.compose import rankings
from flatgraph.formats.samediff.rules.reductions import as_rows, axes_or_all, sorted_axes
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import INT64, INTEGERS
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant


@custom("top_k")
def top_k(a: Arguments, x: Tensor, count: Tensor | None = None) -> list[Tensor]:
    """Unsorted results are in the order of their positions."""
    # libnd4j's one integer argument is k. Java's TopK writes two: whether to sort, and then k.
    *sorts, k = a.integers[:2] or (1,)
    values, found = rankings.top_k(x, k if count is None else count.integer())
    if a.flag(0, all(sorts)):
        return [values, found]
    in_order, _ = rankings.top_k(found, found.shape[-1], largest=False)
    return [rankings.taken_from_rows(x, in_order), in_order]


@custom("in_top_k", compiled=False)
def in_top_k(
    a: Arguments, predictions: Tensor, targets: Tensor, count: Tensor | None = None
) -> Tensor:
    k = a.integer(0) if count is None else count.integer()
    require_kind(targets.dtype, INTEGERS, "a target")
    require(
        predictions.rank == 2 and targets.shape == predictions.shape[:1],
        f"there must be a target for each row, not {targets.type} for {predictions.type}",
    )
    rows, classes = rankings.rows_of(predictions), targets.astype(INT64).value()
    require(k > 0 and rows.shape[1], f"there is no top {k} of {rows.shape[1]} classes")
    # As in TensorFlow, classes that tie for the last place are all in.
    own = np.take_along_axis(rows, classes.clip(0, rows.shape[1] - 1)[:, None], 1)
    is_valid = (classes >= 0) & (classes < rows.shape[1]) & ~np.isnan(rows).any(1)
    return constant(is_valid & ((rows > own).sum(1) < k))


@custom("nth_element", compiled=False)
def nth_element(a: Arguments, x: Tensor, rank: Tensor) -> Tensor:
    return rankings.nth_element(x, rank.integer(), bool(a.integer(0, 0)))


@custom("percentile", compiled=False)
def percentile(a: Arguments, x: Tensor) -> Tensor:
    q, interpolation, axes = a.float(0), a.float(1, 2), axes_or_all(a.integers)
    require(0 <= q <= 100, f"a percentile is from 0 to 100, not {q:g}")
    require(interpolation in (0, 1, 2), f"{interpolation:g} is not a valid interpolation")
    rows, _ = as_rows(x, axes)
    last = rows.shape[-1] - 1
    require(last >= 0, "a percentile needs at least one element")
    # ND4J counts from the top and in float32, which decides the cases on a boundary.
    depth = float(np.float32(last) * np.float32(1 - float(np.float32(q)) / 100))
    steps = (math.ceil(depth), math.floor(depth), math.floor(depth + 0.5))[int(interpolation)]
    result = rankings.nth_smallest(rows, max(last - steps, 0))
    if not a.float(2, 0):
        return result
    chosen = sorted_axes(axes, x.rank)
    return fn.reshape(result, (1 if axis in chosen else size for axis, size in enumerate(x.shape)))
