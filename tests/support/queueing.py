"""A served graph whose runs can be held up, so that other requests wait."""

import threading
from contextlib import contextmanager

import numpy as np

from flatserve.limits import Limits
from tests.support import stock
from tests.support.onnx_texts import parsed
from tests.support.watching import metric, wait_until

LOOK_UP = """g (int64[N] i) => (y) <float[3, 2] table = {1, 2, 3, 5, 8, 13}, int64[1] zero = {0}>
    { rows = Gather(table, i) y = Neg(rows) m = ReduceMean(rows, zero) centred = Sub(rows, m) }"""


class Rig:
    """No request of its server runs on a loop."""

    def __init__(self, start, text=LOOK_UP, **limits):
        self.server, self.client = start(limits=Limits(**limits))
        self.client.register(parsed(text), "g", id=7)
        self.scheduler, self.runner = self.server.scheduler, self.server.runner
        self.server._grpc.service._has_room = lambda served: False

    def send(self, i, outputs=("y",), timeout=None, **others):
        """Returns once the request is running or waiting."""
        before = self._taken()
        call = self.client._channel.unary_unary("/graph.GraphInferenceServer/InferenceRequest")
        inputs = {"i": np.asarray(i), **others}
        future = call.future(stock.request(7, inputs, outputs=list(outputs)), timeout)
        wait_until(lambda: self._taken() > before or future.done())
        return future

    def _taken(self):
        return self.scheduler.running + self.scheduler.waiting

    @contextmanager
    def held(self, i=(0,), outputs=("y",)):
        """Meanwhile one run is under way."""
        runner, entered, release = self.runner, threading.Event(), threading.Event()
        run = runner._run_alone

        def hold(request):
            runner._run_alone = run
            entered.set()
            release.wait(60)
            return run(request)

        runner._run_alone = hold
        call = self.send(i, outputs)
        assert entered.wait(60)
        try:
            yield call
        finally:
            release.set()

    def batches(self):
        """How many there were, and their members, once all is quiet."""
        wait_until(lambda: not (self.scheduler.queues or self.runner.requests.in_flight))
        assert (self._taken(), self.scheduler._waiting_bytes) == (0, 0)
        return tuple(metric(self.server, f"batch_size_{x}", graph="g") for x in ("count", "sum"))
