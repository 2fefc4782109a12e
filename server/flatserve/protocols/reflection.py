"""gRPC's server reflection, for the services that protobuf describes."""

import time
from collections.abc import Iterator

from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from flatserve.observability.metrics.series import Metrics
from flatserve.protocols.open_inference.protobuf_fields import parse_small
from flatserve.protos import inference_pb2, management_pb2
from flatserve.serving.admission import Door
from flatserve.serving.request import Call, Connection

# The two have the same messages.
_SERVICES = ("grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection")
_METHOD = "ServerReflectionInfo"


class ReflectionService:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        pool, services = DescriptorPool(), []
        for module in (inference_pb2, management_pb2, health_pb2):
            pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
            services += module.DESCRIPTOR.services_by_name.values()
        self._servicer = reflection.ReflectionServicer([s.full_name for s in services], pool)
        # A pool finds the file of any symbol but a method.
        self._owners = {m.full_name: s.full_name for s in services for m in s.methods}

    def add_to(self, door: Door) -> None:
        for service in _SERVICES:
            door.add_stream(service, _METHOD, self._replies, door.queries)

    def _replies(self, connection: Connection) -> Iterator[bytes]:
        while (data := connection.receive_when_ready()) is not None:
            with Call(self._metrics, _METHOD, time.perf_counter(), connection) as call:
                request = parse_small(reflection_pb2.ServerReflectionRequest, data)
                if owner := self._owners.get(request.file_containing_symbol):
                    request.file_containing_symbol = owner
                (reply,) = self._servicer.ServerReflectionInfo([request], connection.context)
            if call.message:
                connection.context.abort(call.status, call.message)
            yield reply.SerializeToString()
