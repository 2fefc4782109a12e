"""The management service of protos/management.proto."""

import io
from functools import partial
from typing import TypeVar

from google.protobuf.message import DecodeError, Message

import flatgraph
from flatgraph.formats.samediff.messages import read_request
from flatserve.descriptions import to_message
from flatserve.endpoints import MANAGEMENT_SERVICE
from flatserve.graphs.manager import Manager
from flatserve.graphs.options import ServingOptions
from flatserve.observability.profile.messages import write_profile
from flatserve.protos import management_pb2 as pb
from flatserve.serving.access import Right
from flatserve.serving.admission import Door
from flatserve.serving.profiling import Profiler
from flatserve.serving.request import Call, Connection

M = TypeVar("M", bound=Message)


class ManagementService:
    def __init__(self, manager: Manager, profiler: Profiler) -> None:
        self._profiler = profiler
        self._manager, self._registry = manager, manager.registry

    def add_to(self, door: Door) -> None:
        door.add(MANAGEMENT_SERVICE, "List", Right.INFER, door.queries, self._list)
        door.add(MANAGEMENT_SERVICE, "Describe", Right.INFER, door.queries, self._describe)
        door.add(MANAGEMENT_SERVICE, "Forget", Right.ADMIN, door.queries, self._forget)
        door.add(MANAGEMENT_SERVICE, "Upload", Right.ADMIN, door.uploads, self._upload)
        door.add(MANAGEMENT_SERVICE, "Profile", Right.INFER, door.inference, self._profile)

    def _list(self, connection: Connection, call: Call) -> bytes:
        _parse(pb.ListRequest, connection.receive_one())
        graphs = map(to_message, self._registry.describe_all())
        return pb.ListResponse(graphs=graphs).SerializeToString()

    def _describe(self, connection: Connection, call: Call) -> bytes:
        served = self._manager.find(_parse(pb.DescribeRequest, connection.receive_one()).name)
        info = self._registry.describe(served)
        call.series = self._registry.series(info.name)
        return to_message(info).SerializeToString()

    def _forget(self, connection: Connection, call: Call) -> bytes:
        self._manager.forget(_parse(pb.ForgetRequest, connection.receive_one()).name)
        return pb.ForgetResponse().SerializeToString()

    def _upload(self, connection: Connection, call: Call) -> bytes:
        first = _parse(pb.UploadRequest, connection.receive() or b"")
        if not first.HasField("header"):
            raise flatgraph.InvalidArgumentError("an upload must begin with its header")
        header = first.header
        graph_id = header.id if header.HasField("id") else None
        options = ServingOptions(header.name, graph_id, tuple(header.outputs), header.sealed)
        receive = partial(_joined, first.chunk, connection, header.size)
        served = self._manager.upload(
            header.size, receive, options, header.replace, connection.caller
        )
        call.series = served.metrics
        return to_message(served.describe()).SerializeToString()

    def _profile(self, connection: Connection, call: Call) -> bytes:
        message = _parse(pb.ProfileRequest, data := connection.receive_one())
        request = read_request(message.request)
        served = self._manager.find(request.name or request.id, request.version)
        call.series = served.metrics
        profile = self._profiler.profile(
            served,
            request,
            len(data),
            connection.context.time_remaining(),
            connection.caller,
            runs=message.runs or None,
            warm_ups=message.warm_ups,
        )
        return write_profile(profile)


def _joined(first: bytes, connection: Connection, size: int) -> bytes:
    joined = io.BytesIO()  # unlike a bytearray, it becomes bytes without a copy
    joined.write(first)
    while joined.tell() <= size and (data := connection.receive()) is not None:
        joined.write(_parse(pb.UploadRequest, data).chunk)
    if joined.tell() != size:
        raise flatgraph.InvalidArgumentError(
            f"the upload announced {size} bytes, not {joined.tell()}"
        )
    return joined.getvalue()


def _parse(kind: type[M], data: bytes) -> M:
    # Parsed here, not by grpcio, which would report a bad message as INTERNAL.
    try:
        return kind.FromString(data)
    except DecodeError as error:
        raise flatgraph.InvalidArgumentError(f"not a valid {kind.__name__}: {error}") from None
