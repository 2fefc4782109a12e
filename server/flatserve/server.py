"""Puts the parts together, starts them in order, and drains them."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Literal, Self

import grpc

import flatgraph
from flatgraph import wire
from flatserve import logs, web
from flatserve.access import Access, Right, Security, is_loopback
from flatserve.errors import UnavailableError
from flatserve.garbage import FullCollections
from flatserve.graphs.loading import start_engine
from flatserve.graphs.manager import Manager
from flatserve.graphs.registry import Registry
from flatserve.graphs.repository import Repositories
from flatserve.graphs.sources import Sources
from flatserve.graphs.store import Store
from flatserve.inference import Inference
from flatserve.limits import Limits
from flatserve.memory import MemoryGuard
from flatserve.metrics.graph_state import GraphState
from flatserve.metrics.series import Metrics
from flatserve.rpc.door import Door
from flatserve.rpc.flat_service import FlatService
from flatserve.rpc.health import HealthService
from flatserve.rpc.management import ManagementService
from flatserve.scheduler import Scheduler

_HOUSEKEEPING_SECONDS = 0.1
_LAST_WORDS_SECONDS = 1

_OPTIONS = (
    # By default grpcio shares a port that is in use, and each server gets some of the calls.
    ("grpc.so_reuseport", 0),
    # A peer that vanishes would otherwise keep its streams for two hours.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", 60_000),
)


class Server:
    """Entering it loads the graphs, and leaving it drains the calls. Port 0 picks a free one."""

    def __init__(
        self,
        host: str,
        port: int,
        http_port: int,
        threads: int | None = None,
        *,
        sources: Sources | None = None,
        limits: Limits | None = None,
        security: Security | None = None,
        drain_delay: float = 0,
        drain_seconds: float = 30,
    ) -> None:
        self.host, self.port, self.http_port = host.strip("[]"), port, http_port
        self._sources = sources = sources or Sources()
        self._limits = limits = limits or Limits()
        self._security = security = security or Security()
        self._drain_delay, self._drain_seconds = drain_delay, drain_seconds
        self.state: Literal["starting", "ready", "stopping"] = "starting"
        # Setting it, which a signal handler may do, cuts short whatever is being loaded from disk.
        self.stopping = wire.Cancellation()
        self._running = ExitStack()

        is_private = is_loopback(self.host) and not security.tokens.get(Right.INFER)
        self._access = Access(security.tokens, security.open_admin or is_private)
        self.memory = MemoryGuard(limits.max_memory)
        self._store = Store(sources.store) if sources.store else None
        self.metrics = metrics = Metrics()
        self.registry = Registry(metrics)
        self._manager = Manager(self.registry, self._store, limits, threads, sources.seal_all)
        scheduler = Scheduler(limits)
        self.door = door = Door(self._access, limits, scheduler.most_requests, self.memory, metrics)
        self.repositories = Repositories(sources, self._manager, self.stopping)
        self.inference = Inference(limits, scheduler, self.memory)
        FlatService(self._manager, self.inference, metrics).add_to(door)
        ManagementService(self._manager).add_to(door)
        self._health = HealthService(door, Right.INFER in self._access.open)

        metrics.registry.register(GraphState(self.registry, limits.max_node_series))
        metrics.watch("ready", "Whether it takes work.", lambda: self.state == "ready")
        metrics.watch("requests_waiting", "Requests in the queue.", lambda: scheduler.total.waiting)
        metrics.watch("streams_open", "Inference streams.", lambda: door.streams.calls)
        metrics.watch("memory_limit_bytes", "For the process.", lambda: limits.max_memory)
        metrics.watch("graph_memory_limit_bytes", "For graphs.", lambda: limits.max_graph_memory)

    @property
    def address(self) -> str:
        return self._address(self.port)

    @property
    def metrics_url(self) -> str:
        scheme = "https" if self._security.tls else "http"
        return f"{scheme}://{self._address(self.http_port)}/metrics"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._collections = stack.enter_context(FullCollections())
            if self._store:
                stack.enter_context(self._store)
            self._start_http(stack)
            self._start_grpc(stack)
            logs.info(
                "listening",
                grpc=self.address,
                metrics=self.metrics_url,
                without_token=sorted(right.name.lower() for right in self._access.open),
            )
            self._load_graphs(stack)
            self.state = "ready"
            self._health.set_ready(True)
            logs.info("ready", graphs=len(self.registry.all()))
            self._running = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self.state = "stopping"
        self._health.set_ready(False)
        logs.info("stopping")
        time.sleep(self._drain_delay)
        self._running.close()

    def _load_graphs(self, stack: ExitStack) -> None:
        sources, manager = self._sources, self._manager
        start_engine()
        for name, path in sources.files.items():
            try:
                terms = sources.terms_of(name)
                with manager.loading(path, wire.model_size(path), terms, self.stopping) as loaded:
                    manager.publish(loaded, terms, "1", "file")
            except flatgraph.Error as error:
                raise type(error)(f"{path}: {error}") from None
        self.repositories.poll()
        manager.restore(self.stopping)
        self.registry.is_starting = False
        if sources.repositories:
            _repeat(stack, "watcher", sources.poll_seconds, self.repositories.poll)
            stack.callback(self.stopping.set)

    def _start_http(self, stack: ExitStack) -> None:
        tls = self._security.tls.for_http() if self._security.tls else None
        listener = stack.enter_context(self._listener(self.http_port))
        self.http_port = listener.getsockname()[1]
        site = web.Site(self.metrics.registry, self._access, lambda: self.state)
        stack.enter_context(web.serving(site, listener, tls))

    def _start_grpc(self, stack: ExitStack) -> None:
        stack.callback(self.door.refusals.shutdown, wait=False)
        options = (*_OPTIONS, ("grpc.max_receive_message_length", self._limits.max_message))
        server = grpc.server(self.door.refusals, [self.door], options=options)
        # grpcio hides the cause, and succeeds if it can bind any one of a name's addresses.
        self._listener(self.port).close()
        try:
            if self._security.tls:
                self.port = server.add_secure_port(self.address, self._security.tls.for_grpc())
            else:
                self.port = server.add_insecure_port(self.address)
        except RuntimeError:
            raise self._cannot_listen(self.port, "gRPC could not bind it") from None
        server.start()
        _repeat(stack, "housekeeper", _HOUSEKEEPING_SECONDS, self._keep_house)
        stack.callback(self._drain, server)

    def _keep_house(self) -> None:
        self.memory.measure()
        self._manager.keep_within_memory(self.memory.is_short)
        self._collections.run_if_due(self._manager.is_loading, self.memory.is_short)
        self.door.cancel_stalled_calls()

    def _drain(self, server: grpc.Server) -> None:
        self.door.is_draining = True
        stopped = server.stop(self._drain_seconds + _LAST_WORDS_SECONDS)
        if not self.door.wait_until_idle(self._drain_seconds):
            logs.warning("cancelling the calls that did not finish", seconds=self._drain_seconds)
        elif stopped.wait(_LAST_WORDS_SECONDS):
            return
        server.stop(None)  # idle streams and watches would never end
        self.door.wait_until_idle(_LAST_WORDS_SECONDS)

    def _listener(self, port: int) -> socket.socket:
        try:
            family, *_, address = socket.getaddrinfo(self.host, port, type=socket.SOCK_STREAM)[0]
            both = self.host == "::" and socket.has_dualstack_ipv6()
            return socket.create_server(address, family=family, dualstack_ipv6=both)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise self._cannot_listen(port, cause) from None

    def _address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def _cannot_listen(self, port: int, cause: str | None) -> UnavailableError:
        return UnavailableError(f"cannot listen on {self._address(port)}: {cause}")


def _repeat(stack: ExitStack, name: str, seconds: float, work: Callable[[], None]) -> None:
    done = threading.Event()

    def loop() -> None:
        while not done.wait(seconds):
            try:
                with suppress(wire.CancelledError):
                    work()
            except Exception:
                logs.bug("a background task failed", task=name)

    thread = threading.Thread(target=loop, name=f"flatserve-{name}", daemon=True)
    thread.start()
    stack.callback(thread.join, _LAST_WORDS_SECONDS)
    stack.callback(done.set)
