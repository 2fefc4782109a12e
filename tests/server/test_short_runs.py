"""What runs on a transport's loop, and what must not."""

import queue
import threading
import time
from unittest.mock import Mock

import numpy as np
import pytest

import flatgraph
from flatgraph.function import Function
from flatserve.limits import Limits
from flatserve.observability import logs
from flatserve.serving import short_runs
from flatserve.serving.threads import ThreadPool
from tests.support import models, stock
from tests.support.onnx_texts import parsed
from tests.support.open_inference import arrays_in, ask, body_of
from tests.support.queueing import LOOK_UP
from tests.support.watching import metric, wait_until

LOOP = "flatserve-grpc"
TABLE = np.float32([[1, 2], [3, 5], [8, 13]])


@pytest.fixture
def threads(monkeypatch):
    """Those that runs were made on."""
    seen, run = [], Function.run

    def noting(*arguments, **options):
        seen.append(threading.current_thread().name)
        return run(*arguments, **options)

    monkeypatch.setattr(Function, "run", noting)
    monkeypatch.setattr(short_runs, "_SECONDS_ALLOWED", 60)  # however busy the machine is
    return seen


def quadratic():
    builder = flatgraph.GraphBuilder()
    x = builder.placeholder("x", "float32", (-1, 1))
    builder.op("reduce_sum", builder.op("tanh", x * builder.op("transpose", x)), name="y")
    return builder.to_bytes()


def test_only_a_plan_that_is_known_to_be_short_runs_on_the_loop(server, client, threads):
    client.register(quadratic(), "outer")
    client.register(models.endless_graph(), "loop")

    def thread_of(*request):
        client.infer(*request)
        return threads[-1]

    assert thread_of("outer", {"x": np.ones((5, 1), "f4")}) == LOOP
    assert thread_of("outer", {"x": np.ones((2000, 1), "f4")}) != LOOP
    assert thread_of("outer", {"x": np.ones((7, 1), "f4")}) == LOOP
    # The first has to be planned. A loop's data decides how long it runs.
    assert [thread_of("outer", {"x": np.ones((5, 1), "f4")}, ["x"]) == LOOP for _ in "ab"] == [
        False,
        True,
    ]
    assert LOOP not in [thread_of("loop", {"in": np.float32(-2)}) for _ in range(3)]
    reply = ask(server, "/v2/models/outer/infer", body_of({"x": np.zeros((5, 1), "f4")}))
    assert (arrays_in(reply.json)["y"], threads[-1]) == (0, "flatserve-http")


def test_a_run_that_outlasts_its_estimate_moves_to_a_thread(client, threads, monkeypatch):
    client.register(quadratic(), "outer")
    monkeypatch.setattr(short_runs, "LONGEST_SECONDS", 60)
    monkeypatch.setattr(short_runs, "_SECONDS_ALLOWED", 1e-4)
    threads.clear()
    assert client.infer("outer", {"x": np.zeros((4000, 1), "f4")})["y"] == 0
    assert threads == [LOOP, "flatserve"]


def together(server, client, picks):
    """The loop is held meanwhile, so that they all arrive before any is read."""
    service, reached = server._grpc.service, threading.Event()
    find = service.find

    def slow(*arguments):
        service.find = find
        reached.set()
        time.sleep(0.3)
        return find(*arguments)

    service.find = slow
    send = client._channel.unary_unary("/graph.GraphInferenceServer/InferenceRequest").future
    first = send(stock.request(7, {"i": np.int64([0])}, outputs=["y"]))
    assert reached.wait(60)
    calls = [send(stock.request(7, {"i": np.int64(i)}, outputs=["y"])) for i in picks]
    first.result()
    return [call.exception() or stock.Reply(call.result()).arrays["y"].tolist() for call in calls]


def test_requests_that_arrive_together_go_as_one_batch(server, client, threads):
    client.register(parsed(LOOK_UP), "g", id=7)
    client.infer("g", {"i": [0]}, ["y"])
    picks = [[0], [2, 1], [1], [2], [1, 1, 0]]
    for thread in ("flatserve", LOOP):  # the first batch needs a proof
        threads.clear()
        assert together(server, client, picks) == [(-TABLE[i]).tolist() for i in picks]
        assert threads == [LOOP, thread]
    assert metric(server, "batch_size_sum", graph="g") == 10
    assert metric(server, "rows_total", graph="g", version="1") == 19

    good, bad, other = together(server, client, [[0], [99], [2]])
    assert (good, other, "99" in bad.details()) == ([[-1, -2]], [[-8, -13]], True)


@pytest.mark.parametrize("most", [1, 32])
def test_a_stream_keeps_its_order_among_short_long_and_failed_requests(start, rng, most):
    _, client = start(limits=Limits(max_batch=most))
    client.register(parsed(LOOK_UP), "g")
    picks = [rng.integers(0, 4, rng.choice([1, 1, 1, 2, 6000])) for _ in range(300)]
    results = client.stream("g", ({"i": i} for i in picks), ["y"], return_errors=True)
    for i, result in zip(picks, results, strict=True):
        if 3 in i:
            assert isinstance(result, flatgraph.InvalidArgumentError)
        else:
            assert result["y"].tolist() == (-TABLE[i]).tolist()


def test_a_batch_that_outlasts_its_estimate_moves_to_a_thread_whole(
    server, client, threads, monkeypatch
):
    client.register(parsed(LOOK_UP), "g", id=7)
    client.infer("g", {"i": [0]}, ["y"])
    picks, run = [[0], [2, 1], [1]], Function.run
    together(server, client, picks)

    def late_on_the_loop(function, arrays, *arguments, **options):
        if len(arrays[0]) == 4 and threading.current_thread().name == LOOP:
            raise flatgraph.DeadlineExceededError
        return run(function, arrays, *arguments, **options)

    monkeypatch.setattr(Function, "run", late_on_the_loop)
    threads.clear()
    assert together(server, client, picks) == [(-TABLE[i]).tolist() for i in picks]
    assert threads == [LOOP, "flatserve"]


def test_without_threads_a_job_waits_for_one_and_does_not_hold_up_its_caller(monkeypatch):
    pool, go, ran_on = ThreadPool(), threading.Event(), queue.SimpleQueue()
    pool.submit(lambda: go.wait(60))
    monkeypatch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError))
    pool.submit(lambda: ran_on.put(threading.current_thread().name))
    go.set()
    assert ran_on.get(timeout=60) == "flatserve"


def test_a_log_that_nobody_reads_does_not_stop_the_loop(client, monkeypatch):
    is_read, written = threading.Event(), []
    monkeypatch.setattr(logs, "_WRITE_TIMEOUT_SECONDS", 0)
    client.register(parsed(LOOK_UP), "g")
    monkeypatch.setattr(logs, "warning", lambda *_, **fields: written.append(is_read.wait(60)))
    for _ in range(3):
        with pytest.raises(flatgraph.InvalidArgumentError):
            client.infer("g", {"i": [9]}, ["y"])
    is_read.set()
    wait_until(lambda: written)
    assert written == [True]
