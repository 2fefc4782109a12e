"""Runs a plan with a guard page after each tensor inside its arena, and not only after the arena.

No tensor shares memory with another there, and the memory starts as zeros, not as junk. So equal
answers also show that the usual layout overlaps no live tensors, and that nothing unset is read.
"""

import ctypes
import mmap
from unittest import mock

import numpy as np

from flatgraph.plan import planner
from tests.support.tracing import run_guarded

_SLOT = 4 * 2**20  # a guard page, then room that is never touched, then one tensor
LARGEST_TENSOR = _SLOT - mmap.PAGESIZE


def run_with_guarded_tensors(executor, inputs, outputs, timeout, seed):
    """The executor must be used for nothing else, and its memory limit must allow for the slots."""
    with mock.patch.object(planner, "lay_out", _lay_out):
        return run_guarded(executor, inputs, outputs, timeout, seed, _arena)


def _lay_out(uses):
    tensors = dict.fromkeys(x for step in uses for x in step)
    assert all(x.type.nbytes <= LARGEST_TENSOR for x in tensors)
    ends = {x: (index + 1) * _SLOT for index, x in enumerate(tensors)}
    return {x: end - x.type.nbytes for x, end in ends.items()}, len(ends) * _SLOT


def _arena(size):
    """The slots come last, after the tape's own frame."""
    count, frame = divmod(size, _SLOT)
    first = -(-frame // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = mmap.mmap(-1, first + count * _SLOT + mmap.PAGESIZE, mmap.MAP_PRIVATE)
    memory = np.frombuffer(pages, np.uint8)
    for index in range(count + 1):
        guard = ctypes.c_void_p(memory.ctypes.data + first + index * _SLOT)
        assert _LIBC.mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return memory[first - frame : -mmap.PAGESIZE]


_LIBC = ctypes.CDLL(None)
