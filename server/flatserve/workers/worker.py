"""A server that shares its ports and its store, and asks the supervisor about the whole."""

import socket
import time
from concurrent.futures import wait
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import grpc

from flatgraph import InvalidArgumentError
from flatgraph.errors import CancelledError
from flatgraph.formats.files import FilesRead
from flatserve.graphs.loading import Loader, start_engine
from flatserve.graphs.shared_manager import Peers, SharedManager
from flatserve.graphs.store import Store
from flatserve.protocols import web
from flatserve.server import Server
from flatserve.transport.http_port import HttpPort, tls_context_from
from flatserve.transport.tls import server_credentials
from flatserve.workers.link import Link
from flatserve.workers.orders import Orders


class Worker(Server, Peers):
    _manager: SharedManager
    _shares_port = True

    def __init__(self, orders: Orders, supervisor: Link) -> None:
        self._orders, self._supervisor = orders, supervisor
        self._processes = orders.workers
        super().__init__(
            orders.host,
            orders.port,
            0,
            orders.threads,
            precision=orders.precision,
            sources=orders.sources,
            limits=orders.limits,
            security=orders.security,
            lenient_readiness=orders.lenient_readiness,
        )
        self._drain_seconds = orders.drain_seconds
        self.repositories.layouts = orders.layouts

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._collections)
            self._http = self._open_http(stack)
            if self._orders.verdicts is None:
                self._start_with_the_others(stack)
            else:
                self._join_the_others(stack)
            self._take_http(True)
            stack.callback(self._take_http, False)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._set_state("stopping")
        time.sleep(self._orders.drain_delay)
        self._running.close()

    def catch_up(self) -> None:
        self._manager.catch_up()

    def confirm(self) -> None:
        self._supervisor.ask("confirm").result()

    def note_forgotten(self, name: str) -> None:
        self._supervisor.ask("note_forgotten", name).result()

    def reread(self, name: str) -> str:
        failure: str = self._supervisor.ask("reread", name).result()
        return failure

    def reread_own(self, name: str) -> str:
        try:
            return self.repositories.reread(name)
        except CancelledError:  # it is stopping
            return ""

    def _peers(self) -> Peers:
        return self

    def _check_files(self, name: str, files: FilesRead) -> None:
        digest = files.digest()
        if self._supervisor.ask("first_digest", name, digest).result() != digest:
            raise InvalidArgumentError(
                "it is no longer what the other workers serve: put its files back, or restart "
                "the server"
            )

    def _report_awaited(self, names: frozenset[str]) -> None:
        self._supervisor.ask("awaits", names).result()

    def _graphs_to_await(self) -> frozenset[str]:
        names, earlier = super()._graphs_to_await(), self._orders.awaited
        return names if earlier is None else names & earlier

    def _open_http(self, stack: ExitStack) -> HttpPort:
        def ask(method: str) -> Any:
            return self._supervisor.ask(method).result()

        site = web.Site(partial(ask, "metrics"), self._access, partial(ask, "readiness"), self._api)
        listener = stack.enter_context(socket.socket(fileno=self._orders.http_descriptor))
        tls = tls_context_from(self._orders.pems) if self._orders.pems else None
        return stack.enter_context(HttpPort(site, listener, tls))

    def _take_http(self, takes: bool) -> None:
        """Connections wait in the socket's queue while nobody accepts."""
        self._supervisor.ask("takes_http", takes).result()
        self._http.set_accepting(takes)

    def _start_with_the_others(self, stack: ExitStack) -> None:
        if not self._orders.listens_late:
            self._start_grpc(stack)
        self._load_graphs()
        self._report_loaded()
        self._watch(stack)
        if self._orders.listens_late:
            self._start_grpc(stack)
        self._set_state("ready")

    def _join_the_others(self, stack: ExitStack) -> None:
        """It comes to serve what they do, which is not what a restart would, and then listens."""
        start_engine()
        self._manager.come_close(self.stopping)
        for name, path in self._sources.files.items():
            if self._manager.wants_file(name):
                self._load_file(name, path)
        self.repositories.poll()
        self._manager.come_close(self.stopping)  # so that changes will not wait long for the rest
        self._report_loaded()
        self._manager.catch_up(self.stopping)  # every later change waits for this worker
        self.repositories.poll()  # for a graph that was loaded again meanwhile
        self._watch(stack)
        self._set_state("ready")
        self._start_grpc(stack)

    def _report_loaded(self) -> None:
        """The first workers are answered when all have reported."""
        reply = self._supervisor.ask("loaded", self._manager.verdicts)
        while not self.stopping.flag[0]:
            if wait([reply], 0.05).done:
                return
        raise CancelledError("it is stopping")

    def _new_manager(self, loader: Loader) -> SharedManager:
        store = Store(self._orders.store, self._orders.member, self._is_called_off)
        verdicts = self._orders.verdicts or {}
        return SharedManager(
            self.registry, store, self._limits, loader, self._sources, self, verdicts
        )

    def _credentials(self) -> grpc.ServerCredentials | None:
        return server_credentials(self._orders.pems) if self._orders.pems else None
