"""Every change to the graphs. A graph is loaded, warm and stored before a request can find it.

This class keeps uploads in memory only. `SharedManager` adds the store.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import flatgraph
from flatgraph.errors import quoted
from flatgraph.trace.deadline import Cancellation
from flatserve.errors import AlreadyExistsError, PermissionDeniedError, UnavailableError
from flatserve.graphs.loading import LoadedGraph, Loader
from flatserve.graphs.options import ServingOptions
from flatserve.graphs.registry import Origin, Registry, ServedGraph
from flatserve.graphs.store import Entry
from flatserve.limits import Limits
from flatserve.observability import logs
from flatserve.serving.memory import return_freed_memory

# Stores a staged upload on these options, as this version.
Commit: TypeAlias = Callable[[ServingOptions, str], None]


class Manager:
    def __init__(self, registry: Registry, limits: Limits, loader: Loader, seal_all: bool) -> None:
        self.registry = registry
        self._seal_all = seal_all
        self._limits = limits
        self._loader = loader

    @property
    def is_loading(self) -> bool:
        return self._loader.reserved > 0

    def find(self, key: str | int, version: str = "") -> ServedGraph:
        """For a request. It may wait for a graph that another server has just stored."""
        served = self.registry.offered.get(key)
        if served is not None and (not version or version == served.version):
            return served
        self._wait_for(key)
        return self.registry.find(key, version)

    def upload(
        self,
        size: int,
        receive: Callable[[], bytes],
        options: ServingOptions,
        may_replace: bool,
        cancellation: Cancellation,
    ) -> ServedGraph:
        """`receive` gives the `size` bytes. It is not called if they would be refused anyway."""
        self._check_has_started()
        options = replace(options, sealed=options.sealed or self._seal_all)
        try:
            if size > self._limits.max_upload:
                raise flatgraph.LimitExceededError(
                    f"{size} bytes is above the limit of {self._limits.max_upload} (--max-upload)"
                )
            self._refresh()
            if options.name:
                self._settled(options, 0, may_replace)
            with self._loader.room_for(size):
                return self._upload(receive(), options, may_replace, cancellation)
        except flatgraph.Error as error:
            self.registry.series(options.name).record_failed_load()
            logs.warning("refused a graph", graph=options.name, error=str(error))
            raise
        finally:
            return_freed_memory()

    def forget(self, key: str | int) -> None:
        self._check_has_started()
        with self._changing():
            options = self.registry.options_of(key)
            name = options.name if options else key
            if isinstance(name, int) or not (self.registry.origin_of(name) or self._stores(name)):
                name = self.registry.find(key).options.name
            self._check_may_change(name)
            self._remove(name)
            self._mark(name, is_unloaded=False)
        return_freed_memory()

    def unload(self, name: str) -> None:
        """Requests no longer find the graph, until this is undone or the graph is replaced."""
        self._check_has_started()
        with self._changing():
            if self.registry.origin_of(name) is None:
                self.registry.find(name)  # which says that there is none
            self._mark(name, is_unloaded=True)

    def undo_unload(self, name: str) -> None:
        self._check_has_started()
        with self._changing():
            self._mark(name, is_unloaded=False)

    def keep_within_memory(self, is_short: bool) -> None:
        """Requests add plans, which must not crowd out graphs, or keep the server short."""
        if self._loader.shed_plans(math.inf if is_short else 0):
            return_freed_memory()

    @contextmanager
    def loading(
        self, source: Path | Entry, size: int, options: ServingOptions, cancellation: Cancellation
    ) -> Iterator[LoadedGraph]:
        """For a graph that is on disk already. `publish` it inside the block."""
        with self._loader.room_for(size):
            loaded = self._loader.read(
                source if isinstance(source, Path) else source.read(), size, options
            )
            self._loader.warm(loaded, options, cancellation)
            yield loaded

    def publish(
        self, loaded: LoadedGraph, options: ServingOptions, version: str, origin: Origin
    ) -> None:
        with self.registry.changing:
            if self.registry.origin_of(options.name) == "upload":
                raise AlreadyExistsError(f"there is already a graph named {quoted(options.name)}")
            self._check_fits(loaded, options)
            self.registry.put(loaded, options, version, origin)

    def restore_recent(self, cancellation: Cancellation) -> None:
        """At start, before the PATHs are loaded."""

    def wants_file(self, name: str) -> bool:
        """Whether the PATH of that name should be loaded."""
        return True

    def restore(self, cancellation: Cancellation) -> None:
        """At start, after the PATHs."""
        logs.warning("there is no store: uploaded graphs live in memory only")

    def _refresh(self) -> None:
        """So that an upload is not refused for a name or room that another server has freed."""

    def _wait_for(self, key: str | int) -> None:
        pass

    def _changing(self) -> AbstractContextManager[object]:
        """Around a change that a caller asked for, from its last checks to its effect."""
        return self.registry.changing

    @contextmanager
    def _staging(self, data: bytes) -> Iterator[Commit]:
        yield lambda options, version: None

    def _stores(self, name: str) -> bool:
        return False

    def _remove(self, name: str) -> None:
        self.registry.remove(name)

    def _mark(self, name: str, is_unloaded: bool) -> None:
        names = self.registry.unloaded
        self.registry.set_unloaded(names | {name} if is_unloaded else names - {name})

    def _upload(
        self, data: bytes, wish: ServingOptions, may_replace: bool, cancellation: Cancellation
    ) -> ServedGraph:
        loaded = self._loader.read(data, len(data), wish)
        graph = loaded.executor.graph
        warmed_for = self._settled(wish, graph.id, may_replace)
        self._loader.warm(loaded, warmed_for, cancellation)
        with self._staging(data) as commit, self._changing():
            options = self._settled(wish, graph.id, may_replace)
            if options.outputs != warmed_for.outputs:  # another change came in between
                graph.check_supported(options.outputs or graph.outputs)
            self._check_fits(loaded, options)
            registry, name = self.registry, options.name
            old = registry.get(name) or registry.failures.get(name) or registry.hidden.get(name)
            version = str(int(old.version or 0) + 1) if old else "1"
            commit(options, version)
            served = self.registry.put(loaded, options, version, "upload")
            self._mark(options.name, is_unloaded=False)
            return served

    def _settled(self, wish: ServingOptions, file_id: int, may_replace: bool) -> ServingOptions:
        """The options that an upload would be served on, if it may be served at all."""
        options = wish
        if not wish.name:
            id = file_id if wish.id is None else wish.id
            holder = self.registry.options_of(id)
            if holder and not may_replace:
                raise AlreadyExistsError(f"id {id} is in use by graph {quoted(holder.name)}")
            options = replace(wish, name=holder.name if holder else str(id), id=id)
        old = self.registry.options_of(options.name)
        is_another = old is not None and not wish.name and old.id != options.id
        if is_another or (self.registry.origin_of(options.name) and not may_replace):
            raise AlreadyExistsError(f"there is already a graph named {quoted(options.name)}")
        self._check_may_change(options.name)
        self.registry.check_id_is_free(options)
        if hidden := self.registry.hidden.get(options.name):
            if not may_replace:
                raise AlreadyExistsError(
                    f"the store has a hidden graph named {quoted(options.name)}"
                )
            old = replace(hidden.options, id=None)  # another graph may have its id by now
        return options.inheriting(old) if old else options

    def _check_fits(self, loaded: LoadedGraph, options: ServingOptions) -> None:
        self.registry.check_id_is_free(options)
        self._loader.check_room(loaded.memory_bytes)
        if old := self.registry.get(options.name):
            loaded.check_follows(old.loaded)
        elif len(self.registry.all()) >= self._limits.max_graphs:
            raise flatgraph.LimitExceededError(
                f"the server already has {self._limits.max_graphs} graphs (--max-graphs)"
            )

    def _check_may_change(self, name: str) -> None:
        if self.registry.origin_of(name) == "repository":
            raise PermissionDeniedError(
                f"graph {quoted(name)} comes from a model repository: change its files there"
            )

    def _check_has_started(self) -> None:
        if self.registry.is_starting:
            raise UnavailableError("it is still loading its graphs")
