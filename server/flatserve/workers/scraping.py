"""The supervisor's `/metrics`: it asks every worker at each scrape."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import wait

from prometheus_client import Metric, ProcessCollector
from prometheus_client.registry import Collector

from flatserve.observability.metrics.combined import Combined
from flatserve.workers.child import Child

# A worker that takes longer is shown as it last was. Prometheus gives up after 10 s.
_PATIENCE_SECONDS = 4


class WorkerMetrics(Collector):
    def __init__(self, serving: Callable[[], list[Child]], most_nodes: int) -> None:
        self._serving = serving
        self._combined = Combined(most_nodes)
        self._own = ProcessCollector(registry=None)
        self._shown: set[Child] = set()
        self._scraping = threading.Lock()  # or an older page could follow a newer one
        self._combining = threading.Lock()

    def collect(self) -> Iterable[Metric]:
        with self._scraping:
            pages = {child: child.link.ask("metrics") for child in self._serving()}
            done = wait(pages.values(), _PATIENCE_SECONDS).done
            with self._combining:
                self._combined.update(self, list(self._own.collect()))
                for child, page in pages.items():
                    if page in done and not page.exception():
                        # The supervisor alone knows whether the server is ready.
                        own = [f for f in page.result() if f.name != "flatserve_ready"]
                        self._combined.update(child, own)
                for child in self._shown - pages.keys():
                    self._combined.retire(child)
                self._shown = set(pages)
                return list(self._combined.families())

    def forget(self, graph: str) -> None:
        with self._combining:
            self._combined.forget(graph)
