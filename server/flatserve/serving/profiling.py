"""Profiles a served graph, under the limits that its requests have."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from flatgraph import DeadlineExceededError
from flatgraph.formats.samediff.messages import FlatRequest
from flatgraph.profiling.profile import Profile
from flatserve.errors import PermissionDeniedError
from flatserve.graphs.registry import ServedGraph
from flatserve.limits import Limits
from flatserve.serving.memory import MemoryGuard
from flatserve.serving.scheduler import Caller, Scheduler, Ticket, Usage


class Profiler:
    def __init__(self, limits: Limits, scheduler: Scheduler, memory: MemoryGuard) -> None:
        self._longest = limits.max_run_seconds
        self._scheduler = scheduler
        self._memory = memory

    def profile(
        self,
        served: ServedGraph,
        request: FlatRequest,
        size: int,
        timeout: float,
        caller: Caller,
        *,
        runs: int | None,
        warm_ups: int,
    ) -> Profile:
        """Each run queues like a request, so that others wait for one run and not for all."""
        if served.options.sealed:
            raise PermissionDeniedError(
                "it is sealed, and a profile would show its structure and the shapes of its "
                "weights; an inference's timings are still given"
            )
        inputs, outputs = served.responder.resolve(request)
        allowed = min(timeout, self._longest)
        turn = partial(self._turn, served.usage, size, time.perf_counter() + allowed, caller)
        try:
            return served.responder.executor.profile(
                inputs,
                outputs,
                allowed,
                runs=runs,
                warm_ups=warm_ups,
                _cancellation=caller,
                _turn=turn,
            )
        except DeadlineExceededError:
            if timeout <= self._longest:
                raise
            raise DeadlineExceededError(
                f"the profile passed the server's limit of {self._longest:g} s (--max-run-seconds)"
            ) from None

    @contextmanager
    def _turn(self, graph: Usage, size: int, expiry: float, caller: Caller) -> Iterator[None]:
        self._memory.check()
        ticket = Ticket(graph, size, time.perf_counter(), expiry, caller, offer=None)
        self._scheduler.enter(ticket)
        self._scheduler.wait(ticket)
        try:
            yield
        finally:
            self._scheduler.end(graph)
