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
    def __init__(self, start, text=LOOK_UP, **limits):
        self.server, self.client = start(limits=Limits(**limits))
        self.client.register(parsed(text), "g", id=7)
        self.served = self.server.registry.find("g")
        self.usage = self.served.usage

    def send(self, i, outputs=("y",), timeout=None, **others):
        """Returns once the request is running or waiting."""
        before = self.usage.running + self.usage.waiting
        call = self.client._channel.unary_unary("/graph.GraphInferenceServer/InferenceRequest")
        inputs = {"i": np.asarray(i), **others}
        future = call.future(stock.request(7, inputs, outputs=list(outputs)), timeout)
        wait_until(lambda: self.usage.running + self.usage.waiting > before or future.done())
        return future

    @contextmanager
    def held(self, i=(0,)):
        """Meanwhile one run is under way."""
        responder, entered, release = self.served.responder, threading.Event(), threading.Event()
        run = responder.run

        def hold(*arguments):
            responder.run = run
            entered.set()
            release.wait(60)
            return run(*arguments)

        responder.run = hold
        call = self.send(i)
        assert entered.wait(60)
        try:
            yield call
        finally:
            release.set()

    def batches(self):
        """How many there were, and their members, once all is quiet."""
        wait_until(lambda: not (self.usage.running or self.usage.waiting))
        assert (self.usage.paced, self.usage.waiting_bytes) == (0, 0)
        return tuple(metric(self.server, f"batch_size_{x}", graph="g") for x in ("count", "sum"))
