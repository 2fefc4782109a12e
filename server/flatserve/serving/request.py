"""What every call shares: its metrics, its trace, and errors turned into statuses."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeAlias

import grpc

from flatgraph import InvalidArgumentError
from flatserve.errors import status_of
from flatserve.observability.metrics.series import Metrics
from flatserve.serving.scheduler import Caller
from flatserve.serving.threads import Lane, arrival_time

_OK = grpc.StatusCode.OK


class Requester(Protocol):
    caller: Caller

    def headers(self) -> Iterable[tuple[str, object]]:
        """With names in lower case."""


class Connection:
    """The server's end of one RPC, which may carry many requests."""

    __slots__ = ("_busy", "_lane", "_messages", "caller", "context")

    def __init__(
        self,
        messages: Iterator[bytes],
        context: grpc.ServicerContext,
        lane: Lane,
        busy: set["Connection"],
    ) -> None:
        """It is in `busy` until it ends, or says that it is idle."""
        self._messages, self.context, self._lane, self._busy = messages, context, lane, busy
        self.caller = Caller()
        busy.add(self)
        if not context.add_callback(self._ended):
            self._ended()

    def headers(self) -> Iterable[tuple[str, object]]:
        return self.context.invocation_metadata()

    def receive(self) -> bytes | None:
        """None once the caller has sent all that it will."""
        return self._lane.receive(self._messages, self.context)

    def receive_when_ready(self) -> bytes | None:
        """For a stream, which a server that is stopping need not wait for between requests."""
        self._busy.discard(self)
        data = self.receive()
        self._busy.add(self)
        if self.caller.flag[0]:
            self._busy.discard(self)
        return data

    def receive_one(self) -> bytes:
        data = self.receive()
        if data is None:
            raise InvalidArgumentError(
                "the call has no message, or one above the server's limit (--max-message)"
            )
        return data

    def _ended(self) -> None:
        self.caller.set()
        self._busy.discard(self)


class Call:
    """One request, from its arrival to its status. A handler sets `series` once it has a graph."""

    __slots__ = ("_arrival", "_caller", "_method", "_metrics", "message", "series", "status")

    def __init__(self, metrics: Metrics, method: str, arrival: float, requester: Requester) -> None:
        self._metrics = metrics
        self._method = method
        self._arrival = arrival
        self.series = metrics.unnamed
        self.status = _OK
        self.message = ""
        self._caller = caller = requester.caller
        if metrics.traces is not None:
            caller.trace = metrics.traces.begin(method, arrival, requester.headers())

    def __enter__(self) -> "Call":
        self._metrics.in_flight.add(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Exception):
            self.status, self.message = status_of(error, self.series.graph)
        self._metrics.in_flight.discard(self)
        self.series.record_call(self._method, self.status, time.perf_counter() - self._arrival)
        if (trace := self._caller.trace) is not None:
            self._caller.trace = None
            trace.end(self.series.graph, self.status)
        return isinstance(error, Exception)


Handle: TypeAlias = Callable[[Connection, Call], bytes]


def answer(metrics: Metrics, method: str, handle: Handle, connection: Connection) -> bytes:
    with Call(metrics, method, arrival_time(), connection) as call:
        return handle(connection, call)
    return connection.context.abort(call.status, call.message)
