"""GraphServer's methods, and StreamInference. Every message is one bare FlatBuffer."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import grpc

import flatgraph
from flatgraph import wire
from flatserve.calls import Call, Workers, on_pool, single_reply
from flatserve.errors import NotFoundError
from flatserve.metrics import Metrics
from flatserve.protocol import FLAT_SERVICES
from flatserve.registry import Registry

MOST_STREAMS = 256
# Each open stream holds a thread. The spare ones are there to refuse the excess.
STREAM_THREADS = MOST_STREAMS + 4


class FlatService:
    def __init__(self, registry: Registry, metrics: Metrics) -> None:
        self._registry = registry
        self._metrics = metrics
        self._stream_places = threading.Semaphore(MOST_STREAMS)

    def handlers(self, admin_pool: Workers, stream_pool: Workers) -> list[grpc.GenericRpcHandler]:
        changes = {
            "RegisterGraph": self._register,
            "ReplaceGraph": self._replace,
            "ForgetGraph": self._forget,
        }
        unary = {
            method: on_pool(admin_pool, single_reply(self._metrics, method, handle))
            for method, handle in changes.items()
        }
        unary["InferenceRequest"] = single_reply(self._metrics, "InferenceRequest", self._infer)
        methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            method: grpc.unary_unary_rpc_method_handler(call) for method, call in unary.items()
        }
        stream = on_pool(stream_pool, self._stream)
        methods["StreamInference"] = grpc.stream_stream_rpc_method_handler(stream)
        return [grpc.method_handlers_generic_handler(name, methods) for name in FLAT_SERVICES]

    def _register(self, data: bytes, call: Call, context: grpc.ServicerContext) -> bytes:
        call.series = self._registry.add(flatgraph.load(data)).metrics
        return wire.OK_RESPONSE

    def _replace(self, data: bytes, call: Call, context: grpc.ServicerContext) -> bytes:
        call.series = self._registry.add(flatgraph.load(data), replace=True).metrics
        return wire.OK_RESPONSE

    def _forget(self, data: bytes, call: Call, context: grpc.ServicerContext) -> bytes:
        with suppress(NotFoundError):  # as in GraphServer
            self._registry.forget(wire.read_drop_request(data))
        return wire.OK_RESPONSE

    def _infer(self, data: bytes, call: Call, context: grpc.ServicerContext) -> bytes:
        return self._answer(wire.read_request(data), call, context, _cancellation(context))

    def _answer(
        self,
        request: wire.Request,
        call: Call,
        context: grpc.ServicerContext,
        cancellation: wire.Cancellation,
    ) -> bytes:
        served = self._registry.find(request.name or request.id, request.version)
        call.series = served.metrics
        result = served.responder.run(request, context.time_remaining(), cancellation)
        served.metrics.record_run(result, call.queue_seconds)
        graph_id = served.id or 0
        return wire.write_result(
            served.graph, graph_id, served.version, result, request.omit_timings
        )

    def _stream(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        if not self._stream_places.acquire(blocking=False):
            full = grpc.StatusCode.RESOURCE_EXHAUSTED
            self._metrics.unnamed.record_call("StreamInference", full, 0)
            context.abort(full, f"the server already has {MOST_STREAMS} open streams")
        try:
            cancellation = _cancellation(context)
            for data in messages:
                yield self._stream_reply(data, context, cancellation)
        finally:
            self._stream_places.release()

    def _stream_reply(
        self, data: bytes, context: grpc.ServicerContext, cancellation: wire.Cancellation
    ) -> bytes:
        graph_id = 0
        with Call(self._metrics, "StreamInference", time.perf_counter(), 0) as call:
            request = wire.read_request(data)
            graph_id = request.id
            return self._answer(request, call, context, cancellation)
        return wire.write_failure(graph_id, call.status.value[0], call.message)


def _cancellation(context: grpc.ServicerContext) -> wire.Cancellation:
    """Set when the call ends for any reason: the caller left, or the server is stopping."""
    cancellation = wire.Cancellation()
    if not context.add_callback(cancellation.set):
        cancellation.set()
    return cancellation
