"""What every call shares: a thread to run on, its metrics, and errors turned into statuses."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

import grpc

from flatserve.errors import status_of
from flatserve.metrics import Metrics

T = TypeVar("T")
Behavior: TypeAlias = Callable[[Any, grpc.ServicerContext], Any]

_thread_state = threading.local()


class Workers(ThreadPoolExecutor):
    """A thread pool that notes when each call arrived, and how long it waited."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        arrival = time.perf_counter()

        def run() -> T:
            _thread_state.times = arrival, time.perf_counter() - arrival
            return fn(*args, **kwargs)

        return super().submit(run)


def on_pool(pool: ThreadPoolExecutor, behavior: Behavior) -> Behavior:
    """Runs a method on its own threads, so that slow calls of one kind do not hold up another."""

    def call(request: Any, context: grpc.ServicerContext) -> Any:
        return behavior(request, context)

    call.experimental_thread_pool = pool  # type: ignore[attr-defined]  # grpcio reads this
    return call


class Call:
    """One request, from its arrival to its status. A handler sets `series` once it has a graph."""

    __slots__ = ("_arrival", "_method", "_metrics", "message", "queue_seconds", "series", "status")

    def __init__(self, metrics: Metrics, method: str, arrival: float, queue_seconds: float) -> None:
        self._metrics = metrics
        self._method = method
        self._arrival = arrival
        self.queue_seconds = queue_seconds
        self.series = metrics.unnamed
        self.status = grpc.StatusCode.OK
        self.message = ""

    def __enter__(self) -> "Call":
        self._metrics.in_flight.inc()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Exception):
            self.status, self.message = status_of(error, self.series.graph)
        self._metrics.in_flight.dec()
        self.series.record_call(self._method, self.status, time.perf_counter() - self._arrival)
        return isinstance(error, Exception)


def single_reply(
    metrics: Metrics, method: str, handle: Callable[[Any, Call, grpc.ServicerContext], bytes]
) -> Behavior:
    def behavior(request: Any, context: grpc.ServicerContext) -> bytes:
        with Call(metrics, method, *_thread_state.times) as call:
            return handle(request, call, context)
        return context.abort(call.status, call.message)

    return behavior
