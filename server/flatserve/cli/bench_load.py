"""The load of `flatserve bench`: callers that each send a request as soon as one is answered."""

import asyncio
import itertools
import math
import selectors
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field, replace
from typing import Any

import click

from flatgraph import DeadlineExceededError, Error, Result
from flatgraph.ir.types import Array
from flatserve.cli.bench_tally import Tally
from flatserve.client import AsyncClient
from flatserve.errors import UnavailableError

DEFAULT_SECONDS = 10
_PAUSE_WHEN_DOWN = 0.01  # or a server that is down would be millions of errors
_REPORT_SECONDS = 0.25


@dataclass
class Load:
    """The command's options, and the inputs that are sent."""

    graph: str
    outputs: Sequence[str]
    timings: bool
    timeout: float
    concurrency: int
    connections: int
    stream: bool
    depth: int | None  # requests in flight on each stream, or None for unary calls
    warm_up: float
    duration: float | None
    requests: int | None
    inputs: Mapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.stream:
            self.depth = self.depth or 1
            self.connections = min(self.connections, self.concurrency)
        elif self.depth:
            raise click.UsageError("--depth needs --stream")
        if not (self.duration or self.requests):
            self.duration = DEFAULT_SECONDS


class _TimedSelector(selectors.DefaultSelector):
    """The loop's CPU time would miss the time in which it waits for a core, or for the GIL."""

    idle_seconds = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            return super().select(0)
        start = time.perf_counter()
        try:
            return super().select(timeout)
        finally:
            self.idle_seconds += time.perf_counter() - start


def run_load(
    load: Load, connection: Mapping[str, Any], tally: Tally, show: Callable[[Tally], None]
) -> None:
    """Fills `tally` as it goes, so that an interrupted run leaves its figures."""
    selector = _TimedSelector()

    async def run() -> None:
        async with AsyncExitStack() as stack:
            clients = []
            for _ in range(load.connections):
                client = AsyncClient(timeout=load.timeout, retries=0, **connection)
                clients.append(await stack.enter_async_context(client))
                await client.describe(load.graph)  # so that no request is timed with a handshake
            if load.warm_up:
                warm_up = replace(load, duration=load.warm_up, requests=None)
                await _Phase(warm_up, clients, Tally()).run()
            start, idle = time.perf_counter(), selector.idle_seconds

            def update() -> None:
                tally.seconds = time.perf_counter() - start
                tally.busy_seconds = tally.seconds - (selector.idle_seconds - idle)

            phase = asyncio.create_task(_Phase(load, clients, tally).run())
            try:
                while not (await asyncio.wait([phase], timeout=_REPORT_SECONDS))[0]:
                    update()
                    show(tally)
                phase.result()
            finally:
                update()
                phase.cancel()
                await asyncio.wait([phase])

    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
        runner.run(run())


class _Phase:
    def __init__(self, load: Load, clients: Sequence[AsyncClient], tally: Tally) -> None:
        self._load, self._clients, self._tally = load, itertools.cycle(clients), tally
        self._end = time.perf_counter() + (load.duration or math.inf)
        self._unsent = load.requests or math.inf

    async def run(self) -> None:
        caller = self._stream if self._load.stream else self._call
        async with asyncio.TaskGroup() as group:
            for _ in range(self._load.concurrency):
                group.create_task(caller())

    def _has_more(self) -> bool:
        return self._unsent > 0 and time.perf_counter() < self._end

    def _begin(self) -> float:
        self._unsent -= 1
        return time.perf_counter()

    def _record(self, start: float, outcome: Result | Exception) -> None:
        if isinstance(outcome, Exception):
            self._tally.add_error(outcome)
            return
        self._tally.latency.add(time.perf_counter() - start)
        if self._load.timings:
            self._tally.compute.add(int(outcome.timings.nanoseconds.sum()) / 1e9)

    async def _call(self) -> None:
        load = self._load
        while self._has_more():
            client, start = next(self._clients), self._begin()
            try:
                result = await client.infer(
                    load.graph, load.inputs, load.outputs, timings=load.timings
                )
            except Error as error:
                self._record(start, error)
                await asyncio.sleep(_PAUSE_WHEN_DOWN if isinstance(error, UnavailableError) else 0)
            else:
                self._record(start, result)

    async def _stream(self) -> None:
        client = next(self._clients)
        while self._has_more():
            starts: deque[float] = deque()
            try:
                await self._one_stream(client, starts)
            except Error as error:
                for start in starts:
                    self._record(start, error)
                await asyncio.sleep(_PAUSE_WHEN_DOWN)

    async def _one_stream(self, client: AsyncClient, starts: deque[float]) -> None:
        load, room = self._load, asyncio.Semaphore(self._load.depth or 1)

        async def inputs() -> AsyncIterator[Mapping[str, Array]]:
            while await room.acquire() and self._has_more():
                starts.append(self._begin())
                yield load.inputs

        outcomes = client.stream(
            load.graph, inputs(), load.outputs, timings=load.timings, return_errors=True
        )
        try:
            async with aclosing(outcomes), asyncio.timeout(load.timeout) as deadline:
                async for outcome in outcomes:
                    self._record(starts.popleft(), outcome)
                    room.release()
                    deadline.reschedule(asyncio.get_running_loop().time() + load.timeout)
        except TimeoutError:
            raise DeadlineExceededError(f"no result came in {load.timeout:g} s") from None
