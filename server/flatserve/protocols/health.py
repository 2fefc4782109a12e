"""grpc.health.v1.Health. It needs no token, and answers however busy the server is."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2

from flatserve.endpoints import FLAT_SERVICES, INFERENCE_SERVICE, MANAGEMENT_SERVICE
from flatserve.serving.admission import Door, Handler

_STATUS = health_pb2.HealthCheckResponse
_SERVICES = ("", *FLAT_SERVICES, INFERENCE_SERVICE, MANAGEMENT_SERVICE)
_LONGEST_REQUEST = 1024
_MOST_WATCHES = 4096


class HealthService:
    def __init__(self, door: Door, may_read: bool) -> None:
        """Without `may_read`, every call is taken to be about the whole server.

        gRPC's limit on a message is the same for all methods, so reading would let callers who
        have no token fill the memory.
        """
        self._servicer = servicer = health.HealthServicer()
        self.set_ready(False)
        watches = threading.Semaphore(_MOST_WATCHES)

        def request(messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
            data = door.health.receive(messages, context) if may_read else b""
            try:
                if data is not None and len(data) <= _LONGEST_REQUEST:
                    return health_pb2.HealthCheckRequest.FromString(data)
            except DecodeError:
                pass
            return context.abort(grpc.StatusCode.INVALID_ARGUMENT, "not a HealthCheckRequest")

        def check(messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
            return servicer.Check(request(messages, context), context)

        def watch(
            messages: Iterator[bytes], context: grpc.ServicerContext, send: Callable[[Any], None]
        ) -> None:
            asked = request(messages, context)
            if not watches.acquire(blocking=False):
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "there are too many watches")
            if not context.add_callback(watches.release):
                watches.release()
            elif asked.service in _SERVICES:
                servicer.Watch(asked, context, send)
            else:  # it would remember every name that it was asked about
                send(_STATUS(status=_STATUS.SERVICE_UNKNOWN))

        watcher: Any = watch
        watcher.experimental_non_blocking = True  # a watch holds no thread
        handlers: dict[str, Handler] = {
            "Check": grpc.stream_unary_rpc_method_handler(check, None, _STATUS.SerializeToString),
            "Watch": grpc.stream_stream_rpc_method_handler(
                watcher, None, _STATUS.SerializeToString
            ),
        }
        for method, handler in handlers.items():
            door.route(health.SERVICE_NAME, method, None, door.health, handler)

    def set_ready(self, is_ready: bool) -> None:
        for service in _SERVICES:
            self._servicer.set(service, _STATUS.SERVING if is_ready else _STATUS.NOT_SERVING)
