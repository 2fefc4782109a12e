"""Which of a graph's requests may share a run, and which are worth a wait for company."""

import math
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import flatgraph
from flatgraph.batching.joiner import Joiner
from flatgraph.batching.rows import UnprovenError
from flatgraph.formats.samediff.messages import FlatRequest
from flatgraph.ir.types import Array
from flatgraph.machine import usable_cores
from flatgraph.responder import Responder
from flatgraph.trace.deadline import Cancellation

# A shorter run costs less than putting its thread to sleep and waking it.
LEAST_SECONDS_WORTH_A_WAIT = 0.0003
# Of the members' runs if they were alone. Past this there is no overhead left to share.
_MOST_BATCH_SECONDS = 0.25
_MOST_ROWS = 1024
_MOST_KINDS = 256

Member = TypeVar("Member")


@dataclass(eq=False, slots=True)
class _Kind:
    """Requests that differ only in their values and their number of rows."""

    outputs: tuple[str, ...]
    most_rows: int = _MOST_ROWS
    joiner: Joiner | None = None
    # By rows, the shortest run of one request: a longer one was only interrupted.
    seconds: dict[int, float] = field(default_factory=dict)
    row_seconds: float = 0  # a guess for the other numbers of rows


class Offer(NamedTuple):
    """A request that may go into a batch."""

    kind: _Kind
    inputs: dict[str, Array]
    rows: int
    seconds: float  # 0 until such a request has been timed
    # It waits while its graph has this many paced runs, and its own is one. 0 if it is not paced.
    pace: int


def choose_batch(first: Offer, waiting: Iterable[tuple[Member, Offer]], most: int) -> list[Member]:
    """The owner of `first`, and those behind it that fit with it."""
    members: list[Member] = []
    rows, seconds = 0, 0.0
    for member, offer in waiting:
        cost = offer.seconds or offer.rows * offer.kind.row_seconds
        fits = (
            offer.kind is first.kind
            and rows + offer.rows <= first.kind.most_rows
            and seconds + cost <= _MOST_BATCH_SECONDS
        )
        if offer is first or (members and fits):
            members.append(member)
            rows, seconds = rows + offer.rows, seconds + cost
            if len(members) == most:
                break
    return members


class Batcher:
    """For one version of one graph."""

    def __init__(self, responder: Responder, processes: int) -> None:
        self._responder = responder
        self._executor = executor = responder.executor
        self._inputs = frozenset(executor.graph.inputs + executor.graph.labels)
        # So many runs keep this process's share of the cores busy.
        self._pace = max(usable_cores() // processes // executor.threads, 1)
        self._kinds: dict[tuple[object, ...], _Kind] = {}
        self._joiners: dict[tuple[object, ...], Joiner] = {}
        self._proving = threading.Lock()

    def offer(self, request: FlatRequest) -> Offer | None:
        """None if it must run alone."""
        if request.panic:
            return None
        inputs, outputs = self._responder.resolve(request)
        key: list[object] = [outputs]
        rows = 0
        for name, array in inputs.items():
            shape = array.shape
            if not (shape and array.size) or (rows and shape[0] != rows):
                return None
            rows = shape[0]
            key += name, array.dtype, shape[1:]
        kind = self._kinds.get(tuple(key)) or self._add_kind(tuple(key), inputs, outputs)
        seconds, joiner = kind.seconds.get(rows, 0), kind.joiner
        if not 0 < rows < kind.most_rows:
            return None
        if (is_proved := joiner and joiner.is_proved(inputs)) is False:
            return None
        # The proof also shows that no data can make its run long, so that others may wait for it.
        is_paced = _is_worth_a_wait(seconds) and bool(is_proved)
        return Offer(kind, inputs, rows, seconds, self._pace if is_paced else 0)

    def learn(
        self, offer: Offer, result: flatgraph.Result, timeout: float, caller: Cancellation
    ) -> None:
        """From a request that ran alone. The second of its sort that is slow enough is proved."""
        if 0 < offer.seconds < LEAST_SECONDS_WORTH_A_WAIT:
            return
        kind, seconds = offer.kind, max(int(result.timings.nanoseconds.sum()), 1) * 1e-9
        seconds = kind.seconds[offer.rows] = min(seconds, kind.seconds.get(offer.rows, math.inf))
        kind.row_seconds = seconds / offer.rows
        if offer.pace or not offer.seconds or not _is_worth_a_wait(seconds):
            return
        if self._proving.acquire(blocking=False):
            try:
                with suppress(UnprovenError, flatgraph.Error, MemoryError):
                    # With time left for the reply.
                    self._joiner(offer).prove(offer.inputs, timeout / 2, caller)
            finally:
                self._proving.release()

    def run(
        self, offers: Sequence[Offer], timeout: float, cancellation: Cancellation
    ) -> list[flatgraph.Result] | None:
        """None if they must run alone after all."""
        try:
            requests = [offer.inputs for offer in offers]
            return self._joiner(offers[0]).run(requests, timeout, cancellation)
        except (UnprovenError, flatgraph.LimitExceededError):
            kind = offers[0].kind
            kind.most_rows = min(kind.most_rows, sum(offer.rows for offer in offers) - 1)
        except Exception:  # whoever is at fault meets it again alone, and is told
            pass
        return None

    def _add_kind(
        self, key: tuple[object, ...], names: Iterable[str], outputs: tuple[str, ...]
    ) -> _Kind:
        variables, kind = self._executor.graph.variable, _Kind(outputs)
        try:
            if not self._inputs.issuperset(variables(name).name for name in names):
                kind.most_rows = 0
            if len({variables(name).name for name in outputs}) < len(outputs):
                return _Kind((), most_rows=0)
        except flatgraph.Error:  # only the graph's own names are kept, each once
            return _Kind((), most_rows=0)
        if len(self._kinds) >= _MOST_KINDS:
            self._kinds.clear()
        return self._kinds.setdefault(key, kind)

    def _joiner(self, offer: Offer) -> Joiner:
        """One serves all the kinds that differ only in their sizes."""
        kind = offer.kind
        if kind.joiner is None:
            key = kind.outputs, *((name, x.dtype, x.ndim) for name, x in offer.inputs.items())
            if len(self._joiners) >= _MOST_KINDS:
                self._joiners.clear()
            if (joiner := self._joiners.get(key)) is None:
                joiner = self._joiners[key] = Joiner(self._executor, offer.inputs, kind.outputs)
            kind.joiner = joiner
        return kind.joiner


def _is_worth_a_wait(seconds: float) -> bool:
    return LEAST_SECONDS_WORTH_A_WAIT <= seconds <= _MOST_BATCH_SECONDS / 2
