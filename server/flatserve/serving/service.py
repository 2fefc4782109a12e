"""What the protocols call: it takes a request to its handler, its graph and its run."""

import time
from collections.abc import Callable, Mapping
from functools import partial

from flatgraph import Error
from flatgraph.graph import OutputChoice
from flatgraph.ir.types import Array
from flatgraph.profiling.profile import Profile
from flatserve.errors import PermissionDeniedError
from flatserve.graphs.manager import Manager
from flatserve.graphs.registry import ServedGraph
from flatserve.serving import short_runs
from flatserve.serving.request import LARGEST_ON_LOOP, Handler, Request, WouldBlockError
from flatserve.serving.runner import Runner
from flatserve.serving.sealing import confine


class Service:
    def __init__(self, manager: Manager, runner: Runner) -> None:
        self._manager, self._registry = manager, manager.registry
        self.runner, self.requests = runner, runner.requests

    def start(
        self, request: Request, handle: Handler, data: bytes, run_on_loop: Callable[[Request], None]
    ) -> None:
        """On the transport's loop, once the request's message has come."""
        request.size = len(data)
        if request.method.is_inference and len(data) <= LARGEST_ON_LOOP:
            request.run_on_loop = run_on_loop
            try:
                handle(request, data)
                return
            except WouldBlockError:
                pass
            except Exception as error:
                self.requests.fail(request, error)
                return
        self.runner.leave_loop(request)
        self.runner.threads.submit(partial(self._handle, request, handle, data))

    def find(self, request: Request, key: str | int, version: str = "") -> ServedGraph:
        """The request keeps this version, whatever happens to the graph."""
        served = self._registry.offered.get(key)
        if served is None or (version and version != served.version):
            if request.run_on_loop is not None:
                raise WouldBlockError  # another server may just have stored it
            try:
                served = self._manager.find(key, version)
            except Error:
                request.series = self._registry.series_of(key)
                raise
        request.graph, request.series = served, served.metrics
        return served

    def infer(
        self,
        request: Request,
        inputs: Mapping[str, Array],
        outputs: tuple[str, ...],
        choice: OutputChoice,
    ) -> None:
        """After `find`. The reply is `request.encode` of the result."""
        served, run_on_loop = request.graph, request.run_on_loop
        assert served is not None
        if served.options.sealed:
            confine(request, served, inputs, outputs)
            choice = served.default_outputs
        function = served.executor.known_function(inputs, outputs, choice)
        if function is None:
            if run_on_loop is not None:
                raise WouldBlockError
            function = served.executor.function(inputs, outputs, choice)
        request.function, request.arrays = function, (arrays := function.conform(inputs))
        request.seconds = function.seconds(arrays, request.panic)
        request.queued_at = time.perf_counter()
        if request.trace is not None:
            request.trace.enter_queue(served.version)
        if run_on_loop is None:
            request.size = max(request.size, sum(array.nbytes for array in arrays))
            reservation = request.reservation
            reservation.expiry = min(reservation.expiry, request.arrival + request.timeout)
            reservation.release()  # what decoding made is resident by now
            self.runner.submit([request], may_use_this_thread=True)
        elif request.seconds <= short_runs.LONGEST_SECONDS and self._has_room(served):
            run_on_loop(request)
        else:
            self.runner.leave_loop(request)
            self.runner.submit([request])

    def profile(
        self,
        request: Request,
        inputs: Mapping[str, Array],
        outputs: tuple[str, ...],
        choice: OutputChoice,
        runs: int | None,
        warm_ups: int,
    ) -> Profile:
        """Each run queues like a request, so that others wait for one run and not for all."""
        from flatgraph.profiling.profiler import make_profile  # it imports numba

        assert request.graph is not None
        if request.graph.options.sealed:
            raise PermissionDeniedError(
                "it is sealed, and a profile would show its structure and the shapes of its "
                "weights; an inference's timings are still given"
            )
        function = request.graph.executor.function(inputs, outputs, choice)
        own = request.reservation
        with self.runner.time_limit(own):
            turn = partial(self.runner.turn, request)
            return make_profile(
                function, function.conform(inputs), runs, warm_ups, own.deadline(), turn
            )

    def _has_room(self, served: ServedGraph) -> bool:
        queue = self.runner.scheduler.queues.get(served.name)
        return queue is None or len(queue.runs) < self.runner.limits.max_running

    def _handle(self, request: Request, handle: Handler, data: bytes) -> None:
        reply = None
        try:
            request.reservation.reserve(request.method.growth * len(data))
            reply = handle(request, data)
        except Exception as error:
            request.reservation.release()
            self.requests.fail(request, error)
        if reply is not None:
            request.reservation.release()
            self.requests.succeed(request, reply)
