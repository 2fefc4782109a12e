"""The graphs being served. A request that has looked one up keeps it, whatever happens next."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import flatgraph
from flatgraph.wire import Responder, quoted, quoted_list
from flatserve.descriptions import GraphInfo, describe
from flatserve.errors import AlreadyExistsError, NotFoundError
from flatserve.metrics import GraphMetrics, Metrics

_log = logging.getLogger("flatserve")

_LONGEST_NAME = 255


@dataclass(frozen=True)
class ServedGraph:
    name: str
    id: int | None
    version: str
    responder: Responder
    metrics: GraphMetrics

    @property
    def graph(self) -> flatgraph.Graph:
        return self.responder.executor.graph

    def describe(self) -> GraphInfo:
        outputs = self.responder.default_outputs
        return describe(self.graph, self.name, self.id, self.version, outputs)


class Registry:
    def __init__(self, metrics: Metrics, threads: int | None = None) -> None:
        self._metrics = metrics
        self._threads = threads
        self._changing = threading.Lock()
        # Lookups take no lock: a replacement is one assignment to each of these.
        self._by_name: dict[str, ServedGraph] = {}
        self._by_id: dict[int, ServedGraph] = {}

    def all(self) -> list[ServedGraph]:
        with self._changing:
            return sorted(self._by_name.values(), key=lambda served: served.name)

    def find(self, key: str | int, version: str = "") -> ServedGraph:
        served = self._by_name.get(key) if isinstance(key, str) else self._by_id.get(key)
        if served is None:
            wanted = f"named {quoted(key)}" if isinstance(key, str) else f"with id {key}"
            loaded = quoted_list(sorted(self._by_name)) or "none"
            raise NotFoundError(f"there is no graph {wanted} (loaded: {loaded})")
        if version and version != served.version:
            raise NotFoundError(
                f"graph {quoted(served.name)} is at version {served.version}, not {quoted(version)}"
            )
        return served

    def add(
        self,
        graph: flatgraph.Graph,
        name: str = "",
        id: int | None = None,
        outputs: Sequence[str] = (),
        replace: bool = False,
    ) -> ServedGraph:
        """With no name, the graph is known by its id. A replacement keeps what it does not set."""
        if len(name) > _LONGEST_NAME or not name.isprintable():
            raise flatgraph.InvalidArgumentError(
                f"a graph's name is up to {_LONGEST_NAME} printable characters, not {quoted(name)}"
            )
        executor = flatgraph.Executor(graph, self._threads)
        with self._changing:
            by_id_alone = not name
            if by_id_alone:
                id = graph.id if id is None else id
                name = self._by_id[id].name if id in self._by_id else str(id)
            old = self._by_name.get(name)
            if old and (not replace or (by_id_alone and old.id != id)):
                raise AlreadyExistsError(_taken(old, id if by_id_alone else None))
            if id is not None and self._by_id.get(id, old) is not old:
                raise AlreadyExistsError(_taken(self._by_id[id], id))
            if old:
                id, outputs = old.id if id is None else id, outputs or old.responder.default_outputs
            graph.check_supported(outputs or graph.outputs)
            served = ServedGraph(
                name=name,
                id=id,
                version=str(int(old.version) + 1) if old else "1",
                responder=Responder(executor, outputs),
                metrics=old.metrics if old else GraphMetrics(self._metrics, name),
            )
            self._by_name[name] = served
            if id is not None:
                self._by_id[id] = served
            if old and old.id is not None and old.id != id:
                del self._by_id[old.id]
            self._metrics.graphs_loaded.set(len(self._by_name))
        _log.info("serving graph %s, version %s", quoted(name), served.version)
        return served

    def forget(self, key: str | int) -> None:
        with self._changing:
            served = self.find(key)
            del self._by_name[served.name]
            if served.id is not None:
                del self._by_id[served.id]
            served.metrics.close()
            self._metrics.graphs_loaded.set(len(self._by_name))
        _log.info("forgot graph %s", quoted(served.name))


def _taken(holder: ServedGraph, id: int | None) -> str:
    if id is not None and id == holder.id:
        return f"id {id} is in use by graph {quoted(holder.name)}"
    return f"there is already a graph named {quoted(holder.name)}"
