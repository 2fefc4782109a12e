"""Threads for one kind of call, so that slow calls of one kind never hold up another kind."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol, TypeAlias

from flatgraph import LimitExceededError
from flatserve.observability import logs

# When it arrived, and the call to make.
_Job: TypeAlias = tuple[float, Callable[..., object], tuple[Any, ...], dict[str, Any]]

_IDLE_SECONDS = 30
# In a full lane, a call that has sent nothing for this long gives way to a new one.
_PATIENCE_SECONDS = 0.5

_thread_state = threading.local()


class Cancellable(Protocol):
    """A gRPC call's context, or an HTTP request."""

    def cancel(self) -> object: ...


class _HandedOver(Future[Any]):
    """grpcio uses a call's future only to count calls, for a limit that we do not set."""

    def add_done_callback(self, fn: Callable[[Future[Any]], object]) -> None:
        fn(self)


_HANDED_OVER = _HandedOver()
_HANDED_OVER.set_result(None)


def arrival_time() -> float:
    """When the call on this thread reached the server, by `time.perf_counter`."""
    arrival: float = _thread_state.arrival
    return arrival


def wake_without_preempting() -> None:
    """For this thread and those that it starts, if they are confined to one core.

    There, a thread that is handed a call preempts the one that has the GIL, only to go back to
    sleep. Linux's batch policy lets the waker finish first, and is otherwise the usual one.
    """
    if sys.platform == "linux" and len(os.sched_getaffinity(0)) == 1:
        with suppress(OSError):  # a sandbox may forbid it
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class _Worker:
    def __init__(self) -> None:
        self.job: _Job | None = None
        self.alarm = threading.Lock()
        self.alarm.acquire()


class Lane(ThreadPoolExecutor):
    """Every call gets a thread at once, so a caller that is slow to send holds up nobody.

    It is a ThreadPoolExecutor because grpcio takes no other. That class would keep all the
    threads of a burst for ever, and use them in turn, each with a cold cache.
    """

    def __init__(self, name: str, capacity: int, full: str, may_idle: bool = False) -> None:
        """`full` is the message of a refusal. With `may_idle`, silence is no fault of a call."""
        super().__init__(1)
        self._name, self._capacity, self._full, self._may_idle = name, capacity, full, may_idle
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._receiving: dict[Cancellable, float] = {}  # the longest wait first
        self.calls = 0

    def check_room(self) -> None:
        if self.calls >= self._capacity and (
            self._may_idle or not self.cancel_silent(_PATIENCE_SECONDS, most=1)
        ):
            raise LimitExceededError(self._full)

    def receive(self, messages: Iterator[bytes], context: Cancellable) -> bytes | None:
        self._receiving[context] = time.monotonic()
        try:
            return next(messages, None)
        finally:
            self._receiving.pop(context, None)

    def cancel_silent(self, seconds: float, most: int | None = None) -> int:
        """Cancels calls that have waited this long for a message, and says how many."""
        began_before = time.monotonic() - seconds
        silent = [c for c, since in self._receiving.copy().items() if since <= began_before][:most]
        for context in silent:
            self._receiving.pop(context, None)
            context.cancel()
        return len(silent)

    def submit(self, fn: Callable[..., object], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """The future says only that a thread has the call."""
        job = time.perf_counter(), fn, args, kwargs
        with self._lock:
            self.calls += 1
            worker = self._idle.pop() if self._idle else None
        if worker is not None:
            worker.job = job
            worker.alarm.release()
            return _HANDED_OVER
        worker = _Worker()
        worker.job = job
        try:
            name = f"flatserve-{self._name}"
            threading.Thread(target=self._work, args=(worker,), name=name, daemon=True).start()
        except RuntimeError:
            # Out of threads. An error here would end grpcio's only polling thread.
            with self._lock:
                self.calls -= 1
            _last_resort.submit(_run, job)
        return _HANDED_OVER

    def _work(self, worker: _Worker) -> None:
        while worker.job is not None:
            _run(worker.job)
            worker.job = None
            with self._lock:
                self.calls -= 1
                self._idle.append(worker)
            if not worker.alarm.acquire(timeout=_IDLE_SECONDS):
                with self._lock:
                    if worker in self._idle:
                        self._idle.remove(worker)
                        return
                worker.alarm.acquire()


def _run(job: _Job) -> None:
    _thread_state.arrival, work, arguments, options = job
    try:
        work(*arguments, **options)
    except Exception:
        logs.bug("a call failed outside its handler")


_last_resort = ThreadPoolExecutor(1, "flatserve-spare")
_last_resort.submit(int)  # its thread is made while there are threads to be had
