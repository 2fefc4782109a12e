"""The process's resident memory: the last guard, behind the limits on each of its uses."""

import ctypes
import sys
import time

import psutil

from flatgraph import LimitExceededError
from flatserve.observability import logs

# glibc keeps freed blocks of up to 32 MiB for reuse, in a heap for each of many threads.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
_SECONDS_BETWEEN_TRIMS = 1


def return_freed_memory() -> None:
    if _trim is not None:
        _trim(ctypes.c_size_t(0))


class MemoryGuard:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.is_short = False
        self._process = psutil.Process()
        self._next_trim = 0.0

    def measure(self) -> None:
        resident = self._process.memory_info().rss
        if resident > self.limit and time.monotonic() >= self._next_trim:
            return_freed_memory()
            self._next_trim = time.monotonic() + _SECONDS_BETWEEN_TRIMS
            resident = self._process.memory_info().rss
        if resident > self.limit and not self.is_short:
            logs.warning("refusing work until memory is free", resident=resident, limit=self.limit)
        self.is_short = resident > self.limit

    def check(self) -> None:
        if self.is_short:
            raise LimitExceededError(
                f"the server holds more than its {self.limit} bytes of memory (--max-memory)"
            )
