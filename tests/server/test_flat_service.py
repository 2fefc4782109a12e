"""The FlatBuffers service over a real socket, as a stock client sees it."""

import queue
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from flatserve import Client, UnavailableError
from flatserve.server import Server
from tests.support import models, stock
from tests.support.watching import metric, wait_until

Code = grpc.StatusCode
REQUEST = stock.request(7, {"in": models.X})
DROP = stock.encode({0: np.int64(7)})
STREAM = "/sd.graph.GraphInferenceServer/StreamInference"


def failure(channel, method, message, **options):
    with pytest.raises(grpc.RpcError) as raised:
        stock.call(channel, method, message, **options)
    return raised.value.code(), raised.value.details()


def infer(channel, message=REQUEST, **options):
    return stock.Reply(stock.call(channel, "InferenceRequest", message, **options))


@pytest.mark.parametrize("prefix", ["", "nd4j.", "org.nd4j.", "sd."])
def test_a_graphs_life_under_each_service_name(channel, prefix):
    name = {"service": f"{prefix}graph.GraphInferenceServer"}
    response = stock.call(channel, "RegisterGraph", models.trained(id=7), **name)
    assert stock.Reader(response).number(0, "Int32") == 0
    np.testing.assert_array_equal(infer(channel, **name).arrays["out"], models.predicted())
    stock.call(channel, "ReplaceGraph", models.trained(-models.W, id=7), **name)
    streamed = channel.stream_stream(f"/{name['service']}/StreamInference")(iter([REQUEST]))
    (reply,) = map(stock.Reply, streamed)
    np.testing.assert_array_equal(reply.arrays["out"], models.predicted(w=-models.W))
    assert (reply.id, reply.version) == (7, "2")
    stock.call(channel, "ForgetGraph", DROP, **name)
    assert failure(channel, "InferenceRequest", REQUEST, **name)[0] == Code.NOT_FOUND


def test_unknown_ids_are_replaced_and_forgotten_as_upstream_does(channel, client):
    stock.call(channel, "ForgetGraph", DROP)
    stock.call(channel, "ReplaceGraph", models.trained(id=7))
    assert [(graph.name, graph.id) for graph in client.list()] == [("7", 7)]
    assert failure(channel, "RegisterGraph", models.trained(id=7))[0] == Code.ALREADY_EXISTS


def test_a_reply_has_the_graphs_ids_and_a_timing_for_each_node(channel):
    stock.call(channel, "RegisterGraph", models.trained(id=7, mode=stock.IMPLICIT))
    reply = infer(channel)
    outer, inner = reply.timings["mmul"][1]
    assert outer == inner > 0
    assert reply.ids == {"out": (7, 0)}
    fused = {"add": (4, (0, 0), 8), "relu": (7, (0, 0), 8)}
    assert reply.timings == {"mmul": (8, (outer, inner), 0), **fused}
    assert not infer(channel, stock.request(7, {"in": models.X}, omit_timings=True)).timings


def test_a_name_wins_over_an_id_and_a_version_must_match(channel, client):
    client.register(models.trained(), "first", id=7)
    client.register(models.trained(-models.W), "second")
    reply = infer(channel, stock.request(7, {"in": models.X}, name="second", version="1"))
    np.testing.assert_array_equal(reply.arrays["out"], models.predicted(w=-models.W))
    stale = stock.request(7, {"in": models.X}, version="2")
    assert failure(channel, "InferenceRequest", stale)[0] == Code.NOT_FOUND


@pytest.mark.parametrize(
    ("message", "code", "cause"),
    [
        (b"", Code.INVALID_ARGUMENT, "not a valid FlatInferenceRequest"),
        (stock.request(7, {"in": models.B}), Code.INVALID_ARGUMENT, '"7": "in" is declared'),
        (stock.request(7, {"in": models.X}, mode=9), Code.INVALID_ARGUMENT, "OutputMode"),
        (stock.request(7, {"a\n\x1b" * 9999: models.X}), Code.INVALID_ARGUMENT, r'"a\n\u001ba'),
        (stock.request(8, {}), Code.NOT_FOUND, 'id 8 (loaded: "7")'),
        (
            stock.request(7, {"product": np.ones((10**5, 1), "f4"), "b": np.ones(10**5, "f4")}, 0),
            Code.RESOURCE_EXHAUSTED,
            "memory limit",
        ),
    ],
    ids=range(6),
)
def test_status_codes(channel, message, code, cause):
    stock.call(channel, "RegisterGraph", models.trained(id=7))
    status, details = failure(channel, "InferenceRequest", message)
    assert status == code
    assert cause in details


def test_a_failed_replacement_lists_every_missing_op_and_changes_nothing(channel):
    stock.call(channel, "RegisterGraph", models.trained(id=7))
    nodes = [stock.node(2 + n, f"node {n}", f"odd_op_{n}", [1 + n]) for n in range(200)]
    graph = stock.encode(stock.graph([stock.variable(1, "x", models.B)], nodes, id=7))
    status, details = failure(channel, "ReplaceGraph", graph)
    assert status == Code.UNIMPLEMENTED
    assert all(f'"odd_op_{n}"' in details for n in range(200))
    assert failure(channel, "ReplaceGraph", b"junk")[0] == Code.INVALID_ARGUMENT
    assert infer(channel).version == "1"


def test_a_bug_is_internal_and_is_logged(channel, monkeypatch, caplog):
    monkeypatch.setattr("flatserve.protocols.flat.read_request", lambda data: 1 / 0)
    assert failure(channel, "InferenceRequest", REQUEST)[0] == Code.INTERNAL
    assert "ZeroDivisionError" in caplog.text


def test_a_stream_answers_in_order_and_outlives_a_bad_request(channel):
    stock.call(channel, "RegisterGraph", models.trained(id=7))
    messages = [REQUEST, b"junk", stock.request(8, {}), stock.request(7, {"in": -models.X})]
    replies = list(map(stock.Reply, channel.stream_stream(STREAM)(iter(messages))))
    assert [reply.code for reply in replies] == [0, 3, 5, 0]
    assert (replies[2].id, "no graph with id 8" in replies[2].message) == (8, True)
    np.testing.assert_array_equal(replies[3].arrays["out"], models.predicted(-models.X))


def test_idle_streams_do_not_hold_up_other_calls(channel):
    stock.call(channel, "RegisterGraph", models.trained(id=7))
    feeds = [queue.SimpleQueue() for _ in range(40)]
    streams = [channel.stream_stream(STREAM)(iter(feed.get, None)) for feed in feeds]
    for feed, stream in zip(feeds, streams, strict=True):
        feed.put(REQUEST)
        assert stock.Reply(next(stream)).code == 0
    assert "out" in infer(channel).arrays
    for feed in feeds:
        feed.put(None)


def test_sixteen_clients_each_see_only_their_own_weights(server, client):
    client.register(models.trained(), "model")

    def caller(number):
        own = models.W * number
        with Client(server.address) as mine:
            for turn in range(40):
                replaced = {"w": own} if turn % 2 else {}
                result = mine.infer("model", {"in": models.X, **replaced})
                np.testing.assert_array_equal(result["out"], models.predicted(**replaced))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(caller, range(2, 18)))


def test_health(channel):
    check = health_pb2_grpc.HealthStub(channel).Check
    for service in ("", "org.nd4j.graph.GraphInferenceServer"):
        reply = check(health_pb2.HealthCheckRequest(service=service), timeout=10)
        assert reply.status == reply.SERVING


@pytest.mark.parametrize("taken", ["port", "http_port"])
def test_a_port_in_use_is_an_error(server, taken):
    ports = {"port": 0, "http_port": 0, taken: getattr(server, taken)}
    with (
        pytest.raises(UnavailableError, match=f"{ports[taken]}: .*in use"),
        Server("127.0.0.1", **ports),
    ):
        pass


@pytest.mark.parametrize("method", ["InferenceRequest", "StreamInference"])
def test_health_answers_during_endless_runs_and_cancelling_stops_them(
    server, client, channel, method
):
    client.register(models.endless_graph(), id=7)
    path, endless = f"/graph.GraphInferenceServer/{method}", stock.request(7, {"in": np.float32(1)})

    if method == "StreamInference":
        calls = [channel.stream_stream(path)(iter([endless])) for _ in range(4)]
    else:
        calls = [channel.unary_unary(path).future(endless) for _ in range(4)]
    try:
        wait_until(lambda: metric(server, "requests_in_flight") == 4)
        reply = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(), timeout=30
        )
        assert reply.status == reply.SERVING
    finally:
        for call in calls:
            call.cancel()
    cancelled = {"graph": "7", "method": method, "status": "CANCELLED"}
    wait_until(lambda: metric(server, "requests_total", **cancelled) == 4)
