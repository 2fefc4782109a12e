"""The Python client."""

import builtins
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, Self, TypeAlias, overload

import grpc

import flatgraph
from flatgraph import wire
from flatserve.descriptions import GraphInfo, from_message
from flatserve.errors import UnavailableError, error_of
from flatserve.protocol import DEFAULT_PORT, FLAT_SERVICES, MANAGEMENT_SERVICE
from flatserve.protos import management_pb2 as pb
from flatserve.tls import File, channel_credentials
from flatserve.tokens import checked_token
from flatserve.upload import GraphSource, Progress, Upload

Inputs: TypeAlias = Mapping[str, object]

_FLAT = FLAT_SERVICES[0]


class Client:
    """A connection to one server. Threads may share it.

    >>> with Client("localhost:40123") as client:
    ...     client.register("lenet.fb")
    ...     client.infer("lenet", {"in": x})["out"]

    `timeout` is in seconds, for each call that sets none. Uploads and streams have none by default.
    `tls` trusts the usual authorities, and `ca` another. `cert` and `key` are for mutual TLS.
    """

    def __init__(
        self,
        address: str = f"localhost:{DEFAULT_PORT}",
        timeout: float | None = 60,
        *,
        token: str | None = None,
        tls: bool = False,
        ca: File | None = None,
        cert: File | None = None,
        key: File | None = None,
    ) -> None:
        self.address = address
        self.timeout = timeout
        self._metadata = (
            None if token is None else (("authorization", f"Bearer {checked_token(token)}"),)
        )
        # Clients in one process would otherwise share a connection, and so a server's worker.
        options = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
        # grpcio's type stubs cannot describe calls that have no serialiser.
        self._channel: Any = (
            grpc.secure_channel(address, channel_credentials(ca, cert, key), options)
            if tls or ca or cert or key
            else grpc.insecure_channel(address, options)
        )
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
            reply = self._infer(
                request, self.timeout if timeout is None else timeout, self._metadata
            )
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

        replies = self._channel.stream_stream(f"/{_FLAT}/StreamInference")(
            requests(), timeout, self._metadata
        )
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
        seal: bool = False,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> GraphInfo:
        """Uploads a file or its bytes, by default under the file's stem or else the graph's id.

        `id` shows the graph to stock ND4J clients. `outputs` is for requests that choose none.
        With `seal`, requests can give only its inputs and get only those outputs.
        `progress` is called with the bytes sent so far, and their total.
        """
        return self._upload(source, _header(name, id, outputs, seal, False), timeout, progress)

    def replace(
        self,
        source: GraphSource,
        name: str | None = None,
        *,
        id: int | None = None,
        outputs: Iterable[str] | None = None,
        seal: bool = False,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> GraphInfo:
        """Like `register`, but takes the place of the graph of that name if there is one."""
        return self._upload(source, _header(name, id, outputs, seal, True), timeout, progress)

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
        header: pb.UploadHeader,
        timeout: float | None,
        progress: Progress | None,
    ) -> GraphInfo:
        call = self._channel.stream_unary(f"/{MANAGEMENT_SERVICE}/Upload")
        with Upload(source, header, progress) as upload, self._translating_errors():
            reply = call(upload.messages(), timeout, self._metadata)
        return from_message(pb.GraphInfo.FromString(reply))

    def _manage(self, method: str, request: bytes) -> bytes:
        return self._call(f"/{MANAGEMENT_SERVICE}/{method}", request)

    def _call(self, path: str, request: bytes) -> bytes:
        with self._translating_errors():
            reply: bytes = self._channel.unary_unary(path)(request, self.timeout, self._metadata)
        return reply

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, message = error.code(), error.details() or ""
            if code == grpc.StatusCode.UNAVAILABLE:
                raise UnavailableError(
                    f"no server is available at {self.address}: {message}"
                ) from None
            raise error_of(code, message) from None


def _names(outputs: Iterable[str] | None) -> tuple[str, ...]:
    return (outputs,) if isinstance(outputs, str) else () if outputs is None else tuple(outputs)


def _header(
    name: str | None, id: int | None, outputs: Iterable[str] | None, seal: bool, replace: bool
) -> pb.UploadHeader:
    id = None if id is None else _checked_id(id)
    return pb.UploadHeader(name=name, id=id, outputs=_names(outputs), sealed=seal, replace=replace)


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
