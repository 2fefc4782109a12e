"""A gRPC server that one thread drives from a completion queue.

grpcio's own servers give each call a thread or a task, which costs more than a small model does.
So this uses the layer beneath them, `cygrpc`. That is private: pyproject.toml bounds grpcio, and
tests/server/test_grpc_server.py checks what is assumed of it here.
"""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import grpc
from grpc._cython import cygrpc  # type: ignore[attr-defined]

from flatserve.observability import logs
from flatserve.transport.call import Call, Callback

Metadata: TypeAlias = tuple[tuple[str, str], ...]

_CALLS_AWAITED = 32  # so that calls which arrive together are seen together
_MOST_EVENTS_BEFORE_DEFERRED = 256
_now = time.perf_counter


class GrpcCall(Call):
    """It has one `receive` and one `send` at a time, and ends with `finish` even if cancelled.

    Any thread may call those. Their callbacks run on the server's thread.
    """

    __slots__ = ("_call", "_event", "_has_sent", "_on_message", "_on_sent", "_server", "path")

    def __init__(self, server: "GrpcServer", event: Any) -> None:
        Call.__init__(self, _now())
        self._server, self._event, self._call = server, event, event.call
        self.path: bytes = event.call_details.method
        self._has_sent = False

    def headers(self) -> Mapping[str, str]:
        headers: dict[str, str] = {}
        for name, value in self._event.invocation_metadata:
            if isinstance(value, str):  # as in HTTP, one that comes twice is a list
                headers[name] = f"{headers[name]},{value}" if name in headers else value
        return headers

    def expiry(self) -> float:
        deadline: float = self._event.call_details.deadline
        return _now() + deadline - time.time()

    def cancel(self, overload: str = "") -> None:
        status = (cygrpc.StatusCode.resource_exhausted, overload.encode()) if overload else ()
        if (call := self._call) is not None:
            call.cancel(*status)

    def receive(self, callback: Callable[[bytes | None], object]) -> None:
        """The message is None once the caller has sent its last, or has gone."""
        self._on_message: Any = callback
        self.receiving_since = _now()
        self._server.receiving.add(self)
        self._call.start_server_batch((cygrpc.ReceiveMessageOperation(0),), self._received)

    def send(self, message: bytes, callback: Callback) -> None:
        self._on_sent: Any = callback
        self._call.start_server_batch(self._operations_for(message), self._sent)

    def finish(
        self, message: bytes | None, code: grpc.StatusCode, details: str, trailers: Metadata = ()
    ) -> None:
        operations = self._operations_for(message)
        number = code._value_[0]  # `value` is a slow property
        operations.append(cygrpc.SendStatusFromServerOperation(trailers, number, details, 0))
        if self._watchers is None:
            operations.append(cygrpc.ReceiveCloseOnServerOperation(0))
        self._call.start_server_batch(operations, self._finished)

    def _operations_for(self, message: bytes | None) -> list[Any]:
        operations = [] if self._has_sent else [cygrpc.SendInitialMetadataOperation(None, 0)]
        self._has_sent, self.sending_since = True, _now()
        if message is not None:
            self.unsent_bytes = len(message)
            operations.append(cygrpc.SendMessageOperation(message, 0))
        return operations

    def _listen_for_cancellation(self) -> None:
        self._call.start_server_batch((cygrpc.ReceiveCloseOnServerOperation(0),), self._ended)

    def _received(self, event: Any) -> None:
        self._server.receiving.discard(self)
        callback, self._on_message, self.receiving_since = self._on_message, None, 0
        self.is_cancelled |= not event.success
        callback(event.batch_operations[0].message())

    def _sent(self, event: Any) -> None:
        callback, self._on_sent = self._on_sent, None
        self.sending_since = self.unsent_bytes = 0
        self.is_cancelled |= not event.success
        callback()

    def _ended(self, event: Any) -> None:
        if event.batch_operations[0].cancelled():
            self._cancelled()

    def _finished(self, event: Any) -> None:
        self._call = self._event = None
        self._server.open_calls -= 1
        self._server.await_calls()
        self._closed()


class GrpcServer:
    def __init__(self, options: Sequence[tuple[str, int]]) -> None:
        self.receiving: set[GrpcCall] = set()
        self.open_calls = self._awaited = 0
        self._queue, self._server = cygrpc.CompletionQueue(), cygrpc.Server(tuple(options), False)
        self._server.register_completion_queue(self._queue)
        self._deferred: list[Callback] = []
        self._thread = threading.Thread(target=self._run, name="flatserve-grpc", daemon=True)
        self._closing = threading.Lock()
        self._is_open = self._is_running = True

    def bind(self, address: str, credentials: Any) -> int:
        """The port, or 0 if it cannot be had."""
        port: int = self._server.add_http2_port(
            address.encode(), credentials and credentials._credentials
        )
        return port

    def start(self, accept: Callable[[GrpcCall], object]) -> None:
        self._accept: Any = accept
        self._server.start()
        self.await_calls()
        self._thread.start()

    def await_calls(self) -> None:
        """gRPC hands over a call only where one has been asked for."""
        with self._closing:
            while self._is_open and self._awaited < _CALLS_AWAITED:
                self._awaited += 1
                self._server.request_call(self._queue, self._queue, self._arrived)

    def defer(self, callback: Callback) -> None:
        """On its own thread. It calls back once the messages that have arrived are handled."""
        self._deferred.append(callback)

    def close(self) -> None:
        """It takes no more calls, and stops when those that it has are finished."""
        with self._closing:
            self._is_open = False
            self._server.shutdown(self._queue, self._stopped)

    def cancel_calls(self) -> None:
        """After `close`."""
        with self._closing:
            if self._is_running:
                self._server.cancel_all_calls()

    def wait(self, seconds: float) -> bool:
        """Whether it has stopped."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _run(self) -> None:
        while self._is_running or self.open_calls:
            try:
                self._turn()
            except Exception:
                logs.bug("a call failed outside its handler")
        while (event := self._queue.poll(0)).tag is not None:
            event.tag(event)
        self._accept = None
        self._server.destroy()

    def _turn(self) -> None:
        poll = self._queue.poll
        if not self._deferred:
            event = poll(None)
            event.tag(event)
            return
        # A look at an empty queue has a cost, and no message can be there unless a call awaits one.
        for _ in range(_MOST_EVENTS_BEFORE_DEFERRED):
            if not self.receiving or (event := poll(0)).tag is None:
                break
            event.tag(event)
        self._deferred.pop(0)()

    def _arrived(self, event: Any) -> None:
        self._awaited -= 1
        if self._awaited < _CALLS_AWAITED // 2:  # otherwise it can wait until a reply has gone
            self.await_calls()
        if event.success:
            self.open_calls += 1
            self._accept(GrpcCall(self, event))

    def _stopped(self, event: Any) -> None:
        with self._closing:
            self._is_running = False
