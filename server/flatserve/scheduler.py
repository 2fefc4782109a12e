"""Decides when a request runs: at once, after a bounded wait, or not at all.

The limits are for one graph, and all graphs together get twice as much. So a graph that is
swamped always leaves room for the others.
"""

import threading
import time
from dataclasses import dataclass

from flatgraph import DeadlineExceededError, LimitExceededError
from flatgraph.wire import Cancellation, CancelledError
from flatserve.limits import Limits

_GRAPHS_WORTH = 2
# gRPC cancels a call whose deadline passes, a moment before or after we see it pass.
_DEADLINE_SLACK = 0.05


@dataclass(slots=True)
class Usage:
    running: int = 0
    waiting: int = 0
    waiting_bytes: int = 0


class Caller(Cancellation):
    """Setting it stops the caller's run, or ends its wait for one."""

    __slots__ = ("alarm",)

    def __init__(self) -> None:
        super().__init__()
        self.alarm: threading.Event | None = None

    def set(self) -> None:
        self.flag[0] = 1
        if (alarm := self.alarm) is not None:
            alarm.set()


class Scheduler:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lock = threading.Lock()
        self.total = Usage()
        self._queue: dict[threading.Event, tuple[Usage, int]] = {}  # in order of arrival

    @property
    def most_requests(self) -> int:
        return _GRAPHS_WORTH * (self._limits.max_running + self._limits.max_queue)

    def begin(self, graph: Usage, size: int, timeout: float, caller: Caller) -> float:
        """Returns the seconds that it waited. Unless it raises, call `end` afterwards."""
        with self._lock:
            if self._start(graph):
                return 0
            self._check_room(graph, size)
            alarm = caller.alarm = threading.Event()
            self._queue[alarm] = graph, size
            self._count(graph, 1, size)
        start = time.perf_counter()
        if not caller.flag[0]:
            alarm.wait(min(timeout, threading.TIMEOUT_MAX))
        waited = time.perf_counter() - start
        with self._lock:
            if self._queue.pop(alarm, None) is None:
                return waited
            self._count(graph, -1, -size)
        if waited < timeout - _DEADLINE_SLACK:
            raise CancelledError("the call was cancelled while it waited to run")
        raise DeadlineExceededError("the deadline passed while the request waited to run")

    def end(self, graph: Usage) -> None:
        with self._lock:
            graph.running -= 1
            self.total.running -= 1
            for alarm, (waiting, size) in self._queue.items():
                if self._start(waiting):
                    del self._queue[alarm]
                    self._count(waiting, -1, -size)
                    alarm.set()
                    return

    def _start(self, graph: Usage) -> bool:
        most = self._limits.max_running
        if graph.running >= most or self.total.running >= _GRAPHS_WORTH * most:
            return False
        graph.running += 1
        self.total.running += 1
        return True

    def _count(self, graph: Usage, requests: int, size: int) -> None:
        for usage in (graph, self.total):
            usage.waiting += requests
            usage.waiting_bytes += size

    def _check_room(self, graph: Usage, size: int) -> None:
        for usage, worth in ((graph, 1), (self.total, _GRAPHS_WORTH)):
            if usage.waiting >= worth * self._limits.max_queue:
                raise LimitExceededError(
                    f"overloaded: {usage.waiting} requests are already waiting (--max-queue)"
                )
            if usage.waiting_bytes + size > worth * self._limits.max_queue_memory:
                raise LimitExceededError(
                    f"overloaded: there is no room for {size} more bytes of waiting requests "
                    "(--max-queue-memory)"
                )
