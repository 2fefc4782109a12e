"""The arenas that runs borrow. All graphs share them, so there are as many as runs at once."""

import numpy as np

from flatgraph.ir.types import Array, TensorType
from flatgraph.plan.memory import aligned_zeros

# One huge request should not pin its memory for the life of the process.
_LARGEST_KEPT = 512 * 2**20

_idle: list[Array] = []


def borrow(size: int) -> Array:
    try:
        arena = _idle.pop()
        if len(arena) >= size:
            return arena
    except IndexError:
        pass
    return aligned_zeros(TensorType(np.dtype(np.uint8), (size,)))


def give_back(arena: Array) -> None:
    if len(arena) <= _LARGEST_KEPT:
        _idle.append(arena)
