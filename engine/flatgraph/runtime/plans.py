"""One executor's cached plans, bounded in number and in the bytes that they hold."""

import itertools
import threading
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from flatgraph.ir.block import Source
from flatgraph.plan.stages import Sequel
from flatgraph.result import TimedNodes
from flatgraph.runtime.keys import SpareKey
from flatgraph.runtime.program import Program
from flatgraph.trace.operations import Symbol

ticks = itertools.count()


@dataclass(eq=False)
class Stage:
    key: Hashable
    previous: "Stage | None"
    program: Program
    inputs: tuple[Symbol, ...]  # those that the program reads
    sequel: Sequel | None
    names: tuple[str, ...]
    timers: Mapping[Source, int]
    # For this stage and those before it: the node that carries each node's time.
    carriers: Mapping[Source, Source]
    timed: TimedNodes
    may_omit: bool
    depth: int  # how many stages come before it
    # The size of each buffer that it keeps alive, by id. The graph's own weights are left out.
    buffers: Mapping[int, int]
    table_bytes: int
    last_use: int = field(default_factory=ticks.__next__)

    def lineage(self) -> list["Stage"]:
        stages = [self]
        while stages[-1].previous is not None:
            stages.append(stages[-1].previous)
        return stages


def bytes_of(stages: Sequence[Stage]) -> int:
    buffers = {buffer: size for stage in stages for buffer, size in stage.buffers.items()}
    return sum(buffers.values()) + sum(stage.table_bytes for stage in stages)


def _is_spare(stage: Stage) -> bool:
    return isinstance(stage.key, SpareKey)


def _worth(stage: Stage) -> tuple[bool, int]:
    return not _is_spare(stage), stage.last_use


class PlanCache:
    """Drops the least recently used. The newest stage, and those that lead to it, always stay."""

    def __init__(self, most_plans: int, most_bytes: int) -> None:
        self.stages: dict[Hashable, Stage] = {}  # read without the lock
        self.bytes = 0
        self._most_plans = most_plans
        self._most_bytes = most_bytes
        self._users: Counter[int] = Counter()
        self._lock = threading.Lock()

    def add(self, stage: Stage) -> None:
        kept = stage.lineage()
        allowed = self._most_bytes + bytes_of(kept)
        with self._lock:
            if stage.previous and self.stages.get(stage.previous.key) is not stage.previous:
                return  # no later run could find it
            self.stages[stage.key] = stage
            self._count(stage, 1)
            while len(alike := self._like(stage)) > max(self._most_plans, len(kept)):
                self._drop(min((other for other in alike if other not in kept), key=_worth))
            while self.bytes > allowed:
                self._drop(min((x for x in self.stages.values() if x not in kept), key=_worth))

    def shrink(self, most_bytes: int) -> None:
        with self._lock:
            while self.stages and self.bytes > most_bytes:
                self._drop(min(self.stages.values(), key=_worth))

    def _like(self, stage: Stage) -> list[Stage]:
        return [other for other in self.stages.values() if _is_spare(other) == _is_spare(stage)]

    def _drop(self, stage: Stage) -> None:
        """With the stages that follow it, which only its sequel can find."""
        for following in [other for other in self.stages.values() if other.previous is stage]:
            self._drop(following)
        del self.stages[stage.key]
        self._count(stage, -1)

    def _count(self, stage: Stage, change: int) -> None:
        size = stage.table_bytes
        for buffer, buffer_bytes in stage.buffers.items():
            before = self._users[buffer]
            self._users[buffer] += change
            size += 0 if before and self._users[buffer] else buffer_bytes
            if not self._users[buffer]:
                del self._users[buffer]
        self.bytes += change * size
