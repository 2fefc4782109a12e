"""What the HTTP port answers: the probes and the metrics, and the rest through `api`."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

from flatserve.errors import PermissionDeniedError, UnauthenticatedError
from flatserve.serving.access import Access, Right, Security
from flatserve.transport.listening import address_of

Scope: TypeAlias = Mapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Mapping[str, Any]]]
Send: TypeAlias = Callable[[Any], Awaitable[None]]
Application: TypeAlias = Callable[[Scope, Receive, Send], Awaitable[None]]

JSON = {"content-type": "application/json"}
_LIVE, _READY = "/v2/health/live", "/v2/health/ready"
_PATHS = ("/healthz", "/readyz", "/metrics", _LIVE, _READY)
_PIECE = 2**18


class Reply(NamedTuple):
    status: int
    parts: Sequence[bytes | memoryview]
    headers: Mapping[str, str] = {}


class Site:
    """An ASGI application. `readiness` and `metrics` may block."""

    def __init__(
        self,
        metrics: Callable[[], bytes],
        access: Access,
        readiness: Callable[[], str],
        api: Application | None,
    ) -> None:
        """With no `api` it only stands in for workers, and so keeps no connection open."""
        self._metrics, self._access, self._readiness, self._api = metrics, access, readiness, api
        self._scrapers = ThreadPoolExecutor(2, "flatserve-scrape")  # so that no probe waits for one

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].rstrip("/")
        if path in _PATHS or not f"{path}/".startswith("/v2/"):
            await send_reply(await self._reply(path, scope), scope, send, self._api is None)
        elif self._api:
            await self._api(scope, receive, send)
        else:
            await send_reply(error_reply(503, "no worker is taking calls"), scope, send, True)

    async def _reply(self, path: str, scope: Scope) -> Reply:
        if path not in _PATHS:
            return _text_reply(404, "try /v2, /healthz, /readyz or /metrics")
        if scope["method"] not in ("GET", "HEAD"):
            return _text_reply(405, "use GET", allow="GET, HEAD")
        if path == "/metrics":
            return await self._scrape(headers_of(scope).get("authorization", ""))
        if path == "/healthz":
            return _text_reply(200, "alive")
        if path == _LIVE:
            return json_reply(200, {"live": True})
        state = await asyncio.to_thread(self._readiness)
        status = 200 if state == "ready" else 503
        if path == _READY:
            return json_reply(status, {"ready": state == "ready"})
        return _text_reply(status, state)

    async def _scrape(self, authorization: str) -> Reply:
        try:
            self._access.check(Right.METRICS, authorization)
        except UnauthenticatedError as error:
            return _text_reply(401, str(error))
        except PermissionDeniedError as error:
            return _text_reply(403, str(error))
        page = await asyncio.wrap_future(self._scrapers.submit(self._metrics))
        return Reply(200, [page], {"content-type": "text/plain; version=0.0.4; charset=utf-8"})


def metrics_url(host: str, port: int, security: Security) -> str:
    return f"{'https' if security.tls else 'http'}://{address_of(host, port)}/metrics"


def headers_of(scope: Scope) -> dict[str, str]:
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}


def has_certificate(scope: Scope) -> bool:
    """Whether the caller showed one. The handshake fails on one that the authority did not sign."""
    return bool(_transport(scope).get_extra_info("peercert"))


def json_reply(status: int, value: object, **headers: str) -> Reply:
    return Reply(status, [json.dumps(value, separators=(",", ":")).encode()], JSON | headers)


def error_reply(status: int, message: str, **headers: str) -> Reply:
    return json_reply(status, {"error": message}, **headers)


async def send_reply(
    reply: Reply, scope: Scope, send: Send, closes: bool = False, patience: float | None = None
) -> None:
    """A caller that takes no piece of it for `patience` seconds is cut off."""
    headers = {**reply.headers, "content-length": str(sum(map(len, reply.parts)))}
    if reply.status == 401:
        headers["www-authenticate"] = "Bearer"
    if closes:
        headers["connection"] = "close"
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    try:
        async with asyncio.timeout(patience) as timeout:
            await send({"type": "http.response.start", "status": reply.status, "headers": encoded})
            for piece, is_last in _pieces(reply.parts):
                await send({"type": "http.response.body", "body": piece, "more_body": not is_last})
                if not is_last:
                    timeout.reschedule(patience and asyncio.get_running_loop().time() + patience)
                    await asyncio.sleep(0)  # the others get a turn, however fast it is read
    except TimeoutError:
        _transport(scope).abort()
        await asyncio.sleep(0)  # uvicorn hears of it, or it would log an unfinished reply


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


def _text_reply(status: int, text: str, **headers: str) -> Reply:
    headers["content-type"] = "text/plain; charset=utf-8"
    return Reply(status, [f"{text}\n".encode()], headers)


def _transport(scope: Scope) -> asyncio.Transport:
    transport: asyncio.Transport = scope["state"]["protocol"]().transport
    return transport
