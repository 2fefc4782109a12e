"""Every change to the graphs. A graph is loaded, warm and stored before a request can find it."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import flatgraph
from flatgraph import wire
from flatgraph.wire import quoted
from flatserve import logs
from flatserve.errors import AlreadyExistsError, PermissionDeniedError, UnavailableError, cause_of
from flatserve.graphs.loading import LoadedGraph, Loader
from flatserve.graphs.registry import Failure, Origin, Registry, ServedGraph
from flatserve.graphs.store import Entry, Store, Unreadable
from flatserve.graphs.terms import Terms
from flatserve.limits import Limits
from flatserve.memory import return_freed_memory


class Manager:
    def __init__(
        self,
        registry: Registry,
        store: Store | None,
        limits: Limits,
        loader: Loader,
        seal_all: bool,
    ) -> None:
        self.registry = registry
        self._store = store
        self._seal_all = seal_all
        self._limits = limits
        self._loader = loader

    @property
    def is_loading(self) -> bool:
        return self._loader.reserved > 0

    def upload(
        self,
        size: int,
        receive: Callable[[], bytes],
        terms: Terms,
        may_replace: bool,
        cancellation: wire.Cancellation,
    ) -> ServedGraph:
        """`receive` gives the `size` bytes. It is not called if they would be refused anyway."""
        self._check_has_started()
        terms = replace(terms, sealed=terms.sealed or self._seal_all)
        try:
            if size > self._limits.max_upload:
                raise flatgraph.LimitExceededError(
                    f"{size} bytes is above the limit of {self._limits.max_upload} (--max-upload)"
                )
            if terms.name:
                self._settled(terms, 0, may_replace)
            with self._loader.room_for(size):
                return self._upload(receive(), terms, may_replace, cancellation)
        except flatgraph.Error as error:
            self.registry.series(terms.name).record_failed_load()
            logs.warning("refused a graph", graph=terms.name, error=str(error))
            raise
        finally:
            return_freed_memory()

    def forget(self, key: str | int) -> None:
        self._check_has_started()
        with self._changing():
            terms = self.registry.terms_of(key)
            name = terms.name if terms else key
            if isinstance(name, int) or not (self.registry.origin_of(name) or self._stores(name)):
                name = self.registry.find(key).terms.name
            self._check_is_not_watched(name)
            self._remove(name)
        return_freed_memory()

    def keep_within_memory(self, is_short: bool) -> None:
        """Requests add plans, which must not crowd out graphs, or keep the server short."""
        if self._loader.shed_plans(math.inf if is_short else 0):
            return_freed_memory()

    @contextmanager
    def loading(
        self, source: Path | Entry, size: int, terms: Terms, cancellation: wire.Cancellation
    ) -> Iterator[LoadedGraph]:
        """For a graph that is on disk already. `publish` it inside the block."""
        with self._loader.room_for(size):
            loaded = self._loader.read(source if isinstance(source, Path) else source.read(), size)
            self._loader.warm(loaded, terms, cancellation)
            yield loaded

    def publish(self, loaded: LoadedGraph, terms: Terms, version: str, origin: Origin) -> None:
        with self.registry.changing:
            if self.registry.origin_of(terms.name) == "upload":
                raise AlreadyExistsError(f"there is already a graph named {quoted(terms.name)}")
            self._check_fits(loaded, terms)
            self.registry.put(loaded, terms, version, origin)

    def restore(self, cancellation: wire.Cancellation) -> None:
        """Serves what is in the store. An entry that fails is reported, and stays on disk."""
        if self._store is None:
            logs.warning("there is no store: uploaded graphs live in memory only")
            return
        for entry in self._store.entries():
            if isinstance(entry, Unreadable):
                self._report(entry.name, Failure("upload", "", entry.message))
            elif self.registry.get(entry.terms.name):
                logs.warning("a path hides a stored graph", graph=entry.terms.name)
            else:
                self._restore(entry, cancellation)

    def _changing(self) -> AbstractContextManager[object]:
        """Around a change that a caller asked for, from its last checks to its effect."""
        return self.registry.changing

    def _remove(self, name: str) -> None:
        if self._store and self.registry.origin_of(name) != "file":  # which may hide another
            self._store.remove(name)
        self.registry.remove(name)

    def _restore(self, entry: Entry, cancellation: wire.Cancellation) -> None:
        terms = replace(entry.terms, sealed=entry.terms.sealed or self._seal_all)
        if terms.id is not None and self.registry.terms_of(terms.id):
            logs.warning("a stored graph's id is taken", graph=terms.name, id=terms.id)
            terms = replace(terms, id=None)
        try:
            with self.loading(entry, entry.size, terms, cancellation) as loaded:
                self.publish(loaded, terms, entry.version, "upload")
        except wire.CancelledError:
            raise
        except Exception as error:
            self._report(terms.name, Failure("upload", entry.version, cause_of(error), terms))

    def _report(self, name: str, failure: Failure) -> None:
        self.registry.report(name, failure)
        self.registry.series(name).record_failed_load()

    def _upload(
        self, data: bytes, wish: Terms, may_replace: bool, cancellation: wire.Cancellation
    ) -> ServedGraph:
        loaded = self._loader.read(data, len(data))
        graph = loaded.executor.graph
        warmed_for = self._settled(wish, graph.id, may_replace)
        self._loader.warm(loaded, warmed_for, cancellation)
        with ExitStack() as stack:
            staged = stack.enter_context(self._store.staging(data)) if self._store else None
            with self._changing():
                terms = self._settled(wish, graph.id, may_replace)
                if terms.outputs != warmed_for.outputs:  # another change came in between
                    graph.check_supported(terms.outputs or graph.outputs)
                self._check_fits(loaded, terms)
                old = self.registry.get(terms.name) or self.registry.failures.get(terms.name)
                version = str(int(old.version or 0) + 1) if old else "1"
                if self._store and staged:
                    self._store.commit(staged, terms, version)
                    self._drop_overwritten_failures(self._store)
                return self.registry.put(loaded, terms, version, "upload")

    def _settled(self, wish: Terms, file_id: int, may_replace: bool) -> Terms:
        """The terms that an upload would be served on, if it may be served at all."""
        terms = wish
        if not wish.name:
            id = file_id if wish.id is None else wish.id
            holder = self.registry.terms_of(id)
            if holder and not may_replace:
                raise AlreadyExistsError(f"id {id} is in use by graph {quoted(holder.name)}")
            terms = replace(wish, name=holder.name if holder else str(id), id=id)
        old = self.registry.terms_of(terms.name)
        is_another = old is not None and not wish.name and old.id != terms.id
        if is_another or (self.registry.origin_of(terms.name) and not may_replace):
            raise AlreadyExistsError(f"there is already a graph named {quoted(terms.name)}")
        self._check_is_not_watched(terms.name)
        self.registry.check_id_is_free(terms)
        return terms.inheriting(old) if old else terms

    def _check_fits(self, loaded: LoadedGraph, terms: Terms) -> None:
        self.registry.check_id_is_free(terms)
        self._loader.check_room(loaded.memory_bytes)
        if old := self.registry.get(terms.name):
            loaded.check_follows(old.loaded)
        elif len(self.registry.all()) >= self._limits.max_graphs:
            raise flatgraph.LimitExceededError(
                f"the server already has {self._limits.max_graphs} graphs (--max-graphs)"
            )

    def _drop_overwritten_failures(self, store: Store) -> None:
        """An unreadable entry is not known by its graph's name, but an upload may replace it."""
        for name, failure in list(self.registry.failures.items()):
            if failure.origin == "upload" and not failure.version and not store.has_folder(name):
                self.registry.remove(name)

    def _stores(self, name: str) -> bool:
        return self._store is not None and self._store.has_graph(name)

    def _check_is_not_watched(self, name: str) -> None:
        if self.registry.origin_of(name) == "repository":
            raise PermissionDeniedError(
                f"graph {quoted(name)} comes from a model repository: change its files there"
            )

    def _check_has_started(self) -> None:
        if self.registry.is_starting:
            raise UnavailableError("it is still loading its graphs")
