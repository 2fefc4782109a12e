"""The I/O that differs between the two clients.

Everything else is written once, as coroutines that await only a driver. The blocking driver's
functions block instead of suspending, so those coroutines then run to their end with no event loop.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeAlias

Messages: TypeAlias = AsyncGenerator[bytes, None]
NextReply: TypeAlias = Callable[[], Awaitable[bytes | None]]


class Condition(AbstractContextManager[Any, None], Protocol):
    """As in `threading`."""

    def notify_all(self) -> None: ...
    async def until(self, is_met: Callable[[], bool], timeout: float | None = None) -> bool: ...


class Driver(NamedTuple):
    """grpcio's type stubs cannot describe a method that has no serialiser, hence `Any`."""

    module: Any  # which makes the channels
    state_of: Callable[[Any], int]  # which also makes an idle channel connect
    condition: Callable[[], Condition]
    sleep: Callable[[float], Awaitable[None]]
    run_blocking: Callable[..., Awaitable[Any]]  # takes a function and its arguments
    unary: Callable[..., Awaitable[bytes | None]]  # takes a method, request, timeout and headers
    # Sends in the background. Leaving the block cancels the call, if it has not ended.
    stream: Callable[[Any, Messages], AbstractContextManager[NextReply]]
