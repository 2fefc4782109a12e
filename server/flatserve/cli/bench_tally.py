"""What `flatserve bench` counts, in memory that does not grow with the length of the run."""

import math
from collections import Counter
from typing import Any

from flatserve.cli.failures import kind_of

_PERCENTILES = 50, 90, 95, 99, 99.9
_LOG_WIDTH = math.log(1.002)


class Histogram:
    """Each bucket is 0.2% wider than the last, so a percentile is within 0.1% of a real value."""

    def __init__(self) -> None:
        self._buckets: Counter[int] = Counter()
        self.count = 0
        self._sum, self._least, self._most = 0.0, math.inf, 0.0

    def add(self, seconds: float) -> None:
        self._buckets[round(math.log(max(seconds, 1e-9)) / _LOG_WIDTH)] += 1
        self.count += 1
        self._sum += seconds
        self._least, self._most = min(self._least, seconds), max(self._most, seconds)

    def percentile(self, percent: float) -> float:
        """The least value that this share of all values do not exceed."""
        rank = math.ceil(round(self.count * percent / 100, 6))
        for bucket in sorted(self._buckets):
            rank -= self._buckets[bucket]
            if rank <= 0:
                return min(max(math.exp(bucket * _LOG_WIDTH), self._least), self._most)
        return self._most

    def in_milliseconds(self) -> dict[str, float] | None:
        if not self.count:
            return None
        seconds = {"mean": self._sum / self.count, "min": self._least}
        seconds |= {f"p{percent:g}": self.percentile(percent) for percent in _PERCENTILES}
        return {
            name: round(value * 1e3, 6) for name, value in {**seconds, "max": self._most}.items()
        }


class Tally:
    def __init__(self) -> None:
        self.latency, self.compute = Histogram(), Histogram()
        self.errors: dict[str, dict[str, Any]] = {}
        self.failed = 0
        self.seconds = 0.0
        self.busy_seconds = 0.0  # in which the generator had work of its own

    def add_error(self, error: Exception) -> None:
        self.errors.setdefault(kind_of(error), {"count": 0, "first": str(error)})["count"] += 1
        self.failed += 1
