"""The HTTP port: the probes and the metrics."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import prometheus_client
import uvicorn

from flatserve.access import Access, Right, Security
from flatserve.errors import PermissionDeniedError, UnauthenticatedError
from flatserve.listening import address_of


class _Reply(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str] = {}


class Site:
    """An ASGI application."""

    def __init__(
        self,
        metrics: prometheus_client.CollectorRegistry,
        access: Access,
        state: Callable[[], str],
    ) -> None:
        self._metrics, self._access, self._state = metrics, access, state

    async def __call__(
        self, scope: Mapping[str, Any], receive: object, send: Callable[[Any], Awaitable[None]]
    ) -> None:
        reply = await self._reply(scope)
        headers = {
            "content-type": "text/plain; charset=utf-8",
            "content-length": str(len(reply.body)),
            **reply.headers,
        }
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": reply.status, "headers": encoded})
        await send({"type": "http.response.body", "body": reply.body})

    async def _reply(self, scope: Mapping[str, Any]) -> _Reply:
        path = scope["path"].rstrip("/")
        if path not in ("/healthz", "/readyz", "/metrics"):
            return _Reply(404, b"try /healthz, /readyz or /metrics\n")
        if scope["method"] not in ("GET", "HEAD"):
            return _Reply(405, b"use GET\n", {"allow": "GET, HEAD"})
        if path == "/healthz":
            return _Reply(200, b"alive\n")
        if path == "/readyz":
            state = self._state()
            return _Reply(200 if state == "ready" else 503, f"{state}\n".encode())
        authorization = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
        try:
            self._access.check(Right.METRICS, authorization)
        except UnauthenticatedError as error:
            return _Reply(401, f"{error}\n".encode(), {"www-authenticate": "Bearer"})
        except PermissionDeniedError as error:
            return _Reply(403, f"{error}\n".encode())
        text = await asyncio.to_thread(prometheus_client.generate_latest, self._metrics)
        return _Reply(200, text, {"content-type": "text/plain; version=0.0.4; charset=utf-8"})


def metrics_url(host: str, port: int, security: Security) -> str:
    return f"{'https' if security.tls else 'http'}://{address_of(host, port)}/metrics"


@contextmanager
def serving(site: Site, listener: socket.socket, tls: ssl.SSLContext | None) -> Iterator[None]:
    config = uvicorn.Config(
        site,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",  # it would log each bad request
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    config.load()
    config.ssl = tls
    server = uvicorn.Server(config)
    thread = threading.Thread(
        target=server.run, args=([listener],), name="flatserve-http", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
