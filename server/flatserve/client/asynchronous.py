"""The client for asyncio."""

import asyncio
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
)
from contextlib import aclosing, closing, contextmanager, suppress
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar

import grpc

from flatgraph import InvalidArgumentError, Result
from flatserve.client import calls
from flatserve.client.backlog import Backlog, idle_too_long
from flatserve.client.balancing import Route
from flatserve.client.base import BaseClient, Headers, documented_as
from flatserve.client.calls import Call, Inputs
from flatserve.client.retrying import CONNECTING_PAUSE, Attempts, LostError
from flatserve.client.upload import Upload

P = ParamSpec("P")
R = TypeVar("R")
_Source: TypeAlias = Iterable[Inputs] | AsyncIterable[Inputs]
_Outcomes: TypeAlias = AsyncGenerator[Result | Exception, None]

_FAILURES = (grpc.RpcError, grpc.aio.UsageError, asyncio.CancelledError)


def _method(
    define: Callable[P, Call[R]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, R]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await self._perform(define(*args, **kwargs))

    return documented_as(define, method)


class AsyncClient(BaseClient[_Source, AsyncGenerator[Result, None], _Outcomes]):
    """`Client` for asyncio. It belongs to the loop of its first call, whose tasks may share it.

    >>> async with AsyncClient("localhost:40123") as client:
    ...     await client.register("lenet.fb")
    ...     (await client.infer("lenet", {"in": x}))["out"]
    """

    _grpc = grpc.aio
    _loop: asyncio.AbstractEventLoop | None = None

    infer = _method(calls.infer)
    register = _method(calls.register)
    replace = _method(calls.replace)
    forget = _method(calls.forget)
    list = _method(calls.list_graphs)
    describe = _method(calls.describe)
    profile = _method(calls.profile)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        for channel in self._balancer.close():
            await channel.close()

    @staticmethod
    def _state_of(channel: Any) -> int:
        state: int = channel.get_state(try_to_connect=True).value[0]
        return state

    def _attempts(self, timeout: float | None) -> Attempts:
        loop = asyncio.get_running_loop()
        self._loop = self._loop or loop
        if loop is not self._loop:  # grpcio would hang, or complain of a closed loop
            raise InvalidArgumentError(
                "this client belongs to another event loop: make one in each"
            )
        return super()._attempts(timeout)

    async def _perform(self, call: Call[R]) -> R:
        if isinstance(call.request, Upload):
            with closing(call.request):
                await asyncio.to_thread(call.request.open)
                return await self._until_answered(call, call.timeout)
        timeout = self.timeout if call.timeout is None else call.timeout
        return await self._until_answered(call, timeout)

    async def _until_answered(self, call: Call[R], timeout: float | None) -> R:
        attempts, headers, request = self._attempts(timeout), self._headers(), call.request
        while True:
            route = await _route(attempts)
            try:
                if isinstance(request, Upload):
                    start = route.channel.stream_unary(call.path)
                    rpc = start(timeout=attempts.seconds_left(), metadata=headers)
                    with _sending(rpc, request.messages_async()):
                        reply = await rpc
                else:
                    send = route.unary(call.path)
                    reply = await send(request, timeout=attempts.seconds_left(), metadata=headers)
                if reply is None:
                    raise LostError("it sent no reply")
            except _FAILURES as error:
                try:
                    await _pause(attempts, route, error, call.is_change)
                except call.done_if:
                    if attempts.may_have_arrived:
                        return call.read(b"")
                    raise
            else:
                return call.read(reply)

    async def _stream(
        self, inputs: _Source, backlog: Backlog, timeout: float | None, headers: Headers
    ) -> _Outcomes:
        attempts, changed = self._attempts(timeout), asyncio.Event()
        feeder = asyncio.create_task(_feed(inputs, backlog, changed))
        try:
            while not backlog.is_finished():
                route = await _route(attempts)
                outcomes = _exchange(route, backlog, changed, attempts, headers)
                try:
                    async with aclosing(outcomes):
                        async for outcome in outcomes:
                            yield outcome
                except _FAILURES as error:
                    await _pause(attempts, route, error)
                    try:  # an idle stream uses up no retries
                        async with asyncio.timeout(attempts.seconds_left()):
                            await _until(backlog.has_news, changed)
                    except TimeoutError:
                        raise idle_too_long() from None
        finally:
            feeder.cancel()
        backlog.raise_failure_of_inputs()


async def _route(attempts: Attempts) -> Route:
    while (route := attempts.route()) is None:
        await asyncio.sleep(CONNECTING_PAUSE)
    return route


async def _pause(
    attempts: Attempts, route: Route, error: BaseException, is_change: bool = False
) -> None:
    # grpcio also raises CancelledError, in tasks that nobody cancelled, when a channel is closed.
    task = asyncio.current_task()
    if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
        raise error
    await asyncio.sleep(attempts.pause_after(route, error, is_change))


async def _until(condition: Callable[[], bool], changed: asyncio.Event) -> None:
    while not condition():
        changed.clear()
        await changed.wait()


async def _each(inputs: Iterable[Inputs]) -> AsyncIterator[Inputs]:
    for item in inputs:
        yield item


async def _feed(inputs: _Source, backlog: Backlog, changed: asyncio.Event) -> None:
    """In a task that outlives each attempt, since cancelling a wait for `inputs` ends them."""
    failure = None
    try:
        async for item in inputs if isinstance(inputs, AsyncIterable) else _each(inputs):
            backlog.add(backlog.encode(item))
            changed.set()
            await _until(backlog.wants_input, changed)
    except (Exception, asyncio.CancelledError) as error:
        failure = error
    backlog.end_inputs(failure)
    changed.set()


async def _exchange(
    route: Route, backlog: Backlog, changed: asyncio.Event, attempts: Attempts, headers: Headers
) -> _Outcomes:
    attempt = backlog.attempt

    async def requests() -> AsyncGenerator[bytes, None]:
        while True:
            await _until(lambda: backlog.sender_may_go_on(attempt), changed)
            if (request := backlog.next_to_send(attempt)) is None:
                return
            yield request

    start = route.channel.stream_stream(calls.STREAM)
    rpc = start(timeout=attempts.seconds_left(), metadata=headers)
    try:
        with _sending(rpc, requests()):
            async for reply in rpc:
                outcome = backlog.settle(reply)
                changed.set()
                attempts.progressed()
                yield outcome
        backlog.check_finished()
    finally:
        backlog.end_attempt()


@contextmanager
def _sending(rpc: Any, messages: AsyncGenerator[bytes, None]) -> Iterator[None]:
    """Writes in the background. Leaving the block cancels the call, if it has not ended."""

    async def send() -> None:
        with suppress(grpc.RpcError, grpc.aio.InternalError):  # the reader gets the status
            async with aclosing(messages):
                await rpc.wait_for_connection()
                async for message in messages:
                    # When a call ends during `rpc.write`, grpcio replaces its status by INTERNAL.
                    await rpc._cython_call.send_serialized_message(message)
            await rpc.done_writing()

    sender = asyncio.create_task(send())
    try:
        yield
    finally:
        rpc.cancel()
        sender.cancel()
