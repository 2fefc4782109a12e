"""What the two clients share: their arguments, and the signature of `stream`."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Callable, Iterable, Sequence
from functools import partial
from typing import Any, Generic, Literal, TypeAlias, TypeVar, overload

import grpc

from flatgraph import InvalidArgumentError
from flatserve.client.addresses import is_local, targets_of
from flatserve.client.backlog import Backlog
from flatserve.client.balancing import OPTIONS, Balancer, Transport
from flatserve.client.calls import Inputs, inference_request, names_of
from flatserve.client.retrying import Attempts
from flatserve.client.tracing import trace_headers
from flatserve.endpoints import DEFAULT_PORT
from flatserve.tokens import checked_token
from flatserve.transport.tls import File, channel_credentials

DEFAULT_RETRIES = 20  # about 4 s of pauses

Headers: TypeAlias = tuple[tuple[str, str], ...]
Source = TypeVar("Source", bound=Iterable[Inputs] | AsyncIterable[Inputs])
Results = TypeVar("Results")
Outcomes = TypeVar("Outcomes")
F = TypeVar("F", bound=Callable[..., object])


class BaseClient(ABC, Generic[Source, Results, Outcomes]):
    _grpc: Any  # the module that makes its channels

    def __init__(
        self,
        address: str | Sequence[str] = f"localhost:{DEFAULT_PORT}",
        timeout: float | None = 60,
        *,
        retries: int = DEFAULT_RETRIES,
        token: str | None = None,
        tls: bool = False,
        ca: File | None = None,
        cert: File | None = None,
        key: File | None = None,
    ) -> None:
        """`address` is HOST:PORT, or several, in a list or with commas between. Calls take turns.

        `timeout` is in seconds, for each call that sets none. Uploads and streams have none by
        default. Within it, a call whose server went away is tried `retries` more times.
        `tls` trusts the usual authorities, and `ca` another. `cert` and `key` are for mutual TLS.
        """
        if retries < 0:
            raise InvalidArgumentError(f"retries must be 0 or more, not {retries}")
        tls = tls or (ca, cert, key) != (None, None, None)  # an empty path must not mean plain text
        credentials = channel_credentials(ca, cert, key) if tls else None
        targets = targets_of(address, credentials is not None)
        self.address = ",".join(targets)
        self.timeout, self.retries = timeout, retries
        self._authorization: Headers = (
            () if token is None else (("authorization", f"Bearer {checked_token(token)}"),)
        )
        connect = partial(_connect, self._grpc, credentials)
        self._balancer = Balancer(targets, Transport(connect, self._state_of))

    @overload
    def stream(
        self,
        graph: str | int,
        inputs: Source,
        outputs: Iterable[str] | None = None,
        *,
        version: str | int | None = None,
        timeout: float | None = None,
        timings: bool = True,
        return_errors: Literal[False] = False,
    ) -> Results: ...
    @overload
    def stream(
        self,
        graph: str | int,
        inputs: Source,
        outputs: Iterable[str] | None = None,
        *,
        version: str | int | None = None,
        timeout: float | None = None,
        timings: bool = True,
        return_errors: bool,
    ) -> Outcomes: ...
    def stream(
        self,
        graph: str | int,
        inputs: Source,
        outputs: Iterable[str] | None = None,
        *,
        version: str | int | None = None,
        timeout: float | None = None,
        timings: bool = True,
        return_errors: bool = False,
    ) -> Results | Outcomes:
        """A result for each item of `inputs`, in order. If its server goes, another carries on.

        A request that the server refuses raises its error. With `return_errors`, the error is
        yielded in its result's place and the stream goes on.
        """
        encode = partial(
            inference_request, graph, outputs=names_of(outputs), timings=timings, version=version
        )
        return self._stream(inputs, Backlog(encode, return_errors), timeout, self._headers())

    @abstractmethod
    def _stream(
        self, inputs: Source, backlog: Backlog, timeout: float | None, headers: Headers
    ) -> Outcomes: ...

    @staticmethod
    @abstractmethod
    def _state_of(channel: Any) -> int: ...

    def _attempts(self, timeout: float | None) -> Attempts:
        return Attempts(self._balancer, self.retries, timeout)

    def _headers(self) -> Headers:
        return self._authorization + trace_headers()


def _connect(module: Any, credentials: grpc.ChannelCredentials | None, target: str) -> Any:
    # gRPC would send even localhost to the proxy that https_proxy names.
    options = (*OPTIONS, ("grpc.enable_http_proxy", int(not is_local(target))))
    if credentials is None:
        return module.insecure_channel(target, options)
    return module.secure_channel(target, credentials, options)


def documented_as(define: Callable[..., object], method: F) -> F:
    """So that `help` and notebooks show a method as type checkers see it."""
    signature = inspect.signature(define)
    self = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    method.__dict__["__signature__"] = signature.replace(
        parameters=[self, *signature.parameters.values()],
        return_annotation=signature.return_annotation.__args__[0],
    )
    method.__name__ = method.__qualname__ = define.__name__
    method.__doc__ = define.__doc__
    return method
