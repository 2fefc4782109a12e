"""Starts the workers, replaces those that die, and answers HTTP while none of them does."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest

from flatgraph.errors import CancelledError
from flatgraph.trace.deadline import Cancellation
from flatserve.errors import StoreError, UnavailableError
from flatserve.graphs.layout import Repository
from flatserve.graphs.loading import Precision
from flatserve.graphs.shared_manager import Verdict
from flatserve.graphs.sources import Sources
from flatserve.graphs.store import Stamp, Store
from flatserve.limits import Limits
from flatserve.observability import logs
from flatserve.protocols import web
from flatserve.readiness import log_readiness, readiness
from flatserve.serving.access import Security
from flatserve.transport.http_port import HttpPort, tls_context
from flatserve.transport.listening import address_of, listener, reservation
from flatserve.workers.child import Child
from flatserve.workers.orders import Orders
from flatserve.workers.scraping import WorkerMetrics

_TURN_SECONDS = 0.05
_FIRST_DELAY, _LONGEST_DELAY = 0.5, 30
_STEADY_SECONDS = 30  # a worker that has served this long is replaced at once
_MOST_FAILED_STARTS = 3
_EXIT_SECONDS = 10


@dataclass
class _Place:
    number: int
    child: Child | None = None
    start_at: float = 0
    delay: float = 0
    failed_starts: int = 0
    awaited: frozenset[str] | None = None


class Supervisor:
    """It is used as a Server is. `threads` and `limits` are those of each worker."""

    def __init__(
        self,
        workers: int,
        host: str,
        port: int,
        http_port: int,
        threads: int,
        *,
        precision: Precision,
        sources: Sources,
        limits: Limits,
        security: Security,
        drain_delay: float,
        drain_seconds: float,
        lenient_readiness: bool,
        plugins: Sequence[str],
        log_level: str,
    ) -> None:
        self.host, self.http_port = host.strip("[]"), http_port
        self.stopping = Cancellation()
        self._orders = Orders(
            host=self.host,
            port=port,
            workers=workers,
            threads=threads,
            precision=precision,
            sources=sources,
            store=sources.store or Path(),  # settled on entry, as the port is
            limits=limits,
            security=security,
            drain_delay=drain_delay,
            drain_seconds=drain_seconds,
            lenient_readiness=lenient_readiness,
            plugins=plugins,
            log_level=log_level,
            pems=security.tls.pems() if security.tls else None,
            layouts=[Repository(root) for root in sources.repositories],
        )
        self._places = [_Place(number) for number in range(1, workers + 1)]
        self._has_started = self._is_stopping = False
        self._verdicts: Mapping[Stamp, Verdict] = {}
        self._digests: dict[str, bytes] = {}  # of each PATH's files, as a worker first read them
        self._all_have_loaded = threading.Event()
        self._handing_over = threading.Lock()

        self._registry = registry = CollectorRegistry()
        self._metrics = WorkerMetrics(self._serving, limits.max_node_series)
        registry.register(self._metrics)
        ready = Gauge("flatserve_ready", "Whether it takes work.", registry=registry)
        ready.set_function(lambda: self.readiness() == "ready")
        warm = Gauge("flatserve_workers_ready", "Workers that take calls.", registry=registry)
        warm.set_function(lambda: sum(child.is_ready for child in self._children()))
        self._deaths = Counter(
            "flatserve_worker_deaths", "Workers that ended unasked.", registry=registry
        )

    @property
    def address(self) -> str:
        return address_of(self.host, self._orders.port)

    @property
    def metrics_url(self) -> str:
        return web.metrics_url(self.host, self.http_port, self._orders.security)

    @property
    def state(self) -> str:
        if self._is_stopping:
            return "stopping"
        is_ready = self._has_started and any(child.is_ready for child in self._children())
        return "ready" if is_ready else "starting"

    def readiness(self) -> str:
        return readiness(self.state, self._awaited())

    def __enter__(self) -> Self:
        security = self._orders.security
        with ExitStack() as stack:
            root = self._orders.sources.store or _temporary_folder(stack)
            store = Store(root, gives_up=lambda: bool(self.stopping.flag[0]))
            self._store = stack.enter_context(store)
            http = stack.enter_context(listener(self.host, self.http_port))
            self.http_port = http.getsockname()[1]
            held = stack.enter_context(reservation(self.host, self._orders.port))
            self._orders = replace(
                self._orders,
                port=held.getsockname()[1],
                store=root,
                member=self._store.member,
                listens_late=self._store.has_joined_others,
                http_descriptor=http.fileno(),
            )
            access = security.access_on(self.host)
            page = partial(generate_latest, self._registry)
            site = web.Site(page, access, self.readiness, None)
            tls = tls_context(security.tls) if security.tls else None
            self._http = stack.enter_context(HttpPort(site, http, tls))
            self._stand_in_for_workers()
            logs.info(
                "listening",
                grpc=self.address,
                metrics=self.metrics_url,
                without_token=sorted(right.name.lower() for right in access.open),
                workers=len(self._places),
            )
            if self._orders.sources.store is None:
                logs.warning("there is no store: uploaded graphs last until the server stops")
            stack.callback(self._stop_workers)
            self._tend_until(lambda: all(p.child and p.child.is_ready for p in self._places))
            if self.stopping.flag[0]:
                raise CancelledError("it is stopping")
            self._has_started = True
            log_readiness(self._awaited(), workers=len(self._places))
            self._running = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def wait(self) -> None:
        """Until `stopping` is set. It raises if no worker is left, and none can start."""
        self._tend_until(lambda: False)

    def _children(self) -> list[Child]:
        return [child for place in self._places if (child := place.child)]

    def _awaited(self) -> set[str]:
        """By any worker that takes calls."""
        places = (p for p in self._places if (child := p.child) and child.has_loaded)
        return {name for place in places for name in place.awaited or ()}

    def _serving(self) -> list[Child]:
        """The first workers listen while they load, and later ones only afterwards."""
        is_early = not self._all_have_loaded.is_set()
        return [child for child in self._children() if is_early or child.has_loaded]

    def _stand_in_for_workers(self) -> None:
        """The probes must be answered though no worker is there."""
        with self._handing_over:
            self._http.set_accepting(not any(child.takes_http for child in self._children()))

    def _tend_until(self, is_done: Callable[[], bool]) -> None:
        while not (self.stopping.flag[0] or is_done()):
            for place in self._places:
                if place.child and place.child.has_ended():
                    self._bury(place, place.child)
                if place.child is None and time.monotonic() >= place.start_at:
                    self._start(place)
            if not self._all_have_loaded.is_set() and all(
                place.child and place.child.has_loaded for place in self._places
            ):
                self._orders = replace(self._orders, verdicts=self._verdicts)
                self._all_have_loaded.set()
            time.sleep(_TURN_SECONDS)

    def _start(self, place: _Place) -> None:
        for layout in self._orders.layouts:
            with suppress(OSError):
                layout.graph_folders()  # settles how it is read, for every later worker too
        methods: dict[str, Callable[..., object]] = {
            "loaded": self._loaded,
            "first_digest": lambda child, name, digest: self._digests.setdefault(name, digest),
            "confirm": self._confirm,
            "reread": self._reread,
            "takes_http": self._takes_http,
            "awaits": lambda child, names: self._note_awaited(place, names),
            "readiness": lambda child: self.readiness(),
            "metrics": lambda child: generate_latest(self._registry),
            "note_forgotten": lambda child, name: self._metrics.forget(name),
        }
        try:
            place.child = Child(place.number, replace(self._orders, awaited=place.awaited), methods)
        except OSError as error:
            logs.warning("cannot start a worker", worker=place.number, error=error.strerror)
            self._put_off(place, None, f"{error.strerror}")

    def _bury(self, place: _Place, child: Child) -> None:
        place.child, status = None, child.process.returncode
        self._stand_in_for_workers()
        if child.failure and not self._all_have_loaded.is_set():
            raise UnavailableError(child.failure)  # such as a bad PATH, which stops a lone server
        self._deaths.inc()
        cause = {"error": child.failure} if child.failure else {}
        logs.warning("a worker ended", worker=place.number, status=status, **cause)
        self._store.sweep(child.process.pid)
        for other in self._children():  # it may have made a change, and told nobody
            if other.has_loaded:
                other.link.ask("catch_up")
        self._put_off(place, child.ready_since, child.failure or f"its exit status was {status}")

    def _put_off(self, place: _Place, ready_since: float | None, cause: str) -> None:
        now = time.monotonic()
        place.failed_starts = place.failed_starts + 1 if ready_since is None else 0
        if place.failed_starts >= _MOST_FAILED_STARTS and self.state != "ready":
            raise UnavailableError(f"a worker failed {place.failed_starts} times to start: {cause}")
        if ready_since is not None and now - ready_since > _STEADY_SECONDS:
            place.delay = 0
        place.start_at = now + place.delay
        place.delay = min(max(2 * place.delay, _FIRST_DELAY), _LONGEST_DELAY)

    def _stop_workers(self) -> None:
        self._is_stopping = True
        logs.info("stopping")
        for child in self._children():
            child.process.terminate()
        orders = self._orders
        end = time.monotonic() + orders.drain_delay + orders.drain_seconds + _EXIT_SECONDS
        while self._children():
            for place in self._places:
                if place.child and time.monotonic() > end:
                    logs.warning("killing a worker that did not stop", worker=place.number)
                    place.child.kill()
                if place.child and place.child.has_ended():
                    place.child = None
                    self._stand_in_for_workers()
            time.sleep(_TURN_SECONDS)

    # Workers call the rest, each on a thread of its own.

    def _loaded(self, child: Child, verdicts: Mapping[Stamp, Verdict]) -> None:
        self._verdicts, child.has_loaded = verdicts, True
        self._all_have_loaded.wait()

    def _confirm(self, author: Child) -> None:
        others = [child for child in self._children() if child.has_loaded and child is not author]
        for child, reply in [(child, child.link.ask("catch_up")) for child in others]:
            if reply.exception():
                child.kill()  # it must not answer from the old state

    def _reread(self, author: Child, name: str) -> str:
        others = [child for child in self._children() if child.has_loaded and child is not author]
        replies = [child.link.ask("reread", name) for child in others]
        return max((reply.result() for reply in replies if not reply.exception()), default="")

    def _note_awaited(self, place: _Place, names: frozenset[str]) -> None:
        before, place.awaited = self._awaited(), names
        if self._has_started and (awaited := self._awaited()) != before:
            log_readiness(awaited, workers=len(self._places))

    def _takes_http(self, child: Child, takes: bool) -> None:
        child.takes_http = takes
        self._stand_in_for_workers()


def _temporary_folder(stack: ExitStack) -> Path:
    try:
        folder = tempfile.TemporaryDirectory(prefix="flatserve-", ignore_cleanup_errors=True)
    except OSError as error:
        raise StoreError(
            f"workers need --store, or a temporary folder to share graphs in: {error.strerror}"
        ) from None
    path = Path(stack.enter_context(folder))
    import fcntl  # not on every system that imports this module

    descriptor = os.open(path, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    with suppress(OSError):  # systemd-tmpfiles ages nothing out of a folder that is locked
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    return path
