"""Decides when a request runs, and with which others: at once, after a bounded wait, or not at all.

The limits are for one graph, and all graphs together get twice as much. So a graph that is
swamped always leaves room for the others.
"""

import enum
import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from flatgraph import DeadlineExceededError, LimitExceededError, Result
from flatgraph.errors import CancelledError
from flatgraph.trace.deadline import Cancellation
from flatserve.limits import Limits
from flatserve.serving.batching import Offer, choose_batch

if TYPE_CHECKING:
    from flatserve.observability.tracing.spans import CallTrace

_GRAPHS_WORTH = 2
# gRPC cancels a call whose deadline passes, a moment before or after we see it pass.
_DEADLINE_SLACK = 0.05


@dataclass(slots=True)
class Usage:
    running: int = 0
    paced: int = 0  # those of the runs that others wait for, to make a batch
    # A request whose batch another thread runs still counts here, since it holds a thread.
    waiting: int = 0
    waiting_bytes: int = 0


class _Alarm(Protocol):
    def set(self) -> None: ...


class Caller(Cancellation):
    """Setting it stops the caller's run, or ends its wait for one."""

    __slots__ = ("alarm", "trace")

    def __init__(self) -> None:
        super().__init__()
        self.alarm: _Alarm | None = None
        self.trace: CallTrace | None = None  # of its current request

    def set(self) -> None:
        self.flag[0] = 1
        if (alarm := self.alarm) is not None:
            alarm.set()


class _State(enum.Enum):
    QUEUED = enum.auto()
    RIDING = enum.auto()  # in a batch that another member's thread runs
    RUNNING = enum.auto()
    OVER = enum.auto()


@dataclass(slots=True, eq=False)
class Ticket:
    """A request that found its graph busy."""

    graph: Usage
    size: int
    arrival: float
    expiry: float
    caller: Caller
    offer: Offer | None  # None if it must run alone
    state: _State = _State.QUEUED
    is_paced: bool = False
    turn: threading.Event | None = None
    batch: "Batch | None" = None
    result: Result | None = None


class Batch:
    def __init__(self, members: list[Ticket]) -> None:
        self.members = members
        self.cancellation = Cancellation()

    def set(self) -> None:
        """A member may have gone. The run stops once all have."""
        if all(m.state is _State.OVER or m.caller.flag[0] for m in self.members):
            self.cancellation.set()


class Scheduler:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._most_running = _GRAPHS_WORTH * limits.max_running
        self._lock = threading.Lock()
        self.total = Usage()
        self._queue: dict[Ticket, None] = {}  # in order of arrival

    @property
    def most_requests(self) -> int:
        return _GRAPHS_WORTH * (self._limits.max_running + self._limits.max_queue)

    def begin_if_idle(self, graph: Usage) -> bool:
        """If it returns True, call `end` afterwards."""
        with self._lock:
            if graph.running or self.total.running >= self._most_running:
                return False
            graph.running = 1
            self.total.running += 1
            return True

    def end(self, graph: Usage, was_paced: bool = False) -> None:
        with self._lock:
            graph.running -= 1
            self.total.running -= 1
            if was_paced:
                graph.paced -= 1
            if self._queue:
                self._start_next()

    def enter(self, ticket: Ticket) -> None:
        """Unless it raises, call `wait` next."""
        with self._lock:
            has_slot = self._has_slot(ticket.graph)
            if has_slot and not self._is_held_back(ticket):
                self._start(ticket)
            elif refusal := self._lack_of_room(ticket.graph, ticket.size):
                if not has_slot:
                    raise LimitExceededError(f"overloaded: {refusal}")
                self._start(ticket)  # the wish for a batch is no reason to refuse it
            else:
                ticket.turn = ticket.caller.alarm = threading.Event()
                self._queue[ticket] = None
                self._count(ticket, 1)

    def wait(self, ticket: Ticket) -> None:
        """Until it has its result, or must run: its batch if it has one, else itself.

        After its own run call `end`, and after a batch's, `end_batch`.
        """
        if ticket.turn is None:
            return
        if not ticket.caller.flag[0]:
            ticket.turn.wait(min(ticket.expiry - time.perf_counter(), threading.TIMEOUT_MAX))
        with self._lock:
            if ticket.state is _State.RUNNING or ticket.result is not None:
                return
            self._queue.pop(ticket, None)
            self._count(ticket, -1)
            ticket.state = _State.OVER
            if ticket.batch is not None:
                ticket.batch.set()
                ticket.batch = None
        if time.perf_counter() < ticket.expiry - _DEADLINE_SLACK:
            raise CancelledError("the call was cancelled while it waited to run")
        raise DeadlineExceededError("the deadline passed while the request waited to run")

    def end_batch(self, runner: Ticket, batch: Batch, results: list[Result] | None) -> None:
        """Without results, its members go back to the head of the queue, to run alone."""
        with self._lock:
            runner.graph.running -= 1
            runner.graph.paced -= runner.is_paced
            self.total.running -= 1
            self._count(runner, 1)
            runner.caller.alarm = None  # a stream's caller would keep the batch alive
            again: dict[Ticket, None] = {}
            for index, member in enumerate(batch.members):
                member.batch = None
                if member.state is _State.OVER or member.turn is None:
                    continue
                if results is None:
                    member.state, member.offer, again[member] = _State.QUEUED, None, None
                else:
                    member.state, member.result = _State.OVER, results[index]
                    self._count(member, -1)
                    member.turn.set()
            if again:
                runner.turn = runner.caller.alarm = threading.Event()
                self._queue = again | self._queue
            while self._start_next():
                pass

    def _start_next(self) -> bool:
        for first in self._queue:
            if self._has_slot(first.graph) and not self._is_held_back(first):
                break
        else:
            return False
        members = [first]
        if first.offer is not None:
            waiting = ((ticket, ticket.offer) for ticket in self._queue if ticket.offer)
            members = choose_batch(first.offer, waiting, self._limits.max_batch)
        # A thread cannot leave a run, so it is that of the member who can wait longest.
        runner = max(members, key=lambda member: member.expiry)
        batch = Batch(members) if len(members) > 1 else None
        for member in members:
            del self._queue[member]
            member.state, member.batch = _State.RIDING, batch
        self._count(runner, -1)
        self._start(runner)
        if batch is not None:
            runner.caller.alarm = batch
            batch.set()
        if runner.turn is not None:
            runner.turn.set()
        return True

    def _has_slot(self, graph: Usage) -> bool:
        return graph.running < self._limits.max_running and self.total.running < self._most_running

    def _is_held_back(self, ticket: Ticket) -> bool:
        return ticket.offer is not None and 0 < ticket.offer.pace <= ticket.graph.paced

    def _start(self, ticket: Ticket) -> None:
        ticket.state = _State.RUNNING
        ticket.is_paced = ticket.offer is not None and ticket.offer.pace > 0
        ticket.graph.paced += ticket.is_paced
        ticket.graph.running += 1
        self.total.running += 1

    def _count(self, ticket: Ticket, change: int) -> None:
        for usage in (ticket.graph, self.total):
            usage.waiting += change
            usage.waiting_bytes += change * ticket.size

    def _lack_of_room(self, graph: Usage, size: int) -> str:
        for usage, worth in ((graph, 1), (self.total, _GRAPHS_WORTH)):
            if usage.waiting >= worth * self._limits.max_queue:
                return f"{usage.waiting} requests are already waiting (--max-queue)"
            if usage.waiting_bytes + size > worth * self._limits.max_queue_memory:
                return (
                    f"there is no room for {size} more bytes of waiting requests "
                    "(--max-queue-memory)"
                )
        return ""
