"""Prometheus metrics. A graph has series only while it is loaded, so callers cannot add any."""

import grpc
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    PlatformCollector,
    ProcessCollector,
)

import flatgraph

_LATENCY_BUCKETS = tuple(
    float(f"{digits}e{power}") for power in range(-5, 2) for digits in (1, 2.5, 5)
)[2:-1]  # 50 µs to 25 s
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
        self.queue_time = self._histogram("queue", "An inference's wait for a thread.")
        self.compute_time = self._histogram("compute", "The sum of an inference's node timings.")
        self.compile_time = self._histogram(
            "compile", "Planning and compiling for a new kind of request.", buckets=_COMPILE_BUCKETS
        )
        self.plan_hits = self._counter("plan_cache_hits", "Inferences that found their plan.")
        self.plan_misses = self._counter("plan_cache_misses", "Inferences that made a plan.")
        self.op_time = self._counter("op_seconds", "Compute time by op type.", "op")
        self.in_flight = Gauge(
            "flatserve_requests_in_flight", "Requests being worked on.", registry=registry
        )
        self.graphs_loaded = Gauge("flatserve_graphs_loaded", "Graphs served.", registry=registry)
        # For calls that name no graph, or an unknown one.
        self.unnamed = GraphMetrics(self, "")

    def drop(self, graph: str) -> None:
        for family in self._by_graph:
            family.remove_by_labels({"graph": graph})

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        counter = Counter(f"flatserve_{name}", text, ("graph", *labels), registry=self.registry)
        self._by_graph.append(counter)
        return counter

    def _histogram(
        self, name: str, text: str, *labels: str, buckets: tuple[float, ...] = _LATENCY_BUCKETS
    ) -> Histogram:
        histogram = Histogram(
            f"flatserve_{name}_duration_seconds",
            text,
            ("graph", *labels),
            registry=self.registry,
            buckets=buckets,
        )
        self._by_graph.append(histogram)
        return histogram


class GraphMetrics:
    """One graph's series, looked up once: `labels()` costs more than the update itself."""

    def __init__(self, metrics: Metrics, graph: str) -> None:
        self._metrics = metrics
        self.graph = graph
        self._is_closed = False
        self._calls: dict[tuple[str, str], tuple[Counter, Histogram]] = {}
        self._ops: dict[str, Counter] = {}
        if graph:
            self._queue_time = metrics.queue_time.labels(graph)
            self._compute_time = metrics.compute_time.labels(graph)
            self._compile_time = metrics.compile_time.labels(graph)
            self._plan_hits = metrics.plan_hits.labels(graph)
            self._plan_misses = metrics.plan_misses.labels(graph)

    def close(self) -> None:
        """Removes the series. Requests still in flight must not bring them back."""
        self._is_closed = True
        self._metrics.drop(self.graph)

    def record_call(self, method: str, status: grpc.StatusCode, seconds: float) -> None:
        if self._is_closed:
            self._metrics.unnamed.record_call(method, status, seconds)
            return
        series = self._calls.get((method, status.name))
        if series is None:
            series = self._calls[method, status.name] = (
                self._metrics.requests.labels(self.graph, method, status.name),
                self._metrics.request_time.labels(self.graph, method),
            )
        series[0].inc()
        series[1].observe(seconds)

    def record_run(self, result: flatgraph.Result, queue_seconds: float) -> None:
        if self._is_closed:
            return
        self._queue_time.observe(queue_seconds)
        if result.planning_seconds:
            self._plan_misses.inc()
            self._compile_time.observe(result.planning_seconds)
        else:
            self._plan_hits.inc()
        by_op = result.timings.by_op()
        self._compute_time.observe(sum(by_op.values()) * 1e-9)
        for op, nanoseconds in by_op.items():
            if op not in self._ops:
                self._ops[op] = self._metrics.op_time.labels(self.graph, op)
            self._ops[op].inc(nanoseconds * 1e-9)
