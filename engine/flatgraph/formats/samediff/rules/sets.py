"""Ops that treat an array as a collection of values."""

import numpy as np

from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import BOOL, INT64, ORDERED, STRING, Array, widened
from flatgraph.ops.primitive import require, require_kind, require_one_dtype
from flatgraph.trace.costs import spend_on_sorting
from flatgraph.trace.tensor import Tensor, constant

_HASH_BLOCK = 32


@custom("unique_with_counts", compiled=False)
def unique_with_counts(a: Arguments, x: Tensor) -> list[Tensor]:
    """The values come in the order in which they are first seen."""
    spend_on_sorting(x.size)
    flat = x.value().reshape(-1)
    _, firsts, groups, counts = np.unique(widened(flat), True, True, True, equal_nan=False)
    order = np.argsort(firsts)
    return [
        constant(flat[firsts[order]]),
        constant(np.argsort(order)[groups], INT64),
        constant(counts[order], INT64),
    ]


@custom("unique", compiled=False)
def unique(a: Arguments, x: Tensor) -> list[Tensor]:
    return unique_with_counts(a, x)[:2]


def _is_among(values: Array, others: Array) -> Array:
    if values.dtype != STRING:
        return np.isin(values, others)
    members = set(others.tolist())  # np.isin would compare every pair
    return np.array([text in members for text in values], BOOL)


@custom("listdiff", compiled=False)
def list_difference(a: Arguments, x: Tensor, excluded: Tensor) -> list[Tensor]:
    require_one_dtype(x.type, excluded.type)
    require(x.rank == excluded.rank == 1, f"lists are vectors, not {x.type} and {excluded.type}")
    spend_on_sorting(x.size + excluded.size)
    kept = np.flatnonzero(~_is_among(widened(x.value()), widened(excluded.value())))
    return [constant(x.value()[kept]), constant(kept, INT64)]


def _block_hashes(values: Array) -> Array:
    """Java's list hash of each block. In ND4J blocks start as far apart as there are blocks."""
    values = widened(values)
    words = (values.view(f"i{values.itemsize}") if values.dtype.kind == "f" else values).astype(
        INT64
    )
    count = -(-words.size // _HASH_BLOCK)
    starts, hashes = np.arange(count) * count, np.ones(count, INT64)
    for offset in range(_HASH_BLOCK):
        places = starts + offset
        hashes = np.where(
            places < words.size, hashes * 31 + words.take(places, mode="clip"), hashes
        )
    return hashes


@custom("hashcode", compiled=False)
def hashcode(a: Arguments, x: Tensor) -> Tensor:
    require_kind(x.dtype, ORDERED, "a hash code")
    require(x.size, "an empty array has no hash code")
    hashes = _block_hashes(x.value().reshape(-1))
    # With more than one block, ND4J answers with the first hash of the last level but one.
    while hashes.size > _HASH_BLOCK:
        hashes = _block_hashes(hashes.astype(x.dtype))
    return constant(hashes[0], INT64)
