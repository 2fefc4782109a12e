"""One request's way to its result, whatever protocol it came by."""

import time
from functools import partial

import flatgraph
from flatgraph.formats.samediff.messages import FlatRequest
from flatserve.graphs.registry import ServedGraph
from flatserve.limits import Limits
from flatserve.serving.memory import MemoryGuard
from flatserve.serving.scheduler import Batch, Caller, Scheduler, Ticket
from flatserve.serving.sealing import confine, run_sealed


class Inference:
    def __init__(self, limits: Limits, scheduler: Scheduler, memory: MemoryGuard) -> None:
        self._longest_run = limits.max_run_seconds
        self._is_batching = limits.max_batch > 1
        self._scheduler = scheduler
        self._memory = memory

    def run(
        self,
        served: ServedGraph,
        request: FlatRequest,
        size: int,
        timeout: float,
        caller: Caller,
    ) -> flatgraph.Result:
        """`size` is the bytes that the request holds while it waits."""
        if served.options.sealed:
            confine(request, served.responder)
        self._memory.check()
        if caller.trace is not None:
            caller.trace.enter_queue(served.version)
        if not self._scheduler.begin_if_idle(served.usage):
            return self._run_among_others(served, request, size, timeout, caller)
        try:
            result = self._run_alone(served, request, timeout, caller)
        finally:
            self._scheduler.end(served.usage)
        served.metrics.record_run(result, 0)
        return result

    def _run_alone(
        self, served: ServedGraph, request: FlatRequest, left: float, caller: Caller
    ) -> flatgraph.Result:
        if left <= 0:
            raise flatgraph.DeadlineExceededError("the deadline passed before the run began")
        if (trace := caller.trace) is not None:
            trace.begin_run()
        is_cut_short = left > self._longest_run
        responder = served.responder
        run = partial(run_sealed, responder) if served.options.sealed else responder.run
        try:
            result = run(request, min(left, self._longest_run), caller)
        except flatgraph.DeadlineExceededError:
            if not is_cut_short:
                raise
            raise flatgraph.DeadlineExceededError(
                f"the run passed the server's limit of {self._longest_run:g} s (--max-run-seconds)"
            ) from None
        if trace is not None:
            trace.end_run(result)
        return result

    def _run_among_others(
        self, served: ServedGraph, request: FlatRequest, size: int, timeout: float, caller: Caller
    ) -> flatgraph.Result:
        scheduler, arrival = self._scheduler, time.perf_counter()
        offer = served.batcher.offer(request) if self._is_batching else None
        ticket = Ticket(served.usage, size, arrival, arrival + timeout, caller, offer)
        scheduler.enter(ticket)
        scheduler.wait(ticket)
        if ticket.batch is not None:
            self._run_batch(served, ticket, ticket.batch)
            scheduler.wait(ticket)
        if ticket.result is not None:
            return ticket.result
        waited = time.perf_counter() - arrival if ticket.turn else 0
        try:
            result = self._run_alone(served, request, timeout - waited, caller)
            if offer is not None:
                left = min(ticket.expiry - time.perf_counter(), self._longest_run)
                served.batcher.learn(offer, result, left, caller)
        finally:
            scheduler.end(served.usage, ticket.is_paced)
        served.metrics.record_run(result, waited)
        return result

    def _run_batch(self, served: ServedGraph, runner: Ticket, batch: Batch) -> None:
        start, results = time.perf_counter(), None
        try:
            offers = [member.offer for member in batch.members if member.offer]
            left = min(runner.expiry - start, self._longest_run)
            traces = [trace for member in batch.members if (trace := member.caller.trace)]
            for trace in traces:
                trace.begin_run(len(batch.members))
            results = served.batcher.run(offers, left, batch.cancellation)
            if results is not None:
                for trace in traces:
                    trace.end_run(results[0])
                served.metrics.record_batch(results[0], [start - m.arrival for m in batch.members])
        finally:
            self._scheduler.end_batch(runner, batch, results)
