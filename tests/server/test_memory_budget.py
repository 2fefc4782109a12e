"""Runs and replies share the memory that --max-memory allows."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import grpc
import numpy as np
import pytest

import flatgraph
from flatgraph.errors import CancelledError
from flatgraph.formats.samediff.messages import read_request, write_request
from flatgraph.runtime.arenas import free_idle_arenas
from flatserve.limits import MIB, Limits
from flatserve.protocols import flat
from flatserve.serving import memory
from flatserve.serving.memory import MemoryBudget, Reservation
from tests.support.models import mark_of, marked_graph, outer_product
from tests.support.onnx_texts import parsed
from tests.support.open_inference import ask
from tests.support.watching import metric, probe, wait_until


def with_resident(budget, size):
    free_idle_arenas()  # those of earlier tests would be taken off the size
    budget._process = SimpleNamespace(memory_info=lambda: SimpleNamespace(rss=size))
    budget.measure(is_idle=True)
    return budget


@pytest.fixture
def budget():
    return with_resident(MemoryBudget(100 * MIB, MIB), 20 * MIB)


def holding(budget, megabytes, seconds=60):
    reservation = Reservation(budget, time.perf_counter() + seconds)
    reservation.reserve(megabytes * MIB)
    return reservation


def test_a_run_waits_for_room_and_one_that_can_never_fit_is_refused(budget):
    first = holding(budget, 50)
    with pytest.raises(flatgraph.LimitExceededError, match="--max-memory"):
        holding(budget, 90)
    with pytest.raises(flatgraph.DeadlineExceededError):
        holding(budget, 50, seconds=0.05)
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(holding, budget, 50)
        wait_until(lambda: budget.is_wanted)
        assert (holding(budget, 1).reserved, second.done()) == (memory.UNRESERVED_BYTES, False)
        first.release()
        second.result().release()
    assert (budget.reserved, budget.is_wanted) == (0, False)


def test_a_wait_ends_when_its_caller_goes(budget):
    holding(budget, 50)
    waiting = holding(budget, 0)
    threading.Timer(0.05, waiting.set).start()
    with pytest.raises(CancelledError):
        waiting.reserve(50 * MIB)


def test_two_that_each_want_the_others_share_do_not_wait_for_ever(budget, monkeypatch):
    monkeypatch.setattr(memory, "_LAST_WAIT_SECONDS", 0.05)

    def grow(reservation):
        try:
            reservation.reserve(78 * MIB)
        except flatgraph.LimitExceededError:
            return False
        finally:
            reservation.release()
        return True

    both = [holding(budget, 39) for _ in range(2)]
    with_resident(budget, 40 * MIB)._baseline = 0
    with ThreadPoolExecutor(2) as pool:
        assert not all(pool.map(grow, both))


def sides(n):
    return {"x": np.ones((n, 1), np.float32), "y": np.ones((1, n), np.float32)}


# The first two ask in a later stage, and the last for a result that NumPy makes.
GROWING = {
    "by values": """g (float[N, 1] x, float[1, N] y) => (out) {
        i = NonZero(x) f = Cast<to = 1>(i) t = Transpose(f) p = MatMul(t, f) out = Softmax(p) }""",
    "by a shape": """g (float[N, 1] x, float[1, N] y) => (out) {
        a = ReduceSum<keepdims = 0>(x) n = Cast<to = 7>(a) two = Constant<value_ints = [2]>()
        shape = Expand(n, two) out = Expand(a, shape) }""",
    "in NumPy": """g (float[N, 1] x, float[1, N] y) => (out) {
        p = Mul(x, y) out = RandomUniformLike(p) }""",
}


@pytest.mark.parametrize("kind", ["by shapes", *GROWING])
def test_a_small_request_for_a_huge_run_is_refused(start, kind):
    server, client = start()
    client.register(parsed(GROWING[kind]) if kind in GROWING else outer_product(), "g")
    server.memory.limit = 2**30 + (256 + 100) * MIB
    with_resident(server.memory, 2**30)
    assert client.infer("g", sides(1000))["out"].shape == (1000, 1000)
    with pytest.raises(flatgraph.LimitExceededError, match="--max-memory"):
        client.infer("g", sides(16_000))
    with pytest.raises(flatgraph.LimitExceededError, match="--max-memory"):
        client.infer("g", sides(4000))  # the run may fit, but its reply does not
    wait_until(lambda: metric(server, "reserved_bytes") == 0)


def test_the_trial_runs_of_a_metadata_call_keep_to_the_budget(start):
    server, client = start()
    builder = flatgraph.GraphBuilder()
    x = builder.placeholder("x", "float32", (-1, 2048, 1))
    y = builder.placeholder("y", "float32", (-1, 1, 2048))
    client.register(builder.to_bytes([builder.op("multiply", x, y, name="out")]), "g")
    with_resident(server.memory, 2**30)
    for spare, shape in (10, [-1]), (200, [-1, 2048, 2048]):  # a refusal is not remembered
        server.memory.limit = 2**30 + (256 + spare) * MIB
        assert ask(server, "/v2/models/g").json["outputs"][0]["shape"] == shape
        assert metric(server, "reserved_bytes") == 0


@pytest.mark.parametrize("cause", ["time", "memory"])
def test_replies_that_nobody_reads_are_counted_and_dropped(start, cause):
    server, client = start()
    client.register(outer_product(), "g")
    client.register(marked_graph(3), "other")
    feeds = [queue.SimpleQueue() for _ in range(3)]
    call = client._channel.stream_stream("/graph.GraphInferenceServer/StreamInference")
    streams = [call(iter(feed.get, None)) for feed in feeds]
    for feed in feeds * 2:  # the second of each is never read
        feed.put(write_request("g", sides(2900), (), False))
    wait_until(lambda: metric(server, "unsent_bytes") >= 3 * 32 * MIB)
    assert (
        mark_of(client, "other"),
        metric(server, "requests_total", method="StreamInference"),
    ) == (3, 3)
    enough = server.memory.limit
    if cause == "time":
        server.runner.limits.max_receive_seconds = 0.1
    else:
        server.memory.limit = 1
    wait_until(lambda: not (metric(server, "unsent_bytes") or metric(server, "streams_open")))
    server.memory.limit = enough
    for stream, feed in zip(streams, feeds, strict=True):
        with pytest.raises(grpc.RpcError):
            list(stream)
        feed.put(None)


def test_a_message_on_its_way_in_is_refused_when_messages_are_filling_the_memory(start):
    server, client = start()
    client.register(marked_graph(3), "g")
    server.memory.limit = 2**31
    with_resident(server.memory, 2**28)
    feed = queue.SimpleQueue()
    send = client._channel.stream_unary("/graph.GraphInferenceServer/InferenceRequest")
    call = send.future(iter(feed.get, None))
    with_resident(server.memory, 2**29)  # which leaves room for any message
    time.sleep(0.1)
    assert not call.done()
    with_resident(server.memory, 2**31 - 2**28)
    assert (call.code(), "--max-memory" in call.details()) == (
        grpc.StatusCode.RESOURCE_EXHAUSTED,
        True,
    )
    feed.put(None)


def test_a_server_that_stays_short_of_memory_is_not_ready(start, monkeypatch):
    monkeypatch.setattr("flatserve.server._SECONDS_SHORT_BEFORE_UNREADY", 0)
    monkeypatch.setattr("flatserve.server._HOUSEKEEPING_SECONDS", 0.01)
    server, _ = start()
    enough, server.memory.limit = server.memory.limit, 1
    wait_until(lambda: probe(server, "/readyz") == 503)
    server.memory.limit = enough
    wait_until(lambda: probe(server, "/readyz") == 200)


def test_a_message_is_a_small_part_of_the_memory():
    assert [Limits(max_memory=n * MIB).max_message // MIB for n in (512, 8192)] == [51, 256]


def test_the_reply_of_a_run_that_had_no_plan_is_reserved(server, client, monkeypatch):
    client.register(outer_product(), "g")
    # Only the reference back end runs a panic mode.
    monkeypatch.setattr(flat, "read_request", lambda data: replace(read_request(data), panic="nan"))
    reserved, succeed = [], server.runner.requests.succeed
    monkeypatch.setattr(
        server.runner.requests,
        "succeed",
        lambda *arguments: (reserved.append(server.memory.reserved), succeed(*arguments)),
    )
    out = client.infer("g", sides(1000))["out"]
    assert reserved == [2 * out.nbytes]
