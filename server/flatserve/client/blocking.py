"""The client whose calls block."""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar

import grpc

from flatgraph import Result
from flatserve.client import calls
from flatserve.client.backlog import Backlog, idle_too_long
from flatserve.client.balancing import Route
from flatserve.client.base import BaseClient, Headers, documented_as
from flatserve.client.calls import Call, Inputs
from flatserve.client.retrying import CONNECTING_PAUSE, Attempts, LostError
from flatserve.client.upload import Upload

P = ParamSpec("P")
R = TypeVar("R")
_Outcomes: TypeAlias = Generator[Result | Exception, None, None]


def _method(define: Callable[P, Call[R]]) -> Callable[Concatenate["Client", P], R]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._perform(define(*args, **kwargs))

    return documented_as(define, method)


class Client(BaseClient[Iterable[Inputs], Generator[Result, None, None], _Outcomes]):
    """A connection to a server, or to several that serve the same. Threads may share it.

    >>> with Client("localhost:40123") as client:
    ...     client.register("lenet.fb")
    ...     client.infer("lenet", {"in": x})["out"]
    """

    _grpc = grpc

    infer = _method(calls.infer)
    register = _method(calls.register)
    replace = _method(calls.replace)
    forget = _method(calls.forget)
    list = _method(calls.list_graphs)
    describe = _method(calls.describe)
    profile = _method(calls.profile)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for channel in self._balancer.close():
            channel.close()

    @property
    def _channel(self) -> Any:
        """For a service that has no method here, such as health."""
        return _route(self._attempts(self.timeout)).channel

    @staticmethod
    def _state_of(channel: Any) -> int:
        # The public way, `subscribe`, takes a thread for each channel, and fails when it closes.
        state: int = channel._channel.check_connectivity_state(True)
        return state

    def _perform(self, call: Call[R]) -> R:
        if isinstance(call.request, Upload):
            with closing(call.request):
                call.request.open()
                return self._until_answered(call, call.timeout)
        return self._until_answered(call, self.timeout if call.timeout is None else call.timeout)

    def _until_answered(self, call: Call[R], timeout: float | None) -> R:
        attempts, headers, request = self._attempts(timeout), self._headers(), call.request
        while True:
            route = _route(attempts)
            try:
                if isinstance(request, Upload):
                    send = route.channel.stream_unary(call.path)
                    reply = send(request.messages(), attempts.seconds_left(), headers)
                else:
                    reply = route.unary(call.path)(request, attempts.seconds_left(), headers)
                if reply is None:
                    raise LostError("it sent no reply")
            except (grpc.RpcError, ValueError) as error:
                try:
                    time.sleep(attempts.pause_after(route, error, call.is_change))
                except call.done_if:
                    if attempts.may_have_arrived:
                        return call.read(b"")
                    raise
            else:
                return call.read(reply)

    def _stream(
        self, inputs: Iterable[Inputs], backlog: Backlog, timeout: float | None, headers: Headers
    ) -> _Outcomes:
        attempts, changed = self._attempts(timeout), threading.Condition()
        feeding = iter(inputs), backlog, changed
        threading.Thread(target=_feed, args=feeding, name="flatserve-inputs", daemon=True).start()
        try:
            while not backlog.is_finished():
                route = _route(attempts)
                try:
                    yield from _exchange(route, backlog, changed, attempts, headers)
                except (grpc.RpcError, ValueError) as error:
                    time.sleep(attempts.pause_after(route, error))
                    with changed:  # an idle stream uses up no retries
                        if not changed.wait_for(backlog.has_news, attempts.seconds_left()):
                            raise idle_too_long() from None
        finally:
            with changed:
                backlog.is_abandoned = True
                changed.notify_all()
        backlog.raise_failure_of_inputs()


def _route(attempts: Attempts) -> Route:
    while (route := attempts.route()) is None:
        time.sleep(CONNECTING_PAUSE)
    return route


def _feed(inputs: Iterator[Inputs], backlog: Backlog, changed: threading.Condition) -> None:
    """On a thread that outlives each attempt, because `inputs` may block for any time."""
    failure = None
    try:
        for request in map(backlog.encode, inputs):
            with changed:
                backlog.add(request)
                changed.notify_all()
                changed.wait_for(lambda: backlog.wants_input() or backlog.is_abandoned)
                if backlog.is_abandoned:
                    break
    except BaseException as error:
        failure = error
    with changed:
        backlog.end_inputs(failure)
        changed.notify_all()


def _exchange(
    route: Route,
    backlog: Backlog,
    changed: threading.Condition,
    attempts: Attempts,
    headers: Headers,
) -> _Outcomes:
    attempt = backlog.attempt

    def next_request() -> bytes | None:
        with changed:
            changed.wait_for(lambda: backlog.sender_may_go_on(attempt))
            return backlog.next_to_send(attempt)

    start = route.channel.stream_stream(calls.STREAM)
    replies = start(iter(next_request, None), attempts.seconds_left(), headers)
    try:
        for reply in replies:
            with changed:
                outcome = backlog.settle(reply)
                changed.notify_all()
            attempts.progressed()
            yield outcome
        backlog.check_finished()
    finally:
        replies.cancel()
        with changed:
            backlog.end_attempt()
            changed.notify_all()
