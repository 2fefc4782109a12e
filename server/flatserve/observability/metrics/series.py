"""The series that calls and loads add to."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import grpc
from prometheus_client import CollectorRegistry, Gauge, PlatformCollector, ProcessCollector

import flatgraph
from flatserve.observability.metrics.node_times import NodeTimes
from flatserve.observability.metrics.tallies import Count, Counter, Distribution, Histogram

if TYPE_CHECKING:
    from flatserve.observability.tracing.spans import Traces

_LATENCY_BUCKETS = tuple(
    float(f"{digits}e{power}") for power in range(-5, 2) for digits in (1, 2.5, 5)
)[2:-1]  # 50 µs to 25 s
_LOAD_BUCKETS = (0.01, 0.05, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_BATCH_BUCKETS = (2, 4, 8, 16, 32, 64, 128)
_COMPILE_BUCKETS = (0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        PlatformCollector(registry=registry)
        self._by_graph: list[Counter | Histogram] = []
        self.requests = self._counter("requests", "Finished requests.", "method", "status")
        self.request_time = self._histogram(
            "request", "From a request's arrival until its reply is ready.", "method"
        )
        self.queue_time = self._histogram("queue", "An inference's wait for its turn.")
        self.compute_time = self._histogram("compute", "The sum of an inference's node timings.")
        self.compile_time = self._histogram(
            "compile", "Planning and compiling for a new kind of request.", buckets=_COMPILE_BUCKETS
        )
        self.batch_size = Histogram(
            "flatserve_batch_size",
            "Requests in a run that served more than one.",
            ("graph",),
            _BATCH_BUCKETS,
        )
        registry.register(self.batch_size)
        self._by_graph.append(self.batch_size)
        self.plan_hits = self._counter("plan_cache_hits", "Inferences that found their plan.")
        self.plan_misses = self._counter("plan_cache_misses", "Inferences that made a plan.")
        self.loads = self._counter("graph_loads", "Attempts to load a graph.", "result")
        load_time = Histogram(
            "flatserve_graph_load_duration_seconds",
            "Reading and warming a graph.",
            (),
            _LOAD_BUCKETS,
        )
        registry.register(load_time)
        self.load_time = load_time.labels()
        self.traces: Traces | None = None
        self.in_flight: set[object] = set()
        self.watch("requests_in_flight", "Requests that have not finished.", self.in_flight.__len__)
        # For calls that name no graph, or an unknown one.
        self.unnamed = GraphMetrics(self, "")

    def watch(self, name: str, text: str, read: Callable[[], float]) -> None:
        Gauge(f"flatserve_{name}", text, registry=self.registry).set_function(read)

    def drop(self, graph: str) -> None:
        for family in self._by_graph:
            family.drop(graph)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        counter = Counter(f"flatserve_{name}", text, ("graph", *labels))
        self.registry.register(counter)
        self._by_graph.append(counter)
        return counter

    def _histogram(
        self, name: str, text: str, *labels: str, buckets: tuple[float, ...] = _LATENCY_BUCKETS
    ) -> Histogram:
        histogram = Histogram(
            f"flatserve_{name}_duration_seconds", text, ("graph", *labels), buckets
        )
        self.registry.register(histogram)
        self._by_graph.append(histogram)
        return histogram


class GraphMetrics:
    """One graph's series, looked up once: `labels()` costs more than the update itself."""

    def __init__(self, metrics: Metrics, graph: str) -> None:
        self._metrics = metrics
        self.graph = graph
        self._is_closed = False
        self._calls: dict[tuple[str, str], tuple[Count, Distribution]] = {}
        self._adding = threading.Lock()
        self.node_times = NodeTimes()
        self._good_loads = metrics.loads.labels(graph, "ok")
        self._failed_loads = metrics.loads.labels(graph, "failed")
        if graph:
            self._queue_time = metrics.queue_time.labels(graph)
            self._compute_time = metrics.compute_time.labels(graph)
            self._compile_time = metrics.compile_time.labels(graph)
            self._batch_size = metrics.batch_size.labels(graph)
            self._plan_hits = metrics.plan_hits.labels(graph)
            self._plan_misses = metrics.plan_misses.labels(graph)

    def close(self) -> None:
        """Removes the series. Requests still in flight must not bring them back."""
        with self._adding:
            self._is_closed = True
            self._metrics.drop(self.graph)

    def record_load(self, seconds: float) -> None:
        self._good_loads.inc()
        self._metrics.load_time.observe(seconds)

    def record_failed_load(self) -> None:
        self._failed_loads.inc()

    def record_call(self, method: str, status: grpc.StatusCode, seconds: float) -> None:
        series = self._calls.get((method, status._name_))  # `name` is a slow property
        if series is None:
            with self._adding:
                if not self._is_closed:
                    series = self._calls[method, status.name] = (
                        self._metrics.requests.labels(self.graph, method, status.name),
                        self._metrics.request_time.labels(self.graph, method),
                    )
        if series is None or self._is_closed:
            self._metrics.unnamed.record_call(method, status, seconds)
        else:
            series[0].inc()
            series[1].observe(seconds)

    def record_batch(self, result: flatgraph.Result, queue_seconds: list[float]) -> None:
        """Each member has its own wait, but the run counts once."""
        self._batch_size.observe(len(queue_seconds))
        self.record_run(result, queue_seconds[0])
        for seconds in queue_seconds[1:]:
            self._queue_time.observe(seconds)

    def record_run(self, result: flatgraph.Result, queue_seconds: float) -> None:
        self._queue_time.observe(queue_seconds)
        if result.planning_seconds:
            self._plan_misses.inc()
            self._compile_time.observe(result.planning_seconds)
        else:
            self._plan_hits.inc()
        self._compute_time.observe(self.node_times.add(result) * 1e-9)
