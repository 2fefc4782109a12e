"""The graphs being served. A request that has looked one up keeps it, whatever happens next."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import flatgraph
from flatgraph.errors import quoted, quoted_list
from flatgraph.responder import Responder
from flatserve.descriptions import HIDDEN, UNLOADED, GraphInfo, describe
from flatserve.errors import AlreadyExistsError, NotFoundError, UnavailableError
from flatserve.graphs.loading import LoadedGraph
from flatserve.graphs.options import ServingOptions
from flatserve.observability import logs
from flatserve.observability.metrics.series import GraphMetrics, Metrics
from flatserve.serving.batching import Batcher
from flatserve.serving.scheduler import Usage

Origin: TypeAlias = Literal["file", "repository", "upload"]


@dataclass(frozen=True)
class ServedGraph:
    options: ServingOptions
    version: str
    origin: Origin
    loaded: LoadedGraph
    responder: Responder
    batcher: Batcher
    # These two pass from each version to the next.
    metrics: GraphMetrics
    usage: Usage

    @property
    def graph(self) -> flatgraph.Graph:
        return self.responder.executor.graph

    def describe(self) -> GraphInfo:
        options = self.options
        return replace(
            describe(self.graph, options.name, options.id, self.version, options.outputs),
            origin=self.origin,
            sealed=options.sealed,
            warm=self.loaded.warmth.is_warm,
            memory_bytes=self.loaded.memory_bytes,
        )


class Failure(NamedTuple):
    """Why a stored graph, or a version in a repository, is not being served."""

    origin: Origin
    version: str
    message: str
    # A stored graph keeps its id and its seal while it cannot be loaded.
    options: ServingOptions | None = None


class Hidden(NamedTuple):
    """A stored graph that is not served, because a PATH has its name."""

    options: ServingOptions
    version: str


class Registry:
    """Lookups take no lock. Whoever changes it holds `changing`."""

    def __init__(self, metrics: Metrics, processes: int = 1) -> None:
        self._metrics = metrics
        self._processes = processes
        self.changing = threading.RLock()
        self.is_starting = True
        self._by_name: dict[str, ServedGraph] = {}
        self._by_id: dict[int, ServedGraph] = {}
        self._series: dict[str, GraphMetrics] = {}
        self.failures: dict[str, Failure] = {}
        self.hidden: dict[str, Hidden] = {}
        self.unloaded: frozenset[str] = frozenset()
        # Those of them that are not in memory, because a repository can give them again.
        self._shelved: set[str] = set()
        # What requests may find, by name and by id: all but the unloaded.
        self.offered: Mapping[str | int, ServedGraph] = {}
        # The server is not ready until each of these is served, removed or unloaded.
        self.awaited: frozenset[str] = frozenset()
        self.on_awaited_change: Callable[[], None] = lambda: None

    def all(self) -> list[ServedGraph]:
        return [*self._by_name.values()]

    def get(self, key: str | int) -> ServedGraph | None:
        return self._by_name.get(key) if isinstance(key, str) else self._by_id.get(key)

    def find(self, key: str | int, version: str = "") -> ServedGraph:
        served = self.offered.get(key)
        if served is None:
            raise self._absent(key)
        if version and version != served.version:
            raise NotFoundError(
                f"graph {quoted(served.options.name)} is at version {served.version}, "
                f"not {quoted(version)}"
            )
        return served

    def options_of(self, key: str | int) -> ServingOptions | None:
        """Of a graph that is served, or that is stored and failed to load."""
        if served := self.get(key):
            return served.options
        stored = (failure.options for failure in [*self.failures.values()] if failure.options)
        return next((options for options in stored if key in (options.name, options.id)), None)

    def origin_of(self, name: str) -> Origin | None:
        known = self._by_name.get(name) or self.failures.get(name)
        return known.origin if known else "repository" if name in self._shelved else None

    def unserved(self, origin: Origin) -> frozenset[str]:
        """The graphs of which no version could be loaded."""
        failed = (name for name, failure in self.failures.items() if failure.origin == origin)
        return frozenset(failed).difference(self._by_name)

    def describe(self, served: ServedGraph) -> GraphInfo:
        name = served.options.name
        return self._described(name, served, self.failures.get(name))

    def describe_all(self) -> list[GraphInfo]:
        """Those that failed to load, and those that are hidden, as well."""
        served, failures = dict(self._by_name), dict(self.failures)
        shelved = self._shelved.copy()
        names = sorted({*served, *failures, *shelved, *self.hidden.copy()})
        infos = (self._described(name, served.get(name), failures.get(name)) for name in names)
        return [
            replace(info, version="", error=UNLOADED)
            if info.name in self.unloaded or (info.name in shelved and not info.error)
            else info
            for info in infos
        ]

    def series(self, name: str) -> GraphMetrics:
        return self._series.get(name, self._metrics.unnamed)

    def check_id_is_free(self, options: ServingOptions) -> None:
        holder = None if options.id is None else self.options_of(options.id)
        if holder and holder.name != options.name:
            raise AlreadyExistsError(f"id {options.id} is in use by graph {quoted(holder.name)}")

    def put(
        self, loaded: LoadedGraph, options: ServingOptions, version: str, origin: Origin
    ) -> ServedGraph:
        old, graph = self._by_name.get(options.name), loaded.executor.graph
        outputs = options.outputs or (graph.outputs if options.sealed else ())
        responder = Responder(loaded.executor, outputs)
        served = ServedGraph(
            options=options,
            version=version,
            origin=origin,
            loaded=loaded,
            responder=responder,
            batcher=Batcher(responder, self._processes),
            metrics=self._open_series(options.name),
            usage=old.usage if old else Usage(),
        )
        served.metrics.node_times.forget_nodes()
        self._by_name[options.name] = served
        if options.id is not None:
            self._by_id[options.id] = served
        self._release_id(old)
        self._shelved.discard(options.name)
        if origin == "upload":
            self.hidden.pop(options.name, None)
        self._offer()
        self.failures.pop(options.name, None)
        served.metrics.record_load(loaded.seconds)
        cold = {} if loaded.warmth.is_warm else {"cold_because": loaded.warmth.obstacle}
        logs.info(
            "serving a graph",
            graph=options.name,
            version=version,
            origin=origin,
            seconds=round(loaded.seconds, 3),
            **cold,
        )
        self._stop_awaiting(options.name)
        return served

    def report(self, name: str, failure: Failure) -> None:
        with self.changing:
            self._open_series(name)
            if self.failures.get(name) != failure:
                self.failures[name] = failure
                logs.warning(
                    "cannot load a graph",
                    graph=name,
                    version=failure.version,
                    error=failure.message,
                )

    def hide(self, options: ServingOptions, version: str) -> None:
        with self.changing:
            self.hidden[options.name] = Hidden(options, version)
        logs.warning("a path hides a stored graph", graph=options.name, version=version)

    def remove(self, name: str) -> None:
        self._clear(name)
        self._shelved.discard(name)
        logs.info("forgot a graph", graph=name)

    def shelve(self, name: str) -> None:
        """Frees an unloaded graph of a repository, which keeps its name."""
        self._shelved.add(name)
        self._clear(name)

    def set_unloaded(self, names: Iterable[str]) -> None:
        if (unloaded := frozenset(names)) != self.unloaded:
            for name in sorted(unloaded - self.unloaded):
                logs.info("unloaded a graph", graph=name)
            self.unloaded = unloaded
            self._offer()

    def stop_serving(self, name: str) -> None:
        self._release_id(self._by_name.pop(name, None))
        self._offer()

    def _clear(self, name: str) -> None:
        if name in self._by_name:
            self.stop_serving(name)
        self.failures.pop(name, None)
        if name in self._series:
            self._series.pop(name).close()
        self._stop_awaiting(name)

    def _stop_awaiting(self, name: str) -> None:
        if name in self.awaited:
            self.awaited -= {name}
            self.on_awaited_change()

    def _offer(self) -> None:
        pairs: list[tuple[str | int, ServedGraph]] = [*self._by_name.items(), *self._by_id.items()]
        self.offered = {key: s for key, s in pairs if s.options.name not in self.unloaded}

    def _release_id(self, old: ServedGraph | None) -> None:
        """Unless another has it by now: a worker may hear of two changes in either order."""
        if old and old.options.id is not None and self._by_id.get(old.options.id) is old:
            del self._by_id[old.options.id]

    def _open_series(self, name: str) -> GraphMetrics:
        if name not in self._series:
            self._series[name] = GraphMetrics(self._metrics, name)
        return self._series[name]

    def _absent(self, key: str | int) -> flatgraph.Error:
        wanted = f"named {quoted(key)}" if isinstance(key, str) else f"with id {key}"
        name = served.options.name if (served := self.get(key)) else key
        if isinstance(name, str) and name in self.unloaded and self.origin_of(name):
            return NotFoundError(f"the graph {wanted} is unloaded: a load call brings it back")
        if self.is_starting:
            return UnavailableError(f"it is starting, and has no graph {wanted} yet")
        if isinstance(key, str) and (failure := self.failures.get(key)):
            return NotFoundError(f"the graph {wanted} could not be loaded: {failure.message}")
        loaded = quoted_list(sorted(self._by_name.keys() - self.unloaded)) or "none"
        return NotFoundError(f"there is no graph {wanted} (loaded: {loaded})")

    def _described(
        self, name: str, served: ServedGraph | None, failure: Failure | None
    ) -> GraphInfo:
        info = served.describe() if served else GraphInfo(name, None, "", (), (), {}, (), 0)
        if name in self._shelved:
            info = replace(info, origin="repository")
        if hidden := self.hidden.get(name):
            info = replace(info, hidden_version=hidden.version)
            if not (info.origin or failure):  # the repository's folder has gone since
                return replace(info, origin="upload", sealed=hidden.options.sealed, error=HIDDEN)
        if failure is None:
            return info
        if failure.options:
            info = replace(info, id=failure.options.id, sealed=failure.options.sealed)
        origin = info.origin or failure.origin
        return replace(info, origin=origin, failed_version=failure.version, error=failure.message)
