"""GraphServer's methods, and StreamInference. Every message is one bare FlatBuffer."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from flatgraph.formats.samediff.messages import (
    OK_RESPONSE,
    FlatRequest,
    read_drop_request,
    read_request,
    write_failure,
    write_result,
)
from flatserve.endpoints import FLAT_SERVICES
from flatserve.errors import NotFoundError
from flatserve.graphs.manager import Manager
from flatserve.graphs.options import ServingOptions
from flatserve.observability.metrics.series import Metrics
from flatserve.serving.access import Right
from flatserve.serving.admission import Door
from flatserve.serving.inference import Inference
from flatserve.serving.request import Call, Connection


class FlatService:
    def __init__(self, manager: Manager, inference: Inference, metrics: Metrics) -> None:
        self._manager = manager
        self._inference = inference
        self._metrics = metrics

    def add_to(self, door: Door) -> None:
        for name in FLAT_SERVICES:
            door.add(name, "RegisterGraph", Right.ADMIN, door.uploads, partial(self._put, False))
            door.add(name, "ReplaceGraph", Right.ADMIN, door.uploads, partial(self._put, True))
            door.add(name, "ForgetGraph", Right.ADMIN, door.queries, self._forget)
            door.add(name, "InferenceRequest", Right.INFER, door.inference, self._infer)
            door.add_stream(name, "StreamInference", self._stream)

    def _put(self, may_replace: bool, connection: Connection, call: Call) -> bytes:
        data, caller = connection.receive_one(), connection.caller
        served = self._manager.upload(
            len(data), lambda: data, ServingOptions(), may_replace, caller
        )
        call.series = served.metrics
        return OK_RESPONSE

    def _forget(self, connection: Connection, call: Call) -> bytes:
        with suppress(NotFoundError):  # as in GraphServer
            self._manager.forget(read_drop_request(connection.receive_one()))
        return OK_RESPONSE

    def _infer(self, connection: Connection, call: Call) -> bytes:
        data = connection.receive_one()
        return self._answer(read_request(data), len(data), connection, call)

    def _answer(self, request: FlatRequest, size: int, connection: Connection, call: Call) -> bytes:
        served = self._manager.find(request.name or request.id, request.version)
        call.series = served.metrics
        timeout = connection.context.time_remaining()
        result = self._inference.run(served, request, size, timeout, connection.caller)
        graph_id = served.options.id or 0
        return write_result(served.graph, graph_id, served.version, result, request.omit_timings)

    def _stream(self, connection: Connection) -> Iterator[bytes]:
        return iter(partial(self._next_reply, connection), None)

    def _next_reply(self, connection: Connection) -> bytes | None:
        data, graph_id = connection.receive_when_ready(), 0
        if data is None:
            return None
        with Call(self._metrics, "StreamInference", time.perf_counter(), connection) as call:
            request = read_request(data)
            graph_id = request.id
            return self._answer(request, len(data), connection, call)
        return write_failure(graph_id, call.status.value[0], call.message)
