"""The arenas that runs borrow. All graphs share them, and large ones are kept only while in use."""

import os
import threading
import time

import numpy as np

from flatgraph.ir.types import Array, TensorType
from flatgraph.plan.memory import aligned_zeros

IDLE_SECONDS = 10.0
_LARGEST_SMALL = 2**20
_MOST_IDLE_BYTES = 2**30

_small: list[Array] = []  # as many as there have been runs at once


def borrow(size: int) -> Array:
    if size > _LARGEST_SMALL:
        arena = _large.take(size)
    else:
        try:
            arena = _small.pop()
        except IndexError:
            arena = None
    if arena is not None and len(arena) >= size:
        return arena
    return aligned_zeros(TensorType(np.dtype(np.uint8), (size,)))


def give_back(arena: Array) -> None:
    if len(arena) <= _LARGEST_SMALL:
        _small.append(arena)
    else:
        _large.keep(arena)


def idle_arena_bytes() -> int:
    return _large.idle_bytes()


def free_idle_arenas() -> bool:
    """Whether there were any."""
    return _large.free_all()


class LargeArenas:
    """A thread frees each one that has been idle for a while, and ends when there are none."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._idle: list[tuple[float, Array]] = []  # with when each came back, the oldest first
        self._lock = threading.Lock()
        self._is_swept = False

    def take(self, size: int) -> Array | None:
        """Never one much too large, which light traffic would then keep alive."""
        with self._lock:
            fitting = [(len(x), -i) for i, (_, x) in enumerate(self._idle) if size <= len(x)]
            if fitting and min(fitting)[0] <= 4 * size:
                return self._idle.pop(-min(fitting)[1])[1]
            # The new arena takes the place of a smaller one, so growing requests leave no trail.
            smaller = [(len(x), i) for i, (_, x) in enumerate(self._idle) if len(x) < size]
            if smaller:
                del self._idle[max(smaller)[1]]
            return None

    def keep(self, arena: Array) -> None:
        if len(arena) > _MOST_IDLE_BYTES:
            return
        with self._lock:
            self._idle.append((time.monotonic(), arena))
            while self.idle_bytes() > _MOST_IDLE_BYTES:
                del self._idle[0]
            if not self._is_swept:
                threading.Thread(target=self._sweep, name="flatgraph-arenas", daemon=True).start()
                self._is_swept = True

    def free_all(self) -> bool:
        with self._lock:
            idle, self._idle = self._idle, []
        return bool(idle)

    def idle_bytes(self) -> int:
        return sum(len(arena) for _, arena in self._idle)

    def _sweep(self) -> None:
        while True:
            time.sleep(IDLE_SECONDS / 4)
            with self._lock:
                while self._idle and time.monotonic() - self._idle[0][0] >= IDLE_SECONDS:
                    del self._idle[0]
                if not self._idle:
                    self._is_swept = False
                    return


_large = LargeArenas()
if hasattr(os, "register_at_fork"):  # the child has no sweeper, which may have held the lock
    os.register_at_fork(after_in_child=_large._forget)
