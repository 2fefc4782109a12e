"""Places tensors in one arena, reusing the space of each after its last use."""

import bisect
from collections.abc import Collection, Sequence

import numpy as np

from flatgraph.ir.types import Array, TensorType
from flatgraph.ops import interruptible
from flatgraph.plan.steps import round_up
from flatgraph.sizes import larger, typical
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
    """Each tensor's offset, and the arena's size. `uses` has the tensors that each step touches.

    Typical sizes decide which tensor lies above which. Each then starts where the highest of those
    below it ends, which is right for all sizes.
    """
    last_use = {tensor: index for index, tensors in enumerate(uses) for tensor in tensors}
    sizes = {x: round_up(x.type.nbytes, ALIGNMENT) for x in last_use}
    free = _FreeList()
    places: dict[Tensor, tuple[int, int]] = {}  # a typical offset, and a number to break ties
    live: list[tuple[tuple[int, int], Tensor]] = []
    below: dict[Tensor, list[Tensor]] = {x: [] for x in last_use}
    for index, tensors in enumerate(uses):
        interruptible.spend()
        typical_sizes = {x: max(typical(sizes[x]), ALIGNMENT) for x in tensors}
        for x, size in typical_sizes.items():
            if x not in places:
                place = places[x] = free.take(size), len(places)
                # Its two neighbours are enough, since the other live tensors are in order already.
                at = bisect.bisect(live, (place,))
                below[x] += [lower for _, lower in live[max(at - 1, 0) : at]]
                for _, upper in live[at : at + 1]:
                    below[upper].append(x)
                live.insert(at, (place, x))
        for x, size in typical_sizes.items():
            if last_use[x] == index:
                free.give(places[x][0], size)
                del live[bisect.bisect(live, (places[x],))]

    offsets: dict[Tensor, int] = {}
    for x in sorted(places, key=places.__getitem__):
        interruptible.spend()
        offsets[x] = _highest([offsets[lower] + sizes[lower] for lower in below[x]])
    covered = {lower for lowers in below.values() for lower in lowers}
    return offsets, _highest([offsets[x] + sizes[x] for x in places if x not in covered])


def _highest(ends: Sequence[int]) -> int:
    return larger(0, *{id(end): end for end in ends}.values())
