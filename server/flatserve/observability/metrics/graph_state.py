"""The series that are read off the registry at each scrape."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from flatserve.graphs.registry import Registry


class GraphState(Collector):
    def __init__(self, registry: Registry, most_nodes: int) -> None:
        self._registry = registry
        self._most_nodes = most_nodes

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"flatserve_{name}", text, labels=("graph", *labels))

        def counter(name: str, text: str, *labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"flatserve_{name}", text, labels=("graph", *labels))

        info = gauge("graph_info", "The version being served.", "version")
        memory = gauge("graph_memory_bytes", "A graph with its plans.")
        failing = gauge("graph_load_failing", "Whether a version or a stored graph cannot load.")
        nodes = counter("node_seconds", "Compute time of the slowest nodes.", "node", "op")
        ops = counter("op_seconds", "Compute time by op type.", "op")
        graphs, failures = self._registry.all(), set(self._registry.failures)
        for served in graphs:
            name = served.options.name
            info.add_metric([name, served.version], 1)
            memory.add_metric([name], served.loaded.memory_bytes)
            by_node, by_op = served.metrics.node_times.seconds(self._most_nodes)
            for node, seconds in by_node.items():
                nodes.add_metric([name, *node], seconds)
            for op, seconds in by_op.items():
                ops.add_metric([name, op], seconds)
        for name in sorted({*failures, *(served.options.name for served in graphs)}):
            failing.add_metric([name], int(name in failures))
        yield GaugeMetricFamily("flatserve_graphs_loaded", "Graphs served.", len(graphs))
        yield from (info, memory, failing, nodes, ops)
