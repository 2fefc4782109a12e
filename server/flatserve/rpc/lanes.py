"""Threads for one kind of call, so that slow calls of one kind never hold up another kind."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import grpc

from flatgraph import LimitExceededError

T = TypeVar("T")

_IDLE_SECONDS = 30
# In a full lane, a call that has sent nothing for this long gives way to a new one.
_PATIENCE_SECONDS = 0.5

_thread_state = threading.local()


def arrival_time() -> float:
    """When the call on this thread reached the server, by `time.perf_counter`."""
    arrival: float = _thread_state.arrival
    return arrival


class _Worker:
    def __init__(self) -> None:
        self.job: Callable[[], None] | None = None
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
        self._receiving: dict[grpc.ServicerContext, float] = {}  # the longest wait first
        self.calls = 0

    def check_room(self) -> None:
        if self.calls >= self._capacity and (
            self._may_idle or not self.cancel_silent(_PATIENCE_SECONDS, most=1)
        ):
            raise LimitExceededError(self._full)

    def receive(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes | None:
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

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        job = partial(_run, future, time.perf_counter(), partial(fn, *args, **kwargs))
        with self._lock:
            self.calls += 1
            worker = self._idle.pop() if self._idle else None
        if worker is not None:
            worker.job = job
            worker.alarm.release()
            return future
        worker = _Worker()
        worker.job = job
        try:
            name = f"flatserve-{self._name}"
            threading.Thread(target=self._work, args=(worker,), name=name, daemon=True).start()
        except RuntimeError:
            # Out of threads. An error here would end grpcio's only polling thread.
            with self._lock:
                self.calls -= 1
            return _last_resort.submit(_run_now, time.perf_counter(), partial(fn, *args, **kwargs))
        return future

    def _work(self, worker: _Worker) -> None:
        while worker.job is not None:
            worker.job()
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


def _run(future: Future[T], arrival: float, work: Callable[[], T]) -> None:
    try:
        future.set_result(_run_now(arrival, work))
    except Exception as error:
        future.set_exception(error)


def _run_now(arrival: float, work: Callable[[], T]) -> T:
    _thread_state.arrival = arrival
    return work()


_last_resort = ThreadPoolExecutor(1, "flatserve-spare")
_last_resort.submit(int)  # its thread is made while there are threads to be had
