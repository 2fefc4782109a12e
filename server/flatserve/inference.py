"""One request's way to its result, whatever protocol it came by."""

import flatgraph
from flatgraph import wire
from flatserve.graphs.registry import ServedGraph
from flatserve.graphs.sealing import confine
from flatserve.limits import Limits
from flatserve.memory import MemoryGuard
from flatserve.scheduler import Caller, Scheduler


class Inference:
    def __init__(self, limits: Limits, scheduler: Scheduler, memory: MemoryGuard) -> None:
        self._longest_run = limits.max_run_seconds
        self._scheduler = scheduler
        self._memory = memory

    def run(
        self,
        served: ServedGraph,
        request: wire.Request,
        size: int,
        timeout: float,
        caller: Caller,
    ) -> flatgraph.Result:
        """`size` is the bytes that the request holds while it waits."""
        if served.terms.sealed:
            confine(request, served.responder)
        self._memory.check()
        waited = self._scheduler.begin(served.usage, size, timeout, caller)
        left = timeout - waited
        try:
            if left <= 0:
                raise flatgraph.DeadlineExceededError("the deadline passed before the run began")
            result = served.responder.run(request, min(left, self._longest_run), caller)
        except flatgraph.DeadlineExceededError:
            if left <= self._longest_run:
                raise
            raise flatgraph.DeadlineExceededError(
                f"the run passed the server's limit of {self._longest_run:g} s (--max-run-seconds)"
            ) from None
        finally:
            self._scheduler.end(served.usage)
        served.metrics.record_run(result, waited)
        return result
