"""Runs requests of one kind as one batch, and cuts the result up again."""

from collections.abc import Mapping, Sequence

import numpy as np

from flatgraph.batching.proof import Output, Proof
from flatgraph.batching.rows import UnprovenError
from flatgraph.errors import LimitExceededError
from flatgraph.executor import Executor
from flatgraph.ir.types import Array, TensorType
from flatgraph.result import Result
from flatgraph.runtime.keys import SpareKey
from flatgraph.trace.deadline import Cancellation, Deadline

Feeds = Mapping[str, Array]


def padded_size(rows: int) -> int:
    """Four sizes to each doubling, so that few are planned, and under a fifth of one is padding."""
    step = 1 << max(rows.bit_length() - 3, 0)
    return -(-rows // step) * step


def rows_of(feeds: Feeds) -> int:
    return len(next(iter(feeds.values())))


class Joiner:
    """For requests that differ only in their values and in their number of rows.

    All inputs of one request must have the same first size, and none may be empty.
    """

    def __init__(self, executor: Executor, sample: Feeds, outputs: Sequence[str]) -> None:
        if executor._compiled is None:
            raise UnprovenError("the reference back end does not batch")
        self._executor, self._backend = executor, executor._compiled
        key, arrays = executor._request(sample, outputs)
        self._wanted = key[0]
        self._rows = {
            name: TensorType(x.dtype, x.shape[1:]) for name, x in zip(sample, arrays, strict=True)
        }
        self._proof = Proof(executor._extract(key), list(self._rows.values()), executor._limits)
        self._refusals: dict[int, str] = {}

    def is_proved(self, rows: int) -> bool:
        return rows in self._proof.outputs and rows not in self._refusals

    def is_refused(self, rows: int) -> bool:
        return rows in self._refusals

    def is_ready(self, sizes: Sequence[int]) -> bool:
        """Whether `prepare` has nothing to do."""
        total = padded_size(sum(sizes))
        is_planned = self._key(total) in self._backend.plans.stages
        return is_planned and all(map(self.is_proved, (*sizes, total)))

    def prove(
        self, rows: int, timeout: float | None = None, cancellation: Cancellation | None = None
    ) -> None:
        """Raises UnprovenError unless so many rows each get what they would get alone."""
        if rows not in self._refusals and rows not in self._proof.outputs:
            try:
                self._proof.extend(rows, Deadline(timeout, cancellation))
            except UnprovenError as error:
                self._refusals[rows] = str(error)
        if rows in self._refusals:
            raise UnprovenError(self._refusals[rows])

    def prepare(
        self,
        sizes: Sequence[int],
        timeout: float | None = None,
        cancellation: Cancellation | None = None,
    ) -> None:
        """Proves and plans a batch of requests with these numbers of rows."""
        deadline, total = Deadline(timeout, cancellation), padded_size(sum(sizes))
        for rows in (*sizes, total):
            self.prove(rows, deadline.seconds_left(), cancellation)
        blanks = [
            np.broadcast_to(np.zeros((), row.dtype), (total, *row.shape))
            for row in self._rows.values()
        ]
        try:
            key = SpareKey(self._key(total))
            stage, _ = self._backend.plan(key, self._executor._checked_block, blanks, deadline)
            if stage.sequel is not None or stage.program.numpy_sources:
                self._refusals[total] = "a part of it is not compiled"
        except LimitExceededError as error:
            self._refusals[total] = str(error)
        self.prove(total)

    def run(
        self,
        requests: Sequence[Feeds],
        timeout: float | None = None,
        cancellation: Cancellation | None = None,
    ) -> list[Result]:
        """After `prepare`. Each result has the timings of the whole batch."""
        sizes = [rows_of(feeds) for feeds in requests]
        total = padded_size(sum(sizes))
        if not all(map(self.is_proved, (*sizes, total))):
            raise UnprovenError("the batch was not prepared")
        joined = {}
        for name in self._rows:
            parts = [feeds[name] for feeds in requests]
            # Copies of a real row cannot bring a fault of their own, as zeros could.
            joined[name] = np.concatenate(parts + [parts[0][:1]] * (total - sum(sizes)))
        whole = self._executor.run(joined, self._wanted, timeout, _cancellation=cancellation)
        outputs, results, start = self._proof.outputs, [], 0
        for size in sizes:
            forms = zip(whole.items(), outputs[total], outputs[size], strict=True)
            arrays = {
                name: _cut(array, form, total, slice(start, start + size), own)
                for (name, array), form, own in forms
            }
            results.append(Result(arrays, whole._nodes, whole._nanoseconds))
            start += size
        return results

    def _key(self, rows: int) -> tuple[object, ...]:
        key: list[object] = [self._wanted]
        for name, row in self._rows.items():
            key += name, row.dtype, (rows, *row.shape)
        return tuple(key)


def _cut(array: Array, form: Output, total: int, rows: slice, own: Output) -> Array:
    if form.stride is None:
        return array.reshape(own.shape).copy()
    part = array.reshape(-1, total, form.stride)[:, rows]
    if own.stride not in (None, form.stride):
        part = part.swapaxes(0, 1).reshape(part.shape[1], -1, own.stride or 1).swapaxes(0, 1)
    return np.ascontiguousarray(part).reshape(own.shape)
