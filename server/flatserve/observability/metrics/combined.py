"""One page from the pages of several processes."""

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from prometheus_client import Metric

_NODES = "flatserve_node_seconds"
_VERSIONS = "flatserve_graph_info"
_KNOWN_GRAPHS = "flatserve_graph_load_failing"  # it has a series for each, served or not
# Any other series is an amount, and is summed.
_RULES: dict[str, Callable[[float, float], float]] = {
    _VERSIONS: max,
    _KNOWN_GRAPHS: max,
    "flatserve_graphs_loaded": max,
    "process_start_time_seconds": min,
    "python_info": max,
}


class _Series(NamedTuple):
    family: str
    name: str
    labels: tuple[tuple[str, str], ...]
    graph: str
    version: str  # only for a node, and for the series that tells the version


@dataclass
class _Page:
    values: dict[_Series, float] = field(default_factory=dict)

    def add(self, values: Iterable[tuple[_Series, float]]) -> None:
        for series, value in values:
            if series in self.values:
                value = _RULES.get(series.family, operator.add)(self.values[series], value)
            self.values[series] = value

    def keep(self, is_wanted: Callable[[_Series], bool]) -> None:
        self.values = {series: value for series, value in self.values.items() if is_wanted(series)}


class Combined:
    """What a process has once been seen to count stays counted. Its user takes turns."""

    def __init__(self, most_nodes: int) -> None:
        self._most_nodes = most_nodes
        self._families: dict[str, tuple[str, str]] = {}  # the help and the type
        self._latest: dict[Hashable, _Page] = {}
        self._retired = _Page()

    def update(self, process: Hashable, families: Collection[Metric]) -> None:
        versions = {
            sample.labels["graph"]: sample.labels["version"]
            for family in families
            if family.name == _VERSIONS
            for sample in family.samples
        }
        # A node that drops out of one process's slowest must not take its time out of the sum.
        page = self._latest.setdefault(process, _Page())
        page.keep(lambda s: s.family == _NODES and s.version == versions.get(s.graph))
        for family in families:
            self._families[family.name] = family.documentation, family.type
            for sample in family.samples:
                graph, labels = sample.labels.get("graph", ""), tuple(sample.labels.items())
                version = versions.get(graph, "") if family.name in (_NODES, _VERSIONS) else ""
                page.values[_Series(family.name, sample.name, labels, graph, version)] = (
                    sample.value
                )

    def retire(self, process: Hashable) -> None:
        values = self._latest.pop(process, _Page()).values
        self._retired.add(
            (series, value)
            for series, value in values.items()
            if self._families[series.family][1] in ("counter", "histogram")
        )

    def forget(self, graph: str) -> None:
        """So that a new graph of that name starts from nothing."""
        for page in (self._retired, *self._latest.values()):
            page.keep(lambda series: series.graph != graph)

    def families(self) -> Iterator[Metric]:
        total = _Page()
        for page in self._latest.values():
            total.add(page.values.items())
        live = {(s.graph, s.version) for s in total.values if s.family == _VERSIONS}
        known = {"", *(s.graph for s in total.values if s.family == _KNOWN_GRAPHS)}
        if any(s.family == "flatserve_graphs_loaded" for s in total.values):  # a worker has spoken
            self._retired.keep(
                lambda s: (s.graph, s.version) in live if s.family == _NODES else s.graph in known
            )
        total.add(self._retired.values.items())
        shown = self._slowest_nodes(total.values)
        families = {name: Metric(name, *about) for name, about in self._families.items()}
        for series, value in total.values.items():
            if series.family != _NODES or series in shown:
                families[series.family].add_sample(series.name, dict(series.labels), value)
        yield from families.values()

    def _slowest_nodes(self, values: Mapping[_Series, float]) -> set[_Series]:
        """Of the newest version, while the processes are on two."""
        nodes: dict[str, list[_Series]] = defaultdict(list)
        for series in values:
            if series.family == _NODES:
                nodes[series.graph].append(series)
        shown: set[_Series] = set()
        for of_graph in nodes.values():
            newest = max((s.version for s in of_graph), key=lambda version: int(version or 0))
            ranked = sorted((s for s in of_graph if s.version == newest), key=lambda s: -values[s])
            shown.update(ranked[: self._most_nodes])
        return shown
