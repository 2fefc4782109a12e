"""Places tensors in one arena, reusing the space of each after its last use."""

import bisect
from collections.abc import Collection, Sequence

import numpy as np

from flatgraph.ir.types import Array, TensorType
from flatgraph.ops import pieces
from flatgraph.plan.steps import round_up
from flatgraph.trace.tensor import Tensor

ALIGNMENT = 64


def aligned_zeros(type: TensorType) -> Array:
    raw = np.zeros(type.nbytes + ALIGNMENT, np.uint8)
    skip = -raw.ctypes.data % ALIGNMENT
    return raw[skip : skip + type.nbytes].view(type.dtype).reshape(type.shape)


class _FreeList:
    def __init__(self) -> None:
        self.size = 0
        # The gaps, which never touch each other.
        self._by_size: list[tuple[int, int]] = []
        self._stops: dict[int, int] = {}
        self._starts: dict[int, int] = {}

    def take(self, size: int) -> int:
        """From the smallest gap that fits, or else from the end."""
        index = bisect.bisect_left(self._by_size, (size, 0))
        if index < len(self._by_size):
            start = self._by_size[index][1]
            self.give(start + size, self._remove(start) - start - size)
            return start
        start = self._starts.get(self.size, self.size)
        if start < self.size:
            self._remove(start)
        self.size = start + size
        return start

    def give(self, start: int, size: int) -> None:
        if not size:
            return
        stop = start + size
        if stop in self._stops:
            stop = self._remove(stop)
        if start in self._starts:
            start = self._starts[start]
            self._remove(start)
        self._stops[start], self._starts[stop] = stop, start
        bisect.insort(self._by_size, (stop - start, start))

    def _remove(self, start: int) -> int:
        stop = self._stops.pop(start)
        del (
            self._starts[stop],
            self._by_size[bisect.bisect_left(self._by_size, (stop - start, start))],
        )
        return stop


def lay_out(uses: Sequence[Collection[Tensor]]) -> tuple[dict[Tensor, int], int]:
    """Each tensor's offset, and the arena's size. `uses` has the tensors that each step touches."""
    last_use = {tensor: index for index, tensors in enumerate(uses) for tensor in tensors}
    offsets: dict[Tensor, int] = {}
    free = _FreeList()
    for index, tensors in enumerate(uses):
        pieces.spend()
        sizes = {tensor: round_up(tensor.type.nbytes, ALIGNMENT) for tensor in tensors}
        for tensor, size in sizes.items():
            if tensor not in offsets:
                offsets[tensor] = free.take(size)
        for tensor, size in sizes.items():
            if last_use[tensor] == index:
                free.give(offsets[tensor], size)
    return offsets, free.size
