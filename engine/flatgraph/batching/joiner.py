"""Runs requests of one kind as one batch, and cuts the result up again."""

from collections.abc import Mapping, Sequence

import numpy as np

from flatgraph.batching.proof import Output, Proof
from flatgraph.batching.rows import UnprovenError
from flatgraph.executor import Executor
from flatgraph.ir.types import Array, TensorType
from flatgraph.result import Result
from flatgraph.trace.deadline import Cancellation, Deadline

Feeds = Mapping[str, Array]


def rows_of(feeds: Feeds) -> int:
    return len(next(iter(feeds.values())))


class Joiner:
    """For requests with the same outputs, and inputs of the same names, dtypes and ranks.

    All inputs of one request must have the same first size, and none may be empty.
    """

    def __init__(self, executor: Executor, sample: Feeds, outputs: Sequence[str]) -> None:
        if executor._compiled is None:
            raise UnprovenError("the reference back end does not batch")
        self._executor = executor
        key, arrays = executor._request(sample, outputs)
        self._wanted, self._dtypes = key[0], [x.dtype for x in arrays]
        declared = [executor.graph.variable(name).shape for name in sample]
        self._proof = Proof(executor._extract(key), declared, executor._limits)

    def is_proved(self, request: Feeds) -> bool | None:
        """None if it has not been tried for a request like this."""
        found = self._proof.known(self._row_types(request), rows_of(request))
        return None if found is None else not isinstance(found, str)

    def prove(
        self, request: Feeds, timeout: float | None = None, cancellation: Cancellation | None = None
    ) -> None:
        """Raises UnprovenError unless its rows each get what they would get alone."""
        deadline = Deadline(timeout, cancellation)
        self._proof.outputs(self._row_types(request), rows_of(request), deadline)

    def run(
        self,
        requests: Sequence[Feeds],
        timeout: float | None = None,
        cancellation: Cancellation | None = None,
    ) -> list[Result]:
        """They must differ in no size but the first. Each result has the timings of the whole."""
        deadline, rows = Deadline(timeout, cancellation), self._row_types(requests[0])
        sizes = [rows_of(feeds) for feeds in requests]
        total = sum(sizes)
        outputs = {size: self._proof.outputs(rows, size, deadline) for size in (total, *sizes)}
        joined = {name: np.concatenate([feeds[name] for feeds in requests]) for name in requests[0]}
        left = None if timeout is None else deadline.seconds_left()
        whole = self._executor.run(joined, self._wanted, left, _cancellation=cancellation)
        results, start = [], 0
        for size in sizes:
            forms = zip(whole.items(), outputs[total], outputs[size], strict=True)
            arrays = {
                name: _cut(array, form, total, slice(start, start + size), own)
                for (name, array), form, own in forms
            }
            results.append(Result(arrays, whole._nodes, whole._nanoseconds, 0, whole.footprint))
            start += size
        results[0].planning_seconds = whole.planning_seconds
        return results

    def _row_types(self, request: Feeds) -> tuple[TensorType, ...]:
        return tuple(map(TensorType, self._dtypes, [x.shape[1:] for x in request.values()]))


def _cut(array: Array, form: Output, total: int, rows: slice, own: Output) -> Array:
    if form.stride is None:
        return array.reshape(own.shape).copy()
    part = array.reshape(-1, total, form.stride)[:, rows]
    if own.stride not in (None, form.stride):
        part = part.swapaxes(0, 1).reshape(part.shape[1], -1, own.stride or 1).swapaxes(0, 1)
    return np.ascontiguousarray(part).reshape(own.shape)
