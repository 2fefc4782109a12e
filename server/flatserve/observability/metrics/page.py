"""The page that a scrape gets. Only the busiest graphs have all their series on it."""

import heapq
import threading
import time
from collections import Counter

from flatserve.observability.metrics import catalogue as c
from flatserve.observability.metrics.families import Snapshot, as_text

_HALF_LIFE_SECONDS = 600


class Page:
    def __init__(self, most_graphs: int) -> None:
        self._most_graphs = most_graphs
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._recent: dict[str, float] = {}  # each graph's requests, the older counting for less
        self._time = time.monotonic()

    def text(self, snapshot: Snapshot) -> bytes:
        detailed = {"", *self._busiest(snapshot)}
        for family, series in snapshot.items():
            if (family.buckets and family.labels) or family in (c.NODE_TIME, c.OP_TIME):
                snapshot[family] = {k: v for k, v in series.items() if k[0] in detailed}
        return as_text(snapshot)

    def _busiest(self, snapshot: Snapshot) -> list[str]:
        counts: Counter[str] = Counter()
        for (graph, *_), (count,) in snapshot.get(c.REQUESTS, {}).items():
            counts[graph] += int(count)
        del counts[""]
        with self._lock:
            now, new = time.monotonic(), counts - self._counts
            decay = 0.5 ** ((now - self._time) / _HALF_LIFE_SECONDS)
            self._recent = {
                graph: self._recent.get(graph, 0) * decay + new[graph] for graph in counts
            }
            self._counts, self._time = counts, now
            return heapq.nlargest(self._most_graphs, self._recent, self._recent.__getitem__)
