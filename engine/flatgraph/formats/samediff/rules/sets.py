"""Ops that treat an array as a collection of values."""

import numpy as np

from flatgraph.compose import sets
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import INT64, ORDERED, Array, widened
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace.tensor import Tensor, constant

_HASH_BLOCK = 32


@custom("unique_with_counts", compiled=False)
def unique_with_counts(a: Arguments, x: Tensor) -> list[Tensor]:
    """The values come in the order in which they are first seen."""
    found = sets.distinct(x)
    return [found.values, found.groups, found.counts]


@custom("unique", compiled=False)
def unique(a: Arguments, x: Tensor) -> list[Tensor]:
    return unique_with_counts(a, x)[:2]


@custom("listdiff", compiled=False)
def list_difference(a: Arguments, x: Tensor, excluded: Tensor) -> list[Tensor]:
    return sets.list_difference(x, excluded)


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
