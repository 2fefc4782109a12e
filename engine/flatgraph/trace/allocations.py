"""Counts the bytes of the arrays that a trace has made and that something still holds."""

import weakref

from flatgraph.ir.constant import SMALL_BYTES, buffer_of
from flatgraph.ir.types import Array
from flatgraph.sizes import example

_FEWEST_SWEPT = 64


class AllocationTracker:
    def __init__(self) -> None:
        self.elsewhere = 0  # bytes that the run holds outside this trace
        self._entries: dict[int, tuple[weakref.ref[Array], int]] = {}
        self._bytes = 0  # an upper bound: it includes arrays freed since the last sweep
        self._next_sweep = _FEWEST_SWEPT

    def add(self, array: Array) -> None:
        buffer = buffer_of(array)
        if buffer.nbytes > SMALL_BYTES:
            _, replaced = self._entries.get(id(buffer), (None, 0))
            self._entries[id(buffer)] = weakref.ref(buffer), buffer.nbytes
            self._bytes += buffer.nbytes - replaced
            if len(self._entries) >= self._next_sweep:
                self.held()

    def held(self) -> int:
        self._entries = {key: x for key, x in self._entries.items() if x[0]() is not None}
        self._bytes = sum(size for _, size in self._entries.values())
        self._next_sweep = 2 * len(self._entries) + _FEWEST_SWEPT
        return self._bytes + self.elsewhere

    def most_held(self) -> int:
        """A quick upper bound, for the request that is being planned."""
        return self._bytes + example(self.elsewhere)

    def exceeds(self, size: int) -> bool:
        return self._bytes + self.elsewhere > size and self.held() > size
