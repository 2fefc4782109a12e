"""Treats an array as a collection of values, in NumPy. NaN equals nothing."""

from typing import NamedTuple

import numpy as np

from flatgraph.ir.types import BOOL, INT64, STRING, Array, widened
from flatgraph.ops.primitive import normal_axis, require, require_one_dtype
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import spend_on_sorting
from flatgraph.trace.tensor import Tensor, constant


class Distinct(NamedTuple):
    values: Tensor
    firsts: Tensor  # where each was first seen
    groups: Tensor  # which of them each element is
    counts: Tensor


def distinct(x: Tensor, axis: int | None = None, ascending: bool = False) -> Distinct:
    """Of the slices along `axis`, or else of the elements. In the order of first sight."""
    spend_on_sorting(x.size)
    x, axis = (fn.reshape(x, [x.size]), 0) if axis is None else (x, normal_axis(axis, x.rank))
    keys = _keys(np.moveaxis(widened(x.value()), axis, 0))
    _, firsts, groups, counts = np.unique(keys, True, True, True, equal_nan=False)
    if not ascending:
        order = np.argsort(firsts)
        firsts, groups, counts = firsts[order], np.argsort(order)[groups], counts[order]
    positions = (constant(each, INT64) for each in (firsts, groups, counts))
    return Distinct(constant(x.value().take(firsts, axis)), *positions)


def _keys(slices: Array) -> Array:
    """One for each slice, which sorts as the slice does."""
    if slices.ndim == 1 or not slices.size:
        return slices if slices.ndim == 1 else np.zeros(len(slices), BOOL)
    ranks = np.unique(slices.reshape(-1), return_inverse=True, equal_nan=False)[1]
    # Big-endian numbers sort as their bytes do.
    return ranks.astype(">u8").view(f"V{8 * slices[0].size}")


def list_difference(x: Tensor, excluded: Tensor) -> list[Tensor]:
    """The values that remain, and their positions."""
    require_one_dtype(x.type, excluded.type)
    require(x.rank == excluded.rank == 1, f"lists are vectors, not {x.type} and {excluded.type}")
    spend_on_sorting(x.size + excluded.size)
    kept = np.flatnonzero(~_is_among(widened(x.value()), widened(excluded.value())))
    return [constant(x.value()[kept]), constant(kept, INT64)]


def _is_among(values: Array, others: Array) -> Array:
    if values.dtype != STRING:
        return np.isin(values, others)
    members = set(others.tolist())  # np.isin would compare every pair
    return np.array([text in members for text in values], BOOL)
