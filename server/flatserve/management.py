"""The management service of protos/management.proto."""

import itertools
from collections.abc import Iterator
from typing import TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

import flatgraph
from flatserve.calls import Call, Workers, on_pool, single_reply
from flatserve.descriptions import to_message
from flatserve.metrics import Metrics
from flatserve.protocol import MANAGEMENT_SERVICE
from flatserve.protos import management_pb2 as pb
from flatserve.registry import Registry

M = TypeVar("M", bound=Message)

LARGEST_UPLOAD = 2**31


class ManagementService:
    def __init__(self, registry: Registry, metrics: Metrics) -> None:
        self._registry = registry
        self._metrics = metrics

    def handler(self, admin_pool: Workers) -> grpc.GenericRpcHandler:
        unary = {"List": self._list, "Describe": self._describe, "Forget": self._forget}
        methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            method: grpc.unary_unary_rpc_method_handler(single_reply(self._metrics, method, handle))
            for method, handle in unary.items()
        }
        upload = on_pool(admin_pool, single_reply(self._metrics, "Upload", self._upload))
        methods["Upload"] = grpc.stream_unary_rpc_method_handler(upload)
        return grpc.method_handlers_generic_handler(MANAGEMENT_SERVICE, methods)

    def _list(self, data: bytes, call: Call, context: grpc.ServicerContext) -> bytes:
        graphs = [to_message(served.describe()) for served in self._registry.all()]
        return pb.ListResponse(graphs=graphs).SerializeToString()

    def _describe(self, data: bytes, call: Call, context: grpc.ServicerContext) -> bytes:
        served = self._registry.find(_parse(pb.DescribeRequest, data).name)
        call.series = served.metrics
        return to_message(served.describe()).SerializeToString()

    def _forget(self, data: bytes, call: Call, context: grpc.ServicerContext) -> bytes:
        self._registry.forget(_parse(pb.ForgetRequest, data).name)
        return pb.ForgetResponse().SerializeToString()

    def _upload(self, stream: Iterator[bytes], call: Call, context: grpc.ServicerContext) -> bytes:
        messages = (_parse(pb.UploadRequest, data) for data in stream)
        first = next(messages, None)
        if first is None or not first.HasField("header"):
            raise flatgraph.InvalidArgumentError("an upload must begin with its header")
        header = first.header
        graph = flatgraph.load(_joined(itertools.chain([first], messages), header.size))
        graph_id = header.id if header.HasField("id") else None
        served = self._registry.add(graph, header.name, graph_id, header.outputs, header.replace)
        call.series = served.metrics
        return to_message(served.describe()).SerializeToString()


def _joined(messages: Iterator[pb.UploadRequest], size: int) -> bytes:
    if size > LARGEST_UPLOAD:
        raise flatgraph.LimitExceededError(f"{size} bytes is above the limit of {LARGEST_UPLOAD}")
    data = bytearray()
    for message in messages:
        data += message.chunk
        if len(data) > size:
            break
    if len(data) != size:
        raise flatgraph.InvalidArgumentError(f"the upload announced {size} bytes, not {len(data)}")
    return bytes(data)


def _parse(kind: type[M], data: bytes) -> M:
    # Parsed here, not by grpcio, which would report a bad message as INTERNAL.
    try:
        return kind.FromString(data)
    except DecodeError as error:
        raise flatgraph.InvalidArgumentError(f"not a valid {kind.__name__}: {error}") from None
