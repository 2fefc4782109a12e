"""Picks elements by their rank. NaN ranks above everything."""

import math

import numpy as np

from flatgraph.compose.shapes import positions
from flatgraph.ir.types import FLOAT32, ORDERED, Array, is_half, widened
from flatgraph.ops.primitive import require, require_kind
from flatgraph.ops.rankings import TopK
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, apply, constant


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
    rows = fn.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
    found = apply(TopK(k, largest), rows.astype(FLOAT32) if is_half(x.dtype) else rows)
    found = fn.reshape(found, (*x.shape[:-1], k))
    return [fn.move_axis(y, -1, axis) for y in (taken_from_rows(x, found), found)]


def taken_from_rows(x: Tensor, found: Tensor) -> Tensor:
    """For positions on the last axis, which must be inside it."""
    if x.rank > 1:
        starts = positions(math.prod(x.shape[:-1])) * x.shape[-1]
        found = found + fn.reshape(starts, (*x.shape[:-1], 1))
    return fn.gather(fn.reshape(x, [x.size]), found)
