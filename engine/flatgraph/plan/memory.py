"""Places tensors in one arena, reusing the space of each after its last use."""

import bisect
from collections.abc import Collection, Sequence

import numpy as np

from flatgraph.ir.types import Array, TensorType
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
        self._gaps: list[tuple[int, int]] = []  # start and stop, in order, never touching

    def take(self, size: int) -> int:
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= size]
        if fitting:
            start, stop = min(fitting, key=lambda gap: gap[1] - gap[0])
            self._gaps.remove((start, stop))
            if stop > start + size:
                bisect.insort(self._gaps, (start + size, stop))
            return start
        start = self._gaps.pop()[0] if self._gaps and self._gaps[-1][1] == self.size else self.size
        self.size = start + size
        return start

    def give(self, start: int, size: int) -> None:
        stop, index = start + size, bisect.bisect(self._gaps, (start, start))
        if index < len(self._gaps) and self._gaps[index][0] == stop:
            stop = self._gaps.pop(index)[1]
        if index and self._gaps[index - 1][1] == start:
            index -= 1
            start = self._gaps.pop(index)[0]
        self._gaps.insert(index, (start, stop))


def lay_out(uses: Sequence[Collection[Tensor]]) -> tuple[dict[Tensor, int], int]:
    """Each tensor's offset, and the arena's size. `uses` has the tensors that each step touches."""
    last_use = {tensor: index for index, tensors in enumerate(uses) for tensor in tensors}
    offsets: dict[Tensor, int] = {}
    free = _FreeList()
    for index, tensors in enumerate(uses):
        sizes = {tensor: round_up(tensor.type.nbytes, ALIGNMENT) for tensor in tensors}
        for tensor, size in sizes.items():
            if tensor not in offsets:
                offsets[tensor] = free.take(size)
        for tensor, size in sizes.items():
            if last_use[tensor] == index:
                free.give(offsets[tensor], size)
    return offsets, free.size
