"""One HTTP request, as ASGI gives it."""

import asyncio
import io
import json
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from flatgraph import DeadlineExceededError, InvalidArgumentError, LimitExceededError
from flatgraph.errors import CancelledError, quoted
from flatserve.transport.call import Call

Receive: TypeAlias = Callable[[], Awaitable[Mapping[str, Any]]]
Send: TypeAlias = Callable[[Any], Awaitable[None]]

JSON = {"content-type": "application/json"}
_PIECE = 2**18


class HttpReply(NamedTuple):
    status: int
    parts: Sequence[bytes | memoryview]
    headers: Mapping[str, str] = {}


def json_reply(status: int, value: object, **headers: str) -> HttpReply:
    return HttpReply(status, [json.dumps(value, separators=(",", ":")).encode()], JSON | headers)


def error_reply(status: int, message: str, **headers: str) -> HttpReply:
    return json_reply(status, {"error": message}, **headers)


class HttpCall(Call):
    """It belongs to the event loop, but for `cancel` and what only reads its headers."""

    def __init__(
        self, scope: Mapping[str, Any], receive: Receive, send: Send, transport: asyncio.Transport
    ) -> None:
        super().__init__(time.perf_counter())
        self.verb: str = scope["method"]
        self.path: str = scope["raw_path"].decode("latin-1").rstrip("/")  # still escaped
        self.status: int | None = None  # for an error that HTTP has a closer word for than gRPC
        self.loop = asyncio.get_running_loop()
        self._headers: dict[str, str] = {
            k.decode("latin-1"): v.decode("latin-1") for k, v in scope["headers"]
        }
        self._receive, self._send, self._transport = receive, send, transport
        self._waiting: asyncio.Timeout | None = None
        self._overload = ""
        self._listening: asyncio.Task[None] | None = None

    def headers(self) -> Mapping[str, str]:
        return self._headers

    def header(self, name: str) -> str:
        return self._headers.get(name, "")

    def length(self, header: str) -> int | None:
        text = self._headers.get(header.lower())
        if text is not None and not (text.isascii() and text.isdigit() and len(text) <= 20):
            raise InvalidArgumentError(f"the header {header} is {quoted(text)}, not a length")
        return None if text is None else int(text)

    def has_certificate(self) -> bool:
        """The handshake has already failed on one that the authority did not sign."""
        return bool(self._transport.get_extra_info("peercert"))

    def expiry(self) -> float:
        return math.inf

    def cancel(self, overload: str = "") -> None:
        with suppress(RuntimeError):  # the loop has closed
            self.loop.call_soon_threadsafe(self._give_up, overload)

    async def body(self, check: Callable[[int], None]) -> bytes:
        """`check` is given the size so far, and may raise."""
        buffer = io.BytesIO()  # unlike a bytearray, it becomes bytes without a copy
        self.receiving_since = self.arrival
        try:
            async with asyncio.timeout(None) as self._waiting:
                while (message := await self._receive())["type"] == "http.request":
                    check(buffer.tell() + len(message["body"]))
                    buffer.write(message["body"])
                    if not message["more_body"]:
                        return buffer.getvalue()
        except TimeoutError:
            if self._overload:
                raise LimitExceededError(self._overload) from None
            self.status = 408
            late = "the server stopped waiting for the body (--max-receive-seconds)"
            raise DeadlineExceededError(late) from None
        finally:
            self.receiving_since, self._waiting = 0, None
        raise CancelledError("the call was cancelled")

    async def finish(self, reply: HttpReply, closes: bool = False) -> None:
        self.unsent_bytes = sum(map(len, reply.parts))
        headers = {**reply.headers, "content-length": str(self.unsent_bytes)}
        if reply.status == 401:
            headers["www-authenticate"] = "Bearer"
        if closes:
            headers["connection"] = "close"
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        send, self.sending_since = self._send, time.perf_counter()
        await send({"type": "http.response.start", "status": reply.status, "headers": encoded})
        for piece, is_last in _pieces(reply.parts):
            await send({"type": "http.response.body", "body": piece, "more_body": not is_last})
            if not is_last:
                self.sending_since = time.perf_counter()
                await asyncio.sleep(0)  # the others get a turn, however fast it is read

    def close(self) -> None:
        if self._listening is not None:
            self._listening.cancel()
            self._listening = None  # its traceback will refer to this call
        self._closed()

    def _listen_for_cancellation(self) -> None:
        async def listen() -> None:
            await self._receive()  # after the body, it tells only that the caller has gone
            self._cancelled()

        self._listening = self.loop.create_task(listen())

    def _give_up(self, overload: str) -> None:
        self._overload = overload
        if self._waiting is not None and not self._waiting.expired():
            self._waiting.reschedule(0)
        elif self.sending_since:
            self._transport.abort()
        else:
            self._cancelled()


def _pieces(parts: Sequence[bytes | memoryview]) -> Iterator[tuple[bytes, bool]]:
    """Small parts are joined, and large ones cut, so that no copy of the whole is made."""
    pending: list[memoryview] = []
    size = 0
    for part in parts:
        for start in range(0, len(part), _PIECE):
            if size >= _PIECE:
                yield b"".join(pending), False
                pending, size = [], 0
            pending.append(memoryview(part)[start : start + _PIECE])
            size += len(pending[-1])
    yield b"".join(pending), True
