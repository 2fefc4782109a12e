"""Ops that pick elements by their rank."""

import math

import numpy as np

from flatgraph.compose import rankings
from flatgraph.formats.samediff.rules.reductions import as_rows, axes_or_all, sorted_axes
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import INT64, INTEGERS, Array
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import spend_on_sorting
from flatgraph.trace.tensor import Tensor, constant


def _top_positions(x: Tensor, k: int, by_value: bool) -> Array:
    """Where the k largest of each row are, in the order of their values or of their positions.

    Ties go as in ND4J. Past the first k positions a value counts only once, and a result that is
    ordered by value names the last position that holds each.
    """
    rows = rankings.rows_of(x)
    width = rows.shape[1]
    require(0 < k <= width, f"k is {k}, but must be from 1 to {width}")
    if k == 1:
        return np.asarray(rows.argmax(1)[:, None])
    spend_on_sorting(rows.size, width)
    order = np.argsort(rows, 1, kind="stable")
    ascending = np.take_along_axis(rows, order, 1)
    is_new = np.ones(rows.shape, bool)
    is_new[:, 1:] = ascending[:, 1:] != ascending[:, :-1]
    counts = is_new | (order < k)
    is_taken = counts & (np.cumsum(counts[:, ::-1], 1)[:, ::-1] <= k)
    if not by_value:
        return np.sort(order[is_taken].reshape(-1, k), 1)
    run_ends = np.flatnonzero(np.roll(is_new, -1, 1))
    last_of_run = run_ends[np.searchsorted(run_ends, np.flatnonzero(is_taken))]
    return np.asarray(order.reshape(-1)[last_of_run].reshape(-1, k)[:, ::-1])


@custom("top_k", compiled=False)
def top_k(a: Arguments, x: Tensor, count: Tensor | None = None) -> list[Tensor]:
    k = a.integer(0, 1) if count is None else count.integer()
    found = _top_positions(x, k, a.flag(0, True))
    values, shape = np.take_along_axis(rankings.rows_of(x), found, 1), (*x.shape[:-1], k)
    return [constant(values.reshape(shape), x.dtype), constant(found.reshape(shape), INT64)]


@custom("in_top_k", compiled=False)
def in_top_k(
    a: Arguments, predictions: Tensor, targets: Tensor, count: Tensor | None = None
) -> Tensor:
    require_kind(targets.dtype, INTEGERS, "a target")
    require(
        predictions.rank == 2 and targets.shape == predictions.shape[:1],
        f"there must be a target for each row, not {targets.type} for {predictions.type}",
    )
    k = a.integer(0) if count is None else count.integer()
    found = _top_positions(predictions, min(k, predictions.shape[1]), by_value=True)
    return constant((found == targets.value()[:, None]).any(1))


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
