"""The Python client."""

import builtins
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, overload

import grpc

import flatgraph
from flatgraph import wire
from flatserve.descriptions import GraphInfo, from_message
from flatserve.errors import UnavailableError, error_of
from flatserve.protocol import DEFAULT_PORT, FLAT_SERVICES, MANAGEMENT_SERVICE
from flatserve.protos import management_pb2 as pb

Inputs: TypeAlias = Mapping[str, object]
GraphSource: TypeAlias = str | os.PathLike[str] | bytes

_CHUNK_BYTES = 2**20
_FLAT = FLAT_SERVICES[0]


class Client:
    """A connection to one server. Threads may share it.

    >>> with Client("localhost:40123") as client:
    ...     client.register("lenet.fb")
    ...     client.infer("lenet", {"in": x})["out"]

    `timeout` is in seconds, for each call that sets none. Uploads and streams have none by default.
    """

    def __init__(
        self, address: str = f"localhost:{DEFAULT_PORT}", timeout: float | None = 60
    ) -> None:
        self.address = address
        self.timeout = timeout
        options = [("grpc.max_receive_message_length", -1)]
        # grpcio's type stubs cannot describe calls that have no serialiser.
        self._channel: Any = grpc.insecure_channel(address, options)
        self._infer: Any = self._channel.unary_unary(f"/{_FLAT}/InferenceRequest")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def infer(
        self,
        graph: str | int,
        inputs: Inputs | None = None,
        outputs: Iterable[str] | None = None,
        *,
        timeout: float | None = None,
        timings: bool = True,
    ) -> flatgraph.Result:
        """`graph` is a name or an id. `inputs` may replace any variable, for this request alone."""
        request = _request(graph, inputs, _names(outputs), timings)
        with self._translating_errors():
            reply = self._infer(request, self.timeout if timeout is None else timeout)
        return wire.read_reply(reply).result

    @overload
    def stream(
        self,
        graph: str | int,
        inputs: Iterable[Inputs],
        outputs: Iterable[str] | None = None,
        *,
        timeout: float | None = None,
        timings: bool = True,
        return_errors: Literal[False] = False,
    ) -> Iterator[flatgraph.Result]: ...
    @overload
    def stream(
        self,
        graph: str | int,
        inputs: Iterable[Inputs],
        outputs: Iterable[str] | None = None,
        *,
        timeout: float | None = None,
        timings: bool = True,
        return_errors: bool,
    ) -> Iterator[flatgraph.Result | Exception]: ...
    def stream(
        self,
        graph: str | int,
        inputs: Iterable[Inputs],
        outputs: Iterable[str] | None = None,
        *,
        timeout: float | None = None,
        timings: bool = True,
        return_errors: bool = False,
    ) -> Iterator[flatgraph.Result | Exception]:
        """A result for each item of `inputs`, in order, over one call.

        A request that the server refuses raises its error. With `return_errors`, the error is
        yielded in its result's place and the stream goes on.
        """
        names = _names(outputs)
        failures: list[Exception] = []

        def requests() -> Iterator[bytes]:
            # grpcio runs this on its own thread, and would turn an error into a bare UNKNOWN.
            try:
                for item in inputs:
                    yield _request(graph, item, names, timings)
            except Exception as error:
                failures.append(error)

        replies = self._channel.stream_stream(f"/{_FLAT}/StreamInference")(requests(), timeout)
        try:
            with self._translating_errors():
                for reply in map(wire.read_reply, replies):
                    if reply.code and not return_errors:
                        raise error_of(reply.code, reply.message)
                    yield error_of(reply.code, reply.message) if reply.code else reply.result
        finally:
            replies.cancel()
        if failures:
            raise failures[0]

    def register(
        self,
        source: GraphSource,
        name: str | None = None,
        *,
        id: int | None = None,
        outputs: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> GraphInfo:
        """Uploads a file or its bytes, by default under the file's stem or else the graph's id.

        `id` shows the graph to stock ND4J clients. `outputs` is for requests that choose none.
        """
        return self._upload(source, name, id, outputs, False, timeout)

    def replace(
        self,
        source: GraphSource,
        name: str | None = None,
        *,
        id: int | None = None,
        outputs: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> GraphInfo:
        """Like `register`, but takes the place of the graph of that name if there is one."""
        return self._upload(source, name, id, outputs, True, timeout)

    def forget(self, graph: str | int) -> None:
        """An unknown name is an error. An unknown id is not, as in ND4J."""
        if isinstance(graph, str):
            self._manage("Forget", pb.ForgetRequest(name=graph).SerializeToString())
        else:
            self._call(f"/{_FLAT}/ForgetGraph", wire.write_drop_request(_checked_id(graph)))

    def list(self) -> builtins.list[GraphInfo]:
        reply = self._manage("List", pb.ListRequest().SerializeToString())
        return [from_message(graph) for graph in pb.ListResponse.FromString(reply).graphs]

    def describe(self, name: str) -> GraphInfo:
        reply = self._manage("Describe", pb.DescribeRequest(name=name).SerializeToString())
        return from_message(pb.GraphInfo.FromString(reply))

    def _upload(
        self,
        source: GraphSource,
        name: str | None,
        id: int | None,
        outputs: Iterable[str] | None,
        replace: bool,
        timeout: float | None,
    ) -> GraphInfo:
        if isinstance(source, bytes | bytearray | memoryview):
            data = bytes(source)
        else:
            data, name = wire.read_file(source), name or Path(source).stem
        header = pb.UploadHeader(
            name=name,
            id=None if id is None else _checked_id(id),
            outputs=_names(outputs),
            replace=replace,
            size=len(data),
        )

        def messages() -> Iterator[bytes]:
            yield pb.UploadRequest(header=header).SerializeToString()
            for start in range(0, len(data), _CHUNK_BYTES):
                yield pb.UploadRequest(chunk=data[start : start + _CHUNK_BYTES]).SerializeToString()

        with self._translating_errors():
            reply = self._channel.stream_unary(f"/{MANAGEMENT_SERVICE}/Upload")(messages(), timeout)
        return from_message(pb.GraphInfo.FromString(reply))

    def _manage(self, method: str, request: bytes) -> bytes:
        return self._call(f"/{MANAGEMENT_SERVICE}/{method}", request)

    def _call(self, path: str, request: bytes) -> bytes:
        with self._translating_errors():
            reply: bytes = self._channel.unary_unary(path)(request, self.timeout)
        return reply

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, message = error.code(), error.details() or ""
            if code == grpc.StatusCode.UNAVAILABLE:
                raise UnavailableError(
                    f"cannot reach a server at {self.address}: {message}"
                ) from None
            raise error_of(code, message) from None


def _names(outputs: Iterable[str] | None) -> tuple[str, ...]:
    return (outputs,) if isinstance(outputs, str) else () if outputs is None else tuple(outputs)


def _checked_id(graph_id: int) -> int:
    if not -(2**63) <= graph_id < 2**63:
        raise flatgraph.InvalidArgumentError(f"a graph's id is a 64-bit integer, not {graph_id}")
    return graph_id


def _request(
    graph: str | int, inputs: Inputs | None, outputs: tuple[str, ...], timings: bool
) -> bytes:
    if graph == "":  # the server would take it for id 0
        raise flatgraph.InvalidArgumentError("the graph's name is empty")
    arrays = {name: wire.as_array(name, value) for name, value in (inputs or {}).items()}
    key = graph if isinstance(graph, str) else _checked_id(graph)
    return wire.write_request(key, arrays, outputs, not timings)
