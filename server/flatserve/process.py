"""Decides when Python's full garbage collection runs.

One stops every thread while it visits all the objects of all graphs, which takes tens of
milliseconds. Left to itself it runs whenever the heap has grown by a quarter: that is, again and
again during a load. Young objects are collected as usual.
"""

import gc
import time
from typing import Self

_NEVER = 2**30
_USUAL_SECONDS, _LONGEST_SECONDS, _SECONDS_WHEN_SHORT = 30, 300, 1


class FullCollections:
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
