"""Finds values in a fixed list of keys."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from flatgraph.ir.types import KINDS, STRING, Array, dtype_name
from flatgraph.ops.lookup import Find, NumberKeys, TextKeys
from flatgraph.ops.primitive import require
from flatgraph.trace.tensor import Tensor, apply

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
        self._keys = TextKeys(keys) if keys.dtype == STRING else NumberKeys(keys)
        self.count = self._keys.count
        self.has_repeats = self.count < keys.size
        _counted.get([]).append(self._keys.nbytes + text_bytes(keys))

    def find(self, x: Tensor, is_strict: bool = False) -> Tensor:
        """-1 for a value that is not a key, or an error if it `is_strict`."""
        require(
            x.kind == KINDS[self._dtype], f"the keys are {dtype_name(self._dtype)}, not {x.type}"
        )
        return apply(Find(self._keys, is_strict), x.astype(self._keys.dtype))

    def positions(self, x: Tensor) -> Array:
        """For a rule in NumPy."""
        return self.find(x.pinned()).value()
