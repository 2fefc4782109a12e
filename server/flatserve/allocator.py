"""Sets up the C library's allocator, so that memory which has been freed can be given back."""

import ctypes
import os
import sys

_M_ARENA_MAX = -8  # from glibc's malloc.h


def use_one_heap() -> None:
    """Before any thread starts.

    glibc gives threads heaps of their own, and `malloc_trim` leaves up to 64 MiB at the end of
    each. The GIL keeps most allocations apart already.
    """
    if sys.platform == "linux" and "MALLOC_ARENA_MAX" not in os.environ:
        os.environ["MALLOC_ARENA_MAX"] = "1"  # for the workers
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)
