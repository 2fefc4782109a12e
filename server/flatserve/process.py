"""Settings of the whole process, for one that does nothing but serve."""

import ctypes
import gc
import os
import sys
import time
from contextlib import suppress
from typing import Self

# A request takes the GIL several times. While another thread loads or plans a graph, each
# time would cost CPython's default of 5 ms.
_GIL_TURN_SECONDS = 0.0002
_MOST_OPEN_FILES = 2**20
_M_ARENA_MAX = -8  # from glibc's malloc.h
_NEVER = 2**30
_USUAL_SECONDS, _LONGEST_SECONDS, _SECONDS_WHEN_SHORT = 30, 300, 1

# glibc keeps freed blocks of up to 32 MiB for reuse.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def prepare_process() -> None:
    """Before any thread starts."""
    _use_one_heap()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own log is not JSON
    sys.setswitchinterval(_GIL_TURN_SECONDS)
    wake_without_preempting()
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
        with suppress(ValueError, OSError):  # macOS has a lower cap than it states
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _use_one_heap() -> None:
    """glibc gives threads heaps of their own, and `malloc_trim` leaves up to 64 MiB at the end of
    each. The GIL keeps most allocations apart already.
    """
    if sys.platform == "linux" and "MALLOC_ARENA_MAX" not in os.environ:
        os.environ["MALLOC_ARENA_MAX"] = "1"  # for the workers
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)


def most_open_files() -> int:
    if sys.platform == "win32":
        return _MOST_OPEN_FILES
    return min(os.sysconf("SC_OPEN_MAX"), _MOST_OPEN_FILES)


def wake_without_preempting() -> None:
    """For this thread and those that it starts, if they are confined to one core.

    There, a thread that is woken preempts the one that has the GIL, only to go back to sleep.
    Linux's batch policy lets the waker finish first, and is otherwise the usual one.
    """
    if sys.platform == "linux" and len(os.sched_getaffinity(0)) == 1:
        with suppress(OSError):  # a sandbox may forbid it
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def return_freed_memory() -> None:
    if _trim is not None:
        _trim(ctypes.c_size_t(0))


class FullCollections:
    """Decides when Python's full garbage collection runs. Young objects are collected as usual.

    One stops every thread while it visits all the objects of all graphs. Left to itself it runs
    whenever the heap has grown by a quarter: that is, again and again during a load.
    """

    def __enter__(self) -> Self:
        self._thresholds = gc.get_threshold()
        self._last = time.monotonic()
        gc.set_threshold(*self._thresholds[:2], _NEVER)
        return self

    def __exit__(self, *exception: object) -> None:
        gc.set_threshold(*self._thresholds)

    def run_if_due(self, is_loading: bool, is_short_of_memory: bool) -> None:
        if is_short_of_memory:
            interval = _SECONDS_WHEN_SHORT
        elif gc.get_count()[2]:  # something has grown old since the last one
            interval = _LONGEST_SECONDS if is_loading else _USUAL_SECONDS
        else:
            interval = _LONGEST_SECONDS
        if time.monotonic() - self._last >= interval:
            gc.collect()
            self._last = time.monotonic()
