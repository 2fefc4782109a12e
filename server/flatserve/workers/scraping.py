"""The supervisor's `/metrics`: it asks every worker at each scrape."""

import threading
from collections.abc import Sequence
from concurrent.futures import wait

from prometheus_client import ProcessCollector

from flatserve.observability.metrics.combined import Combined
from flatserve.observability.metrics.families import Snapshot, snapshot_of
from flatserve.workers.child import Child

# A worker that takes longer is shown as it last was. Prometheus gives up after 10 s.
_TIMEOUT_SECONDS = 4


class WorkerMetrics:
    def __init__(self, most_nodes: int) -> None:
        self._combined = Combined(most_nodes)
        self._own = ProcessCollector(registry=None)
        self._shown: set[Child] = set()
        self._scraping = threading.Lock()  # or an older page could follow a newer one
        self._combining = threading.Lock()

    def snapshot(self, children: Sequence[Child]) -> Snapshot:
        with self._scraping:
            replies = {child: child.link.ask("metrics") for child in children if child.responds}
            done = wait(replies.values(), _TIMEOUT_SECONDS).done
            with self._combining:
                self._combined.update(self, snapshot_of(self._own.collect()))
                for child, reply in replies.items():
                    if reply in done and not reply.exception():
                        self._combined.update(child, reply.result())
                for child in self._shown.difference(children):
                    self._combined.retire(child)
                self._shown = set(children)
                return self._combined.snapshot()

    def forget(self, graph: str) -> None:
        with self._combining:
            self._combined.forget(graph)
