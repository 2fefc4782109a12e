"""Which requests may share a run."""

import math
import weakref
from collections.abc import Iterable

from flatgraph import Result
from flatgraph.batching.joiner import RowKind
from flatserve.serving.request import Request

# Of the members' runs if they were alone. Past this there is no overhead left to share.
MOST_BATCH_SECONDS = 0.25
_MOST_ROWS = 1024

# For graphs with loops, whose plans have no estimate: the least that a row has taken.
_row_seconds: weakref.WeakKeyDictionary[RowKind, float] = weakref.WeakKeyDictionary()


def kind_of(request: Request) -> RowKind | None:
    """None if it must run alone."""
    joiner = request.function.joiner
    kind = None if joiner is None or request.panic else joiner.kind_of(request.arrays)
    if kind is None or request.rows >= _MOST_ROWS or kind.is_proved(request.rows) is False:
        return None
    return kind


def expected_seconds(request: Request) -> float:
    """A measured time counts once the proof has shown that no data can make the run longer."""
    kind, rows = request.kind, request.rows
    if request.seconds == math.inf and kind is not None and kind.is_proved(rows):
        return _row_seconds.get(kind, math.inf) * rows
    return request.seconds


def note_time(request: Request, result: Result) -> None:
    """Of a request that ran alone."""
    if request.seconds == math.inf and (kind := request.kind) is not None:
        seconds = int(result.timings.nanoseconds.sum()) * 1e-9 / request.rows
        _row_seconds[kind] = min(seconds, _row_seconds.get(kind, math.inf))


def choose_batch(
    first: Request, later: Iterable[Request], most: int, most_seconds: float
) -> list[Request]:
    """`first`, and those that fit with it. One that has no estimate counts as taking no time."""
    members, kind = [first], first.kind
    if kind is None:
        return members
    rows, seconds = first.rows, _known_seconds(first)
    for request in later:
        if len(members) == most:
            break
        if request.kind is kind and request is not first:
            more_rows, more_seconds = rows + request.rows, seconds + _known_seconds(request)
            if more_rows <= _MOST_ROWS and more_seconds <= most_seconds:
                members.append(request)
                rows, seconds = more_rows, more_seconds
    return members


def _known_seconds(request: Request) -> float:
    return 0 if request.seconds == math.inf else request.seconds
