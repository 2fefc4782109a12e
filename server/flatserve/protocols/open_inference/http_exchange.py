"""One HTTP request, between the event loop, which moves its bytes, and the thread that answers."""

import asyncio
import io
import zlib
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress

from flatgraph import DeadlineExceededError, Error, InvalidArgumentError, LimitExceededError
from flatgraph.errors import CancelledError, quoted
from flatserve.protocols.open_inference.protobuf_fields import SMALL
from flatserve.protocols.web import Receive, Reply
from flatserve.serving.memory import MemoryGuard
from flatserve.serving.scheduler import Caller
from flatserve.serving.threads import Lane

# By content coding, zlib's name for its framing.
_WINDOWS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
_STEP = 2**14  # which inflates to 16 MiB at most
_LEAST_WORTH_COMPRESSING = 1024


class Exchange:
    def __init__(
        self,
        headers: dict[str, str],
        lane: Lane,
        max_message: int,
        is_query: bool,
        memory: MemoryGuard,
    ) -> None:
        """The limit is for the body, as it is sent and once it is inflated. A query's is small."""
        self._headers = headers
        self.caller = Caller()
        self.status: int | None = None  # for an error that HTTP has a closer word for than gRPC
        self._lane, self._max_message, self._memory = lane, max_message, memory
        self._limit = min(SMALL, max_message) if is_query else max_message
        self._coding = headers.get("content-encoding", "identity").strip().lower()
        self._loop = asyncio.get_running_loop()
        self._body: Future[bytes] = Future()

    def headers(self) -> Iterable[tuple[str, object]]:
        return self._headers.items()

    def header(self, name: str) -> str:
        return self._headers.get(name, "")

    def check_headers(self) -> None:
        self._check_size(self.number("content-length") or 0)
        if self._coding not in ("identity", *_WINDOWS):
            self.status = 415
            raise InvalidArgumentError(f"a body may be gzip or deflate, not {quoted(self._coding)}")

    def number(self, header: str) -> int | None:
        text = self._headers.get(header.lower())
        if text is not None and not (text.isascii() and text.isdigit() and len(text) <= 20):
            raise InvalidArgumentError(f"the header {header} is {quoted(text)}, not a length")
        return None if text is None else int(text)

    async def listen(self, receive: Receive) -> None:
        """Takes the body, and then waits to hear that the caller has gone."""
        buffer = io.BytesIO()  # unlike a bytearray, it becomes bytes without a copy
        while (message := await receive())["type"] == "http.request":
            if self._body.done():
                continue
            try:
                self._check_size(buffer.tell() + len(message["body"]))
                buffer.write(message["body"])
                if message["more_body"]:
                    self._memory.check()
                else:
                    self._body.set_result(buffer.getvalue())
                    buffer.close()
            except (Error, MemoryError) as error:
                self._body.set_exception(error.with_traceback(None))
                buffer.close()
        self.end()

    def end(self) -> None:
        """On the event loop. Whatever is still being done for it stops."""
        self.caller.set()
        if not self._body.done():
            self._body.set_exception(CancelledError("the call was cancelled"))

    def cancel(self) -> None:
        """From any thread."""
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._give_up)

    def body(self) -> bytes:
        """On the lane's thread, which waits for it."""
        data = self._lane.receive(iter(self._body.result, None), self) or b""
        return self._inflated(data) if data and self._coding in _WINDOWS else data

    def compressed(self, reply: Reply) -> Reply:
        """If it names just one coding: libraries list several unasked, and it is slow."""
        coding = self.header("accept-encoding").strip().lower()
        if coding not in _WINDOWS or sum(map(len, reply.parts)) < _LEAST_WORTH_COMPRESSING:
            return reply
        deflater = zlib.compressobj(1, wbits=_WINDOWS[coding])
        parts = [*map(deflater.compress, reply.parts), deflater.flush()]
        return Reply(reply.status, parts, {**reply.headers, "content-encoding": coding})

    def _give_up(self) -> None:
        if not self._body.done():
            self.status = 408
            late = "the server stopped waiting for the body (--max-receive-seconds)"
            self._body.set_exception(DeadlineExceededError(late))
        self.caller.set()

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            self.status = 413
            option = "" if self._limit < self._max_message else " (--max-message)"
            raise LimitExceededError(f"the body is above the limit of {self._limit} bytes{option}")

    def _inflated(self, data: bytes) -> bytes:
        inflater, buffer = zlib.decompressobj(_WINDOWS[self._coding]), io.BytesIO()
        try:
            for start in range(0, len(data), _STEP):
                if inflater.eof:
                    raise zlib.error
                buffer.write(inflater.decompress(data[start : start + _STEP]))
                self._check_size(buffer.tell())
                self._memory.check()
            if inflater.unused_data or not inflater.eof:
                raise zlib.error
        except zlib.error:
            raise InvalidArgumentError(f"the body is not one whole {self._coding} stream") from None
        return buffer.getvalue()
