"""Puts the parts together, starts them in order, and drains them."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Literal, Self, TypeAlias

import grpc
from prometheus_client import disable_created_metrics, generate_latest

import flatgraph
from flatgraph.errors import CancelledError
from flatgraph.formats.files import FilesRead, recording_files
from flatgraph.formats.folders import model_size
from flatgraph.trace.deadline import Cancellation
from flatserve.graphs.control import Control
from flatserve.graphs.loading import Loader, Precision, start_engine
from flatserve.graphs.manager import Manager
from flatserve.graphs.registry import Registry
from flatserve.graphs.repository import Repositories
from flatserve.graphs.shared_manager import Peers, SharedManager
from flatserve.graphs.sources import Sources
from flatserve.graphs.store import Store
from flatserve.limits import Limits
from flatserve.observability import logs, tracing
from flatserve.observability.metrics.graph_state import GraphState
from flatserve.observability.metrics.series import Metrics
from flatserve.process import FullCollections
from flatserve.protocols import web
from flatserve.protocols.flat import FlatService
from flatserve.protocols.health import HealthService
from flatserve.protocols.management import ManagementService
from flatserve.protocols.open_inference.grpc_methods import GrpcMethods
from flatserve.protocols.open_inference.http_routes import HttpRoutes
from flatserve.protocols.open_inference.service import OpenInference
from flatserve.protocols.reflection import ReflectionService
from flatserve.readiness import log_readiness, readiness
from flatserve.serving.access import Right, Security
from flatserve.serving.admission import Door
from flatserve.serving.inference import Inference
from flatserve.serving.memory import MemoryGuard
from flatserve.serving.profiling import Profiler
from flatserve.serving.scheduler import Scheduler
from flatserve.serving.threads import wake_without_preempting
from flatserve.transport.http_port import HttpPort, tls_context
from flatserve.transport.listening import address_of, cannot_listen, listener

State: TypeAlias = Literal["starting", "ready", "stopping"]

# A request takes the GIL about ten times. While another thread loads or plans a graph, each
# time would cost CPython's default of 5 ms.
_GIL_TURN_SECONDS = 0.0002
_HOUSEKEEPING_SECONDS = 0.1
_LAST_WORDS_SECONDS = 1

_OPTIONS = (
    # A peer that vanishes would otherwise keep its streams for two hours.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", 60_000),
    # nginx closes a kept connection on the pings by which gRPC sizes its window. So the window is
    # fixed, at a size that keeps up with the measured one over a round trip of 50 ms.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 8 * 2**20),
)


def prepare_process() -> None:
    """For a process that does nothing but serve."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own log is not JSON
    disable_created_metrics()  # type: ignore[no-untyped-call]
    sys.setswitchinterval(_GIL_TURN_SECONDS)
    wake_without_preempting()


class Server:
    """Entering it loads the graphs, and leaving it drains the calls. Port 0 picks a free one."""

    # By default grpcio shares a port that is in use, and each server gets some of the calls.
    _shares_port = False
    _processes = 1  # that share the cores

    def __init__(
        self,
        host: str,
        port: int,
        http_port: int,
        threads: int | None = None,
        *,
        precision: Precision = "float32",
        sources: Sources | None = None,
        limits: Limits | None = None,
        security: Security | None = None,
        drain_delay: float = 0,
        drain_seconds: float = 30,
        lenient_readiness: bool = False,
    ) -> None:
        self.host, self.port, self.http_port = host.strip("[]"), port, http_port
        self._sources = sources = sources or Sources()
        self._limits = limits = limits or Limits()
        self._security = security = security or Security()
        self._drain_delay, self._drain_seconds = drain_delay, drain_seconds
        self._lenient_readiness = lenient_readiness
        self.state: State = "starting"
        # Setting it, which a signal handler may do, cuts short whatever is being loaded from disk.
        self.stopping = Cancellation()
        self._running = ExitStack()

        self._collections = FullCollections()
        self._access = security.access_on(self.host)
        self.memory = MemoryGuard(limits.max_memory)
        self._store = Store(sources.store, gives_up=self._is_called_off) if sources.store else None
        self.metrics = metrics = Metrics()
        self.registry = Registry(metrics, self._processes)
        loader = Loader(limits, threads, precision, lambda: [s.loaded for s in self.registry.all()])
        self._manager = self._new_manager(loader)
        scheduler = Scheduler(limits)
        self.door = door = Door(self._access, limits, scheduler.most_requests, self.memory, metrics)
        self.repositories = Repositories(sources, self._manager, self.stopping)
        self.inference = Inference(limits, scheduler, self.memory)
        FlatService(self._manager, self.inference, metrics).add_to(door)
        ManagementService(self._manager, Profiler(limits, scheduler, self.memory)).add_to(door)
        ReflectionService(metrics).add_to(door)
        self._api = self._add_open_inference()
        self._health = HealthService(door, Right.INFER in self._access.open)
        self._announcing = threading.Lock()
        self.registry.on_awaited_change = self._announce_readiness

        metrics.registry.register(GraphState(self.registry, limits.max_node_series))
        metrics.watch("ready", "Whether it takes work.", self.is_ready)
        metrics.watch("requests_waiting", "Requests in the queue.", lambda: scheduler.total.waiting)
        metrics.watch("streams_open", "Inference streams.", lambda: door.streams.calls)
        metrics.watch("memory_limit_bytes", "For the process.", lambda: limits.max_memory)
        metrics.watch("graph_memory_limit_bytes", "For graphs.", lambda: limits.max_graph_memory)

    @property
    def address(self) -> str:
        return address_of(self.host, self.port)

    @property
    def metrics_url(self) -> str:
        return web.metrics_url(self.host, self.http_port, self._security)

    def readiness(self) -> str:
        return readiness(self.state, self.registry.awaited)

    def is_ready(self) -> bool:
        return self.readiness() == "ready"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._collections)
            if self._store:
                stack.enter_context(self._store)
            self._start_http(stack)
            # A balancer passes over a closed port, but not over a replica that says UNAVAILABLE.
            listens_late = self._store is not None and self._store.has_joined_others
            if listens_late:
                self._load_graphs()
                self._watch(stack)
            self._start_grpc(stack)
            logs.info(
                "listening",
                grpc=self.address,
                metrics=self.metrics_url,
                without_token=sorted(right.name.lower() for right in self._access.open),
            )
            if not listens_late:
                self._load_graphs()
                self._watch(stack)
            self._set_state("ready")
            self._running = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._set_state("stopping")
        logs.info("stopping")
        time.sleep(self._drain_delay)
        self._running.close()

    def wait(self) -> None:
        """Until `stopping` is set."""
        while not self.stopping.flag[0]:
            time.sleep(0.05)

    def _add_open_inference(self) -> HttpRoutes:
        control = Control(self._manager, self.repositories, self._peers())
        service, tls = OpenInference(self._manager, control, self.inference), self._security.tls
        GrpcMethods(service, self.metrics, self.is_ready).add_to(self.door)
        return HttpRoutes(
            service,
            self.door,
            self._access,
            self._limits,
            self.memory,
            self.metrics,
            lambda: self.state,
            needs_certificate=tls is not None and tls.client_ca is not None,
        )

    def _is_called_off(self) -> bool:
        return self.state == "starting" and bool(self.stopping.flag[0])

    def _peers(self) -> Peers:
        return Peers()

    def _new_manager(self, loader: Loader) -> Manager:
        if self._store is None:
            return Manager(self.registry, self._limits, loader, self._sources.seal_all)
        return SharedManager(
            self.registry, self._store, self._limits, loader, self._sources, Peers(), {}
        )

    def _credentials(self) -> grpc.ServerCredentials | None:
        return self._security.tls.for_grpc() if self._security.tls else None

    def _set_state(self, state: State) -> None:
        self.state = state
        self._announce_readiness()

    def _announce_readiness(self) -> None:
        with self._announcing:
            self._health.set_ready(self.is_ready())
            if self.state == "ready":
                self._report_awaited(self.registry.awaited)

    def _report_awaited(self, names: frozenset[str]) -> None:
        log_readiness(names, graphs=len(self.registry.all()))

    def _graphs_to_await(self) -> frozenset[str]:
        """Only those of the start, or one bad copy would take every replica out of service."""
        return frozenset() if self._lenient_readiness else self.registry.unserved("repository")

    def _load_graphs(self) -> None:
        start_engine()
        self._manager.restore_recent(self.stopping)
        for name, path in self._sources.files.items():
            if self._manager.wants_file(name):
                self._load_file(name, path)
        self.repositories.poll()
        self._manager.restore(self.stopping)

    def _load_file(self, name: str, path: Path) -> None:
        try:
            options = self._sources.options_of(name)
            with (
                recording_files() as files,
                self._manager.loading(path, model_size(path), options, self.stopping) as loaded,
            ):
                self._check_files(name, files)
                self._manager.publish(loaded, options, "1", "file")
        except flatgraph.Error as error:
            raise type(error)(f"{path}: {error}") from None

    def _check_files(self, name: str, files: FilesRead) -> None:
        """A lone process reads a PATH once, and so has nothing to compare it with."""

    def _watch(self, stack: ExitStack) -> None:
        """From here on, the graphs may change."""
        with self.registry.changing:
            self.registry.awaited = self._graphs_to_await()
            self.registry.is_starting = False
        if isinstance(self._manager, SharedManager):
            drained = Cancellation()  # a server that is about to stop still follows
            follow = partial(self._manager.poll, drained)
            repeat(stack, "follower", self._sources.poll_seconds, follow)
            stack.callback(drained.set)
        if self._sources.repositories:
            repeat(stack, "watcher", self._sources.poll_seconds, self.repositories.poll)
            stack.callback(self.stopping.set)

    def _start_http(self, stack: ExitStack) -> None:
        tls = tls_context(self._security.tls) if self._security.tls else None
        http = stack.enter_context(listener(self.host, self.http_port))
        self.http_port = http.getsockname()[1]
        page = partial(generate_latest, self.metrics.registry)
        site = web.Site(page, self._access, self.readiness, self._api)
        stack.enter_context(HttpPort(site, http, tls)).set_accepting(True)

    def _start_grpc(self, stack: ExitStack) -> None:
        self.metrics.traces = stack.enter_context(tracing.as_the_environment_says())
        stack.callback(self.door.refusals.shutdown, wait=False)
        options = (
            *_OPTIONS,
            ("grpc.so_reuseport", int(self._shares_port)),
            ("grpc.max_receive_message_length", self._limits.max_message),
        )
        server = grpc.server(self.door.refusals, [self.door], options=options)
        if not self._shares_port:
            # grpcio hides the cause, and succeeds if it can bind any one of a name's addresses.
            listener(self.host, self.port).close()
        try:
            if credentials := self._credentials():
                self.port = server.add_secure_port(self.address, credentials)
            else:
                self.port = server.add_insecure_port(self.address)
        except RuntimeError:
            raise cannot_listen(self.host, self.port, "gRPC could not bind it") from None
        server.start()
        repeat(stack, "housekeeper", _HOUSEKEEPING_SECONDS, self._keep_house)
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
        self.door.cancel_exchanges()
        self.door.wait_until_idle(_LAST_WORDS_SECONDS)


def repeat(stack: ExitStack, name: str, seconds: float, work: Callable[[], None]) -> None:
    done = threading.Event()

    def loop() -> None:
        while not done.wait(seconds):
            try:
                with suppress(CancelledError):
                    work()
            except Exception:
                logs.bug("a background task failed", task=name)

    thread = threading.Thread(target=loop, name=f"flatserve-{name}", daemon=True)
    thread.start()
    stack.callback(thread.join, _LAST_WORDS_SECONDS)
    stack.callback(done.set)
