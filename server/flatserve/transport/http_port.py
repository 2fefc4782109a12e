"""Runs uvicorn on a thread, for the connections of a socket that other processes may share.

ASGI tells nothing of a connection, so this uses parts of uvicorn that its manual leaves out.
pyproject.toml bounds it for that reason.
"""

import asyncio
import os
import socket
import ssl
import threading
import weakref
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any, Self

import uvicorn

from flatserve.process import most_open_files
from flatserve.transport.http_call import HttpCall, Receive, Send
from flatserve.transport.tls import Pems, ServerTls

# Longer than a proxy keeps an idle connection, or it could send on one that is being closed.
_KEEP_ALIVE_SECONDS = 75
_SECONDS_AFTER_A_FAILED_ACCEPT = 0.1


class HttpPort:
    """It does its own accepting, so that it can leave new connections to the other processes.

    It accepts none until it is told to.
    """

    def __init__(
        self,
        answer: Callable[[HttpCall], Awaitable[None]],
        listener: socket.socket,
        tls: ssl.SSLContext | None,
    ) -> None:
        self._answer = answer
        self._most_connections = most_open_files() // 4
        config = uvicorn.Config(
            self._application,
            http="h11",  # which bounds the size of headers
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",  # it would log each bad request
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=1,
        )
        config.load()
        self._server, self._listener, self._tls = uvicorn.Server(config), listener, tls
        self._thread = threading.Thread(target=self._run, name="flatserve-http", daemon=True)
        self._connecting: dict[asyncio.Task[None], None] = {}  # the oldest first
        self._is_accepting = False

    def __enter__(self) -> Self:
        self._listener.setblocking(False)
        self._loop = asyncio.SelectorEventLoop()
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.set_accepting(False)
        self._server.should_exit = True
        self._thread.join()

    def set_accepting(self, is_accepting: bool) -> None:
        """It has taken effect when this returns."""

        async def apply() -> None:
            self._is_accepting = is_accepting
            self._watch_listener()

        if is_accepting != self._is_accepting:
            asyncio.run_coroutine_threadsafe(apply(), self._loop).result()

    async def _application(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        call = HttpCall(scope, receive, send, scope["state"]["protocol"]().transport)
        try:
            await self._answer(call)
        finally:
            call.close()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._server.serve(sockets=[]))

    def _watch_listener(self) -> None:
        if self._is_accepting:
            self._loop.add_reader(self._listener, self._accept)
        else:
            self._loop.remove_reader(self._listener)

    def _accept(self) -> None:
        """One at each turn of the loop, so that a burst is spread over the processes."""
        try:
            connection, _ = self._listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError:  # out of open files
            self._loop.remove_reader(self._listener)
            self._loop.call_later(_SECONDS_AFTER_A_FAILED_ACCEPT, self._watch_listener)
            return
        self._make_room()
        task = self._loop.create_task(self._connect(connection))
        self._connecting[task] = None
        task.add_done_callback(lambda _: self._connecting.pop(task, None))

    def _make_room(self) -> None:
        """Idle connections must not use up the files, or keep a probe out."""
        connections: set[Any] = self._server.server_state.connections
        if len(connections) + len(self._connecting) >= self._most_connections:
            unused = [c for c in connections if c.cycle is None or c.cycle.response_complete]
            if self._connecting and not unused:  # a handshake that may never come
                next(iter(self._connecting)).cancel()
            else:
                min(unused or connections, key=_idle_until).transport.abort()

    async def _connect(self, connection: socket.socket) -> None:
        config, state = self._server.config, dict[str, object]()
        make: Any = config.http_protocol_class
        protocol = make(config=config, server_state=self._server.server_state, app_state=state)
        state["protocol"] = weakref.ref(protocol)
        with suppress(OSError):  # a failed handshake
            # Or a reply's body would wait for its headers to be acknowledged.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self._loop.connect_accepted_socket(lambda: protocol, connection, ssl=self._tls)
            if protocol.cycle is None:  # uvicorn times a silence only after its first reply
                protocol.timeout_keep_alive_task = self._loop.call_later(
                    _KEEP_ALIVE_SECONDS, protocol.timeout_keep_alive_handler
                )


def _idle_until(connection: Any) -> float:
    """One with no timer has begun a request, and may never finish it."""
    timer = connection.timeout_keep_alive_task
    return float(timer.when()) if timer else 0


def tls_context(tls: ServerTls) -> ssl.SSLContext:
    """A client's certificate is checked if it shows one. The probes need none."""
    context = tls.for_http()
    if tls.pems().client_ca is not None:  # which checks the file
        context.load_verify_locations(tls.client_ca)
        context.verify_mode = ssl.CERT_OPTIONAL
    return context


def tls_context_from(pems: Pems) -> ssl.SSLContext:
    """For Linux. Python reads a key only from a file, and this one must not reach a disk."""
    with ExitStack() as stack:

        def path_to(data: bytes) -> str:
            file = stack.enter_context(os.fdopen(os.memfd_create("pem"), "wb"))
            file.write(data)
            file.flush()
            return f"/proc/self/fd/{file.fileno()}"

        authority = None if pems.client_ca is None else path_to(pems.client_ca)
        return tls_context(ServerTls(path_to(pems.cert), path_to(pems.key), authority))
