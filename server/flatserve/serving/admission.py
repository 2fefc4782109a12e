"""Where calls come in. One without the right, or the room, is refused before it is read."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import grpc

from flatgraph import Error
from flatserve.errors import UnavailableError, status_of
from flatserve.limits import Limits
from flatserve.observability.metrics.series import Metrics
from flatserve.serving.access import Access, Right
from flatserve.serving.memory import MemoryGuard
from flatserve.serving.request import Connection, Handle, answer
from flatserve.serving.threads import Cancellable, Lane

Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"

_SMALL_CALLS = 64
_UPLOADS = 32
# While memory is short, a message that is slow to arrive may be what is taking it.
_PATIENCE_WHEN_SHORT = 1


class _Route(NamedTuple):
    method: str
    right: Right | None  # that a token must give
    lane: Lane
    handler: Handler


class Door(grpc.GenericRpcHandler):
    """Every method is given to grpcio as taking a stream, so that we do the waiting."""

    def __init__(
        self, access: Access, limits: Limits, requests: int, memory: MemoryGuard, metrics: Metrics
    ) -> None:
        """`requests` is how many the scheduler may hold."""
        self._access, self._limits, self._memory, self._metrics = access, limits, memory, metrics
        self._routes: dict[str, _Route] = {}
        self._busy: set[Connection] = set()
        self.exchanges: set[Cancellable] = set()  # HTTP requests, until their replies are sent
        self.is_draining = False
        self.refusals = ThreadPoolExecutor(2, "flatserve-refusal")
        overloaded = "overloaded: too many calls are in progress"
        streams = f"the server already has {limits.max_streams} open streams (--max-streams)"
        self.inference = Lane("infer", requests + _SMALL_CALLS, f"{overloaded} (--max-queue)")
        self.streams = Lane("stream", limits.max_streams, streams, may_idle=True)
        self.uploads = Lane("upload", _UPLOADS, f"the server already has {_UPLOADS} uploads")
        self.queries = Lane("query", _SMALL_CALLS, overloaded)
        self.health = Lane("health", 4 * _SMALL_CALLS, overloaded)
        self._heavy = self.inference, self.streams, self.uploads
        self._timed = self.inference, self.uploads, self.queries, self.health

    @property
    def is_busy(self) -> bool:
        return bool(self._busy or self.exchanges or self.inference.calls or self.uploads.calls)

    def add(self, service: str, method: str, right: Right, lane: Lane, handle: Handle) -> None:
        """A method with one reply."""

        def behavior(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
            connection = Connection(messages, context, lane, self._busy)
            return answer(self._metrics, method, handle, connection)

        self.route(service, method, right, lane, grpc.stream_unary_rpc_method_handler(behavior))

    def add_stream(
        self,
        service: str,
        method: str,
        replies: Callable[[Connection], Iterator[bytes]],
        lane: Lane | None = None,
    ) -> None:
        lane = lane or self.streams

        def behavior(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
            for reply in replies(Connection(messages, context, lane, self._busy)):
                yield reply
                del reply  # an idle stream holds nothing
                if self.is_draining:
                    context.abort(grpc.StatusCode.UNAVAILABLE, "it is stopping")

        handler: Handler = grpc.stream_stream_rpc_method_handler(behavior)
        self.route(service, method, Right.INFER, lane, handler)

    def route(
        self, service: str, method: str, right: Right | None, lane: Lane, handler: Handler
    ) -> None:
        behavior: Any = handler.stream_unary or handler.stream_stream
        behavior.experimental_thread_pool = lane  # grpcio reads this
        needed = None if right in self._access.open else right
        self._routes[f"/{service}/{method}"] = _Route(method, needed, lane, handler)

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "Handler | None":
        """grpcio calls this on its one polling thread, and then gives the call to its lane."""
        route = self._routes.get(handler_call_details.method)
        if route is None:
            return None
        try:
            if route.right is not None:
                header = dict(handler_call_details.invocation_metadata).get("authorization", "")
                self._access.check(route.right, str(header))
            self.check_room(route.lane)
        except Error as error:
            return self._refusal(route.method, *status_of(error))
        return route.handler

    def check_room(self, lane: Lane) -> None:
        if lane in self._heavy:
            if self.is_draining:
                raise UnavailableError("it is stopping")
            self._memory.check()
        lane.check_room()

    def cancel_exchanges(self) -> None:
        for exchange in self.exchanges.copy():
            exchange.cancel()

    def cancel_stalled_calls(self) -> None:
        for lane in self._timed:
            lane.cancel_silent(self._limits.max_receive_seconds)
        if self._memory.is_short:
            for lane in (*self._timed, self.streams):
                lane.cancel_silent(_PATIENCE_WHEN_SHORT)

    def wait_until_idle(self, seconds: float) -> bool:
        end = time.monotonic() + seconds
        while self.is_busy and time.monotonic() < end:
            time.sleep(0.01)
        return not self.is_busy

    def _refusal(self, method: str, code: grpc.StatusCode, message: str) -> Handler:
        def refuse(messages: Iterator[bytes], context: grpc.ServicerContext) -> None:
            self._metrics.unnamed.record_call(method, code, 0)
            context.abort(code, message)

        return grpc.stream_unary_rpc_method_handler(refuse)
