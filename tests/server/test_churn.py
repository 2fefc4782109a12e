"""Calls of every kind come, go and expire while graphs change."""

import itertools
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from flatserve import Client
from flatserve.limits import Limits
from flatserve.server import Server
from tests.support import models, stock
from tests.support.onnx_texts import parsed
from tests.support.open_inference import arrays_in, ask, body_of, connect, send
from tests.support.watching import metric, wait_until

Code = grpc.StatusCode
SERVICE = "/graph.GraphInferenceServer"
CHANGES = 15
GAUGES = "requests_in_flight", "requests_waiting", "streams_open", "unsent_bytes", "reserved_bytes"


def look_up(mark):
    """An index of 3 fails. 600 columns make the reply to a few rows too large for a loop."""
    return parsed(f"""g (int64[N] i) => (y, wide)
        <float[3, 1] table = {{{mark}, {mark}.25, {mark}.5}}, int64[2] columns = {{1, 600}}>
        {{ y = Gather(table, i) wide = Expand(y, columns) }}""")


class Callers:
    def __init__(self, server, channel):
        self.server, self.outcomes = server, Counter()
        self.unary = channel.unary_unary(f"{SERVICE}/InferenceRequest")
        self.streaming = channel.stream_stream(f"{SERVICE}/StreamInference")
        self.least_mark = 0  # of the last change that was acknowledged

    def pick(self, rng):
        i = np.int64(rng.choices(range(4), (300, 300, 300, 1), k=rng.choice([1, 1, 2, 30, 1500])))
        return i if rng.random() < 0.95 else np.int64([3]), rng.choice(["y", "y", "wide"])

    def check(self, i, array, least_mark):
        marks = np.unique(array - i[:, None] / 4)
        assert (len(marks), len(array), 3 in i) == (1, len(i), False)
        assert marks[0] >= least_mark
        self.outcomes["answered"] += 1

    def check_failure(self, i, code):
        allowed = {Code.NOT_FOUND, Code.CANCELLED, Code.DEADLINE_EXCEEDED, Code.RESOURCE_EXHAUSTED}
        assert code in allowed or (code == Code.INVALID_ARGUMENT and 3 in i)
        self.outcomes[code] += 1

    def burst(self, rng):
        least_mark, picks = self.least_mark, [self.pick(rng) for _ in range(8)]
        messages = [stock.request(7, {"i": i}, outputs=[output]) for i, output in picks]
        endless = self.unary.future(stock.request(8, {"in": np.float32(1)}, outputs=["out"]), 0.02)
        calls = [self.unary.future(each, rng.choice([60, 60, 0.003])) for each in messages]
        rng.choice([*calls, endless]).cancel()
        for (i, output), call in zip(picks, calls, strict=True):
            if call.code() == Code.OK:
                self.check(i, stock.Reply(call.result()).arrays[output], least_mark)
            else:
                self.check_failure(i, call.code())

    def stream(self, rng):
        least_mark, picks = self.least_mark, [self.pick(rng) for _ in range(12)]
        messages = [stock.request(7, {"i": i}, outputs=[output]) for i, output in picks]
        call = self.streaming(iter(messages), rng.choice([60, 60, 0.01]))
        try:
            for (i, output), data in zip(picks[: rng.choice([1, 5, 12])], call, strict=False):
                if (reply := stock.Reply(data)).code:
                    self.check_failure(i, next(c for c in Code if c.value[0] == reply.code))
                else:
                    self.check(i, reply.arrays[output], least_mark)
        except grpc.RpcError:
            self.check_failure((), call.code())
        call.cancel()

    def http(self, rng):
        least_mark, (i, _) = self.least_mark, self.pick(rng)
        path, body = "/v2/models/g/infer", body_of({"i": i}, outputs=[{"name": "y"}])
        with connect(self.server) as connection:
            send(connection, path, body)
        with connect(self.server) as connection:
            send(connection, "/v2/models/endless/infer", body_of({"in": np.ones((), "f4")}))
        reply = ask(self.server, path, body)
        if reply.status == 200:
            self.check(i, arrays_in(reply.json)["y"], least_mark)
        else:
            assert reply.status in (404, 429) or (reply.status == 400 and 3 in i), reply


def loops():
    return {thread for thread in threading.enumerate() if thread.name == "flatserve-grpc"}


def test_every_answer_is_right_and_nothing_is_left_behind(caplog):
    done, limits = threading.Event(), Limits(max_running=2, max_queue=6)
    earlier_loops = loops()

    def call(callers, how, seed):
        for rng in itertools.repeat(random.Random(seed), 100 * CHANGES):
            how(callers, rng)
            if done.is_set():
                break

    with (
        Server("127.0.0.1", 0, 0, threads=1, limits=limits) as server,
        Client(server.address, retries=0) as client,
        ThreadPoolExecutor(5) as pool,
    ):
        client.register(look_up(0), "g", id=7)
        client.register(models.endless_graph(), "endless", id=8)
        callers = Callers(server, client._channel)
        kinds = Callers.burst, Callers.burst, Callers.stream, Callers.stream, Callers.http
        jobs = [pool.submit(call, callers, how, n) for n, how in enumerate(kinds)]
        try:
            for mark in range(1, CHANGES + 1):
                if mark % 5 == 0:
                    (server.changes.forget if mark % 2 else server.changes.unload)("g")
                client.replace(look_up(mark), "g", id=7)
                callers.least_mark = mark
        finally:
            done.set()
        for job in jobs:
            job.result()
        wait_until(lambda: not any(metric(server, gauge) for gauge in GAUGES))
        wait_until(lambda: not (server.scheduler.queues or server.admission.is_busy))
        assert (server.scheduler.running, server.runner._batches) == (0, {})
    assert callers.outcomes["answered"]
    assert loops() <= earlier_loops
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
