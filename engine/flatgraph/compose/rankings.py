"""Picks elements by their rank, in NumPy. NaN ranks above everything."""

import math

import numpy as np

from flatgraph.ir.types import INT64, ORDERED, Array, widened
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import spend_on_sorting
from flatgraph.trace.tensor import Tensor, constant


def rows_of(x: Tensor) -> Array:
    require_kind(x.dtype, ORDERED, "ranking")
    require(x.rank > 0, "ranking needs an axis")
    return widened(x.value()).reshape(math.prod(x.shape[:-1]), x.shape[-1])


def nth_smallest(x: Tensor, n: int) -> Tensor:
    return constant(np.partition(rows_of(x), n, 1)[:, n].reshape(x.shape[:-1]), x.dtype)


def nth_element(x: Tensor, n: int, from_top: bool) -> Tensor:
    width = rows_of(x).shape[1]
    require(0 <= n < width, f"there is no element {n} among {width}")
    return nth_smallest(x, width - 1 - n if from_top else n)


def top_k(x: Tensor, k: int, axis: int = -1, largest: bool = True) -> list[Tensor]:
    """The values, best first, and their positions. Of equal ones the earlier comes first."""
    x = fn.move_axis(x, axis, -1)
    rows = rows_of(x)
    require(0 <= k <= x.shape[-1], f"k is {k}, but must be from 0 to {x.shape[-1]}")
    if 0 < 8 * k < x.shape[-1] and not np.isnan(rows).any():
        found = _best_unordered(rows, k, largest)
        found = np.take_along_axis(found, _order(np.take_along_axis(rows, found, 1), largest), 1)
    else:
        found = _order(rows, largest)[:, :k]
    results = constant(np.take_along_axis(rows, found, 1), x.dtype), constant(found, INT64)
    return [fn.move_axis(fn.reshape(y, (*x.shape[:-1], k)), -1, axis) for y in results]


def _order(rows: Array, descending: bool) -> Array:
    spend_on_sorting(rows.size, rows.shape[1])
    if not descending:
        return np.argsort(rows, 1, kind="stable")
    return np.asarray(rows.shape[1] - 1 - np.argsort(rows[:, ::-1], 1, kind="stable")[:, ::-1])


def _best_unordered(rows: Array, k: int, largest: bool) -> Array:
    """Positions, found without sorting a whole row."""
    fn.reserve(rows.shape, INT64)
    place = rows.shape[1] - k if largest else k - 1
    bar = np.partition(rows, place, 1)[:, place, None]
    taken = rows >= bar if largest else rows <= bar
    if np.count_nonzero(taken) > k * len(rows):
        ties = rows == bar
        room = k - (taken & ~ties).sum(1, keepdims=True)
        taken &= ~ties | (ties.cumsum(1) <= room)
    return np.nonzero(taken)[1].reshape(-1, k)
