"""The methods of protos/inference.proto."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import grpc

from flatgraph import UnsupportedError
from flatserve.endpoints import INFERENCE_SERVICE
from flatserve.observability.metrics.series import Metrics
from flatserve.protocols.open_inference import protobuf_bodies as bodies
from flatserve.protocols.open_inference.messages import Reply
from flatserve.protocols.open_inference.protobuf_fields import parse_large, parse_small
from flatserve.protocols.open_inference.service import OpenInference
from flatserve.protocols.open_inference.tensors import Bytes
from flatserve.protos import inference_pb2 as pb
from flatserve.serving.access import Right
from flatserve.serving.admission import Door, Handler
from flatserve.serving.request import Call, Connection

_LACKING = {
    **{
        f"{kind}SharedMemory{action}": "shared memory"
        for kind in ("System", "Cuda")
        for action in ("Status", "Register", "Unregister")
    },
    "ModelStatistics": "statistics call: see /metrics",
    "TraceSetting": "trace settings",
    "LogSettings": "log settings",
}


class GrpcMethods:
    def __init__(
        self, service: OpenInference, metrics: Metrics, is_ready: Callable[[], bool]
    ) -> None:
        self._service, self._metrics, self._is_ready = service, metrics, is_ready

    def add_to(self, door: Door) -> None:
        add = partial(door.add, INFERENCE_SERVICE)
        add("ServerMetadata", Right.INFER, door.queries, self._server_metadata)
        add("ModelReady", Right.INFER, door.queries, self._model_ready)
        add("ModelMetadata", Right.INFER, door.queries, self._model_metadata)
        add("ModelConfig", Right.INFER, door.queries, self._model_config)
        add("ModelInfer", Right.INFER, door.inference, self._infer)
        add("RepositoryIndex", Right.INFER, door.queries, self._index)
        add("RepositoryModelLoad", Right.ADMIN, door.uploads, self._load)
        add("RepositoryModelUnload", Right.ADMIN, door.uploads, self._unload)
        door.add_stream(INFERENCE_SERVICE, "ModelStreamInfer", self._stream)
        for method, feature in _LACKING.items():
            add(method, Right.INFER, door.queries, partial(_refuse, feature))
        # They need no token, so their messages, which are empty, are not read.
        for method, probe in (("ServerLive", self._live), ("ServerReady", self._ready)):
            handler: Handler = grpc.stream_unary_rpc_method_handler(partial(probe))
            door.route(INFERENCE_SERVICE, method, None, door.health, handler)

    def _live(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        return pb.ServerLiveResponse(live=True).SerializeToString()

    def _ready(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        return pb.ServerReadyResponse(ready=self._is_ready()).SerializeToString()

    def _server_metadata(self, connection: Connection, call: Call) -> bytes:
        parse_small(pb.ServerMetadataRequest, connection.receive_one())
        return pb.ServerMetadataResponse(**self._service.server_metadata()).SerializeToString()

    def _model_ready(self, connection: Connection, call: Call) -> bytes:
        asked = parse_small(pb.ModelReadyRequest, connection.receive_one())
        is_ready = self._service.is_ready(asked.name, asked.version, call)
        return pb.ModelReadyResponse(ready=is_ready).SerializeToString()

    def _model_metadata(self, connection: Connection, call: Call) -> bytes:
        asked = parse_small(pb.ModelMetadataRequest, connection.receive_one())
        served = self._service.find(asked.name, asked.version, call)
        return pb.ModelMetadataResponse(**self._service.model_metadata(served)).SerializeToString()

    def _model_config(self, connection: Connection, call: Call) -> bytes:
        asked = parse_small(pb.ModelConfigRequest, connection.receive_one())
        served = self._service.find(asked.name, asked.version, call)
        return pb.ModelConfigResponse(config=self._service.model_config(served)).SerializeToString()

    def _infer(self, connection: Connection, call: Call) -> bytes:
        data = connection.receive_one()
        message, raw = bodies.parse_request(data)
        return bodies.write_reply(self._answer(message, raw, len(data), connection, call))

    def _answer(
        self,
        message: pb.ModelInferRequest,
        raw: Sequence[Bytes],
        size: int,
        connection: Connection,
        call: Call,
    ) -> Reply:
        served = self._service.find(message.model_name, message.model_version, call)
        request = bodies.read_request(message, raw)
        timeout = connection.context.time_remaining()
        return self._service.infer(served, request, size, timeout, connection.caller)

    def _stream(self, connection: Connection) -> Iterator[bytes]:
        return iter(partial(self._next_reply, connection), None)

    def _next_reply(self, connection: Connection) -> bytes | None:
        data, id = connection.receive_when_ready(), ""
        if data is None:
            return None
        with Call(self._metrics, "ModelStreamInfer", time.perf_counter(), connection) as call:
            message, raw = bodies.parse_request(data)
            id = message.id
            reply = self._answer(message, raw, len(data), connection, call)
            return bodies.write_reply(reply, in_stream=True)
        return bodies.write_stream_failure(id, f"{call.status.name}: {call.message}")

    def _index(self, connection: Connection, call: Call) -> bytes:
        asked = parse_small(pb.RepositoryIndexRequest, connection.receive_one())
        _check_is_unnamed(asked.repository_name)
        models = self._service.index(asked.ready)
        return pb.RepositoryIndexResponse(models=models).SerializeToString()

    def _load(self, connection: Connection, call: Call) -> bytes:
        asked, _ = parse_large(pb.RepositoryModelLoadRequest, connection.receive_one(), {})
        _check_is_unnamed(asked.repository_name)
        name, parameters = asked.model_name, bodies.values_of(asked.parameters)
        del asked  # with its copy of the files
        self._service.load(name, parameters, connection.caller, call)
        return pb.RepositoryModelLoadResponse().SerializeToString()

    def _unload(self, connection: Connection, call: Call) -> bytes:
        asked = parse_small(pb.RepositoryModelUnloadRequest, connection.receive_one())
        _check_is_unnamed(asked.repository_name)
        self._service.unload(asked.model_name)
        return pb.RepositoryModelUnloadResponse().SerializeToString()


def _refuse(feature: str, connection: Connection, call: Call) -> bytes:
    raise UnsupportedError(f"flatserve has no {feature}")


def _check_is_unnamed(repository: str) -> None:
    if repository:
        raise UnsupportedError("repositories have no names: leave repository_name empty")
