"""Counters and histograms that are plain numbers until a scrape reads them.

prometheus_client's own cost several times as much to update, and a request updates five.
"""

import itertools
import threading
from bisect import bisect_left
from collections.abc import Iterator
from typing import Generic, TypeVar

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

T = TypeVar("T")


class Count:
    __slots__ = ("_lock", "value")

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.value = 0

    def inc(self, amount: int = 1) -> None:
        with self._lock:
            self.value += amount


class Distribution:
    __slots__ = ("_bounds", "_counts", "_lock", "_sum")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self._lock = threading.Lock()
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self._sum = 0.0

    def observe(self, value: float) -> None:
        with self._lock:
            self._counts[bisect_left(self._bounds, value)] += 1
            self._sum += value

    def read(self) -> tuple[list[int], float]:
        """How many values are at or below each bound, and in all; and their sum."""
        with self._lock:
            return list(itertools.accumulate(self._counts)), self._sum


class Family(Collector, Generic[T]):
    """A series for each set of labels. The first label is the graph."""

    def __init__(self, name: str, text: str, label_names: tuple[str, ...]) -> None:
        self._name, self._text, self._label_names = name, text, label_names
        self._series: dict[tuple[str, ...], T] = {}

    def labels(self, *values: str) -> T:
        return self._series.setdefault(values, self._new_series())

    def drop(self, graph: str) -> None:
        for values in self._series.copy():
            if values[0] == graph:
                self._series.pop(values, None)

    def _new_series(self) -> T:
        raise NotImplementedError


class Counter(Family[Count]):
    def _new_series(self) -> Count:
        return Count()

    def collect(self) -> Iterator[Metric]:
        family = CounterMetricFamily(self._name, self._text, labels=self._label_names)
        for values, count in self._series.copy().items():
            family.add_metric(values, count.value)
        yield family


class Histogram(Family[Distribution]):
    def __init__(
        self, name: str, text: str, label_names: tuple[str, ...], buckets: tuple[float, ...]
    ) -> None:
        super().__init__(name, text, label_names)
        self._bounds = tuple(map(float, buckets))

    def _new_series(self) -> Distribution:
        return Distribution(self._bounds)

    def collect(self) -> Iterator[Metric]:
        family = HistogramMetricFamily(self._name, self._text, labels=self._label_names)
        bounds = [*map(floatToGoString, self._bounds), "+Inf"]
        for values, distribution in self._series.copy().items():
            counts, total = distribution.read()
            family.add_metric(values, list(zip(bounds, counts, strict=True)), total)
        yield family
