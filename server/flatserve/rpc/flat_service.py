"""GraphServer's methods, and StreamInference. Every message is one bare FlatBuffer."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from flatgraph import wire
from flatserve.access import Right
from flatserve.errors import NotFoundError
from flatserve.graphs.manager import Manager
from flatserve.graphs.terms import Terms
from flatserve.inference import Inference
from flatserve.metrics.series import Metrics
from flatserve.protocol import FLAT_SERVICES
from flatserve.rpc.calls import Call, Connection
from flatserve.rpc.door import Door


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
        served = self._manager.upload(len(data), lambda: data, Terms(), may_replace, caller)
        call.series = served.metrics
        return wire.OK_RESPONSE

    def _forget(self, connection: Connection, call: Call) -> bytes:
        with suppress(NotFoundError):  # as in GraphServer
            self._manager.forget(wire.read_drop_request(connection.receive_one()))
        return wire.OK_RESPONSE

    def _infer(self, connection: Connection, call: Call) -> bytes:
        data = connection.receive_one()
        return self._answer(wire.read_request(data), len(data), connection, call)

    def _answer(
        self, request: wire.Request, size: int, connection: Connection, call: Call
    ) -> bytes:
        served = self._manager.find(request.name or request.id, request.version)
        call.series = served.metrics
        timeout = connection.context.time_remaining()
        result = self._inference.run(served, request, size, timeout, connection.caller)
        graph_id = served.terms.id or 0
        return wire.write_result(
            served.graph, graph_id, served.version, result, request.omit_timings
        )

    def _stream(self, connection: Connection) -> Iterator[bytes]:
        return iter(partial(self._next_reply, connection), None)

    def _next_reply(self, connection: Connection) -> bytes | None:
        data, graph_id = connection.receive_when_ready(), 0
        if data is None:
            return None
        with Call(self._metrics, "StreamInference", time.perf_counter(), connection) as call:
            request = wire.read_request(data)
            graph_id = request.id
            return self._answer(request, len(data), connection, call)
        return wire.write_failure(graph_id, call.status.value[0], call.message)
