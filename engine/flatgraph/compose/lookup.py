"""Finds values in a fixed list of keys, in NumPy."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from flatgraph.ir.types import INT64, KINDS, STRING, Array, dtype_name
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_OBJECT, spend_on_sorting
from flatgraph.trace.tensor import Tensor

_INTEGER_BYTES = 32  # of one of Python's

_counted: ContextVar[list[int]] = ContextVar("sizes of tables")


@contextmanager
def counting_tables() -> Iterator[list[int]]:
    """Collects the bytes that each `Lookup` made inside it holds."""
    sizes: list[int] = []
    token = _counted.set(sizes)
    try:
        yield sizes
    finally:
        _counted.reset(token)


def text_bytes(array: Array) -> int:
    """What its strings take, beyond `nbytes`."""
    return sum(map(sys.getsizeof, array.flat)) if array.dtype == STRING else 0


class Lookup:
    """Of equal keys the last counts. NaN is a key like any other."""

    def __init__(self, keys: Array) -> None:
        self._dtype = keys.dtype
        if keys.dtype == STRING:
            self._by_text = dict(zip(keys.tolist(), itertools.count()))
            self.count = len(self._by_text)
            size = sys.getsizeof(self._by_text) + _INTEGER_BYTES * self.count + text_bytes(keys)
        else:
            self._sorted, from_end = np.unique(keys[::-1], return_index=True)
            self._places = keys.size - 1 - from_end
            self.count, size = self._sorted.size, self._sorted.nbytes + self._places.nbytes
        self.has_repeats = self.count < keys.size
        _counted.get([]).append(size)

    def positions(self, x: Tensor) -> Array:
        """-1 for a value that is not a key."""
        require(
            x.kind == KINDS[self._dtype], f"the keys are {dtype_name(self._dtype)}, not {x.type}"
        )
        values = x.value().reshape(-1)
        if x.dtype == STRING:
            fn.spend(PER_OBJECT * x.size)
            found = map(self._by_text.get, values, itertools.repeat(-1))
            return np.fromiter(found, INT64, x.size).reshape(x.shape)
        if not self._sorted.size:
            return np.full(x.shape, -1)
        spend_on_sorting(x.size, self._sorted.size)
        near = np.minimum(self._sorted.searchsorted(values), self._sorted.size - 1)
        keys = self._sorted[near]
        is_key = (keys == values) | (np.isnan(keys) & np.isnan(values))
        return np.where(is_key, self._places[near], -1).reshape(x.shape)
