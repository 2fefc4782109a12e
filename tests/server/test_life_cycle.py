"""Starting, warming and stopping."""

import gc
import json
import queue
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import flatgraph
import flatserve
from flatserve.graphs import loading
from flatserve.graphs.sources import Sources
from flatserve.observability import logs
from flatserve.server import Server
from flatserve.transport.http_call import HttpCall
from tests.support import models, stock
from tests.support.models import mark_of, marked_graph
from tests.support.onnx_texts import parsed
from tests.support.open_inference import ask
from tests.support.processes import started
from tests.support.watching import fetch, metric, probe, wait_until

STATUS = health_pb2.HealthCheckResponse


@pytest.fixture
def held_warm_up(monkeypatch):
    """Holds up the warm-up of the graph named `late`, until the second event is set."""
    reached, resume, warm_up = threading.Event(), threading.Event(), loading.warm_up

    def held(executor, options, *rest):
        if options.name == "late":
            reached.set()
            resume.wait(60)
        return warm_up(executor, options, *rest)

    monkeypatch.setattr(loading, "warm_up", held)
    yield reached, resume
    resume.set()


def test_it_is_alive_at_once_and_ready_when_every_graph_is_warm(tmp_path, held_warm_up):
    (tmp_path / "model").write_bytes(marked_graph(4))
    files = dict.fromkeys(("early", "late"), tmp_path / "model")
    server, (reached, resume) = Server("127.0.0.1", 0, 0, sources=Sources(files)), held_warm_up
    with ThreadPoolExecutor(1) as pool:
        starting = pool.submit(server.__enter__)
        assert reached.wait(60)
        with flatserve.Client(server.address, retries=0) as client:
            watch = health_pb2_grpc.HealthStub(client._channel).Watch(
                health_pb2.HealthCheckRequest()
            )
            assert next(watch).status == STATUS.NOT_SERVING
            assert (probe(server, "/healthz"), probe(server, "/readyz")) == (200, 503)
            assert mark_of(client, "early") == 4
            for call in (lambda: client.infer("late"), lambda: client.forget("early")):
                with pytest.raises(flatserve.UnavailableError):
                    call()
            resume.set()
            starting.result()
            assert (next(watch).status, probe(server, "/readyz")) == (STATUS.SERVING, 200)
            assert mark_of(client, "late") == 4
            assert metric(server, "plan_cache_misses_total", graph="late") == 0
            server.__exit__()
            assert next(watch).status == STATUS.NOT_SERVING


def test_a_load_holds_up_no_request_and_no_other_load(client, held_warm_up):
    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(client.register, marked_graph(1), "late")
        assert held_warm_up[0].wait(60)
        client.register(marked_graph(2), "early")
        assert (mark_of(client, "early"), len(client.list())) == (2, 1)
        held_warm_up[1].set()
        assert late.result().warm


def test_a_graph_with_an_id_is_warm_for_stock_clients_too(server, channel):
    stock.call(channel, "RegisterGraph", models.trained(id=7))
    stock.call(channel, "InferenceRequest", stock.request(7, {"in": models.X}))
    assert metric(server, "plan_cache_misses_total", graph="7") == 0


@pytest.mark.parametrize(
    ("shape", "warm"), [((-1, -1), True), ((-1, 64), True), ((1, 5), False), (None, False)]
)
def test_a_signature_that_is_loose_or_wrong_never_keeps_a_graph_out(client, shape, warm):
    x = stock.variable(1, "x", kind=stock.PLACEHOLDER, shape=shape)
    variables = [x, stock.variable(2, "w", np.ones((64, 1), np.float32))]
    graph = stock.graph(variables, [stock.node(3, "y", "matmul", [1, 2], outputs=["y"])])
    assert client.register(stock.encode(graph), "model").warm == warm
    assert client.infer("model", {"x": np.ones((1, 64))})["y"] == 64


def test_a_replacement_that_cannot_run_is_refused(client):
    client.register(models.trained(), "model")
    with pytest.raises(flatgraph.InvalidArgumentError, match=r"previous version.*inner sizes"):
        client.replace(models.trained(np.ones((5, 2), np.float32)), "model")
    assert client.describe("model").version == "1"


def test_a_replaced_graph_is_freed_without_the_garbage_collector(server, client):
    gc.disable()
    try:
        client.register(models.trained(), "model", id=7)
        client.infer("model", {"in": models.X})
        with pytest.raises(flatgraph.InvalidArgumentError):
            client.infer("model", {"in": models.B})
        weights = weakref.ref(server.registry.find(7).graph.variable("w")._symbol.default)
        client.replace(models.trained(), "model")
        wait_until(lambda: weights() is None, 10)
    finally:
        gc.enable()


def test_an_http_call_is_freed_without_the_garbage_collector(server):
    def calls():
        return {id(each) for each in gc.get_objects() if type(each) is HttpCall}

    gc.disable()
    try:
        earlier = calls()
        assert ask(server, "/v2").status == 200
        wait_until(lambda: calls() <= earlier, 10)
    finally:
        gc.enable()


def counting_graph():
    builder = flatgraph.GraphBuilder()
    limit = builder.placeholder("limit", "float64", ())
    return builder.to_bytes(
        builder.while_loop(lambda i: i < limit, lambda i: i + 1, [np.float64(0)], ["out"])
    )


def test_sigterm_drains_and_exits_0_and_the_log_is_json(tmp_path):
    options = "--drain-delay", 0.5, "--drain-seconds", 1000, "--admin-token", "s3cret"
    with (
        (tmp_path / "log").open("w") as log,
        started(*options, "--log-level", "debug", stderr=log) as running,
        flatserve.Client(running.address, token="s3cret", retries=0) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        client.register(counting_graph(), 'a "graph"', id=7)
        with pytest.raises(flatgraph.InvalidArgumentError):
            client.register(b"junk", "bad")
        feed = queue.SimpleQueue()
        feed.put(stock.request(7, {"limit": np.float64(1)}))
        stream = client._channel.stream_stream("/graph.GraphInferenceServer/StreamInference")
        idle = stream(iter(feed.get, None))
        next(idle)
        slow = pool.submit(client.infer, 7, {"limit": 987654321.0})
        wait_until(lambda: "in_flight 1" in fetch(running.metrics_url)[1] or slow.done())
        running.process.terminate()
        wait_until(lambda: probe(running, "/readyz") == 503)
        assert probe(running, "/healthz") == 200
        assert slow.result()["out"] == 987654321
        assert running.process.wait(60) == 0
        assert idle.code() == grpc.StatusCode.UNAVAILABLE
        feed.put(None)
    text = (tmp_path / "log").read_text()
    assert not [secret for secret in ("s3cret", "987654321") if secret in text]
    lines = [json.loads(line) for line in text.splitlines()]
    assert [line["event"] for line in lines if line["logger"] == "flatserve"] == [
        "there is no store: uploaded graphs live in memory only",
        "listening",
        "ready",
        "serving a graph",
        "refused a graph",
        "a request failed",
        "stopping",
        "stopped",
    ]


def test_a_run_that_outlasts_the_drain_is_stopped():
    with (
        Server("127.0.0.1", 0, 0, drain_seconds=0.1) as server,
        flatserve.Client(server.address, retries=0) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        client.register(models.endless_graph(), "slow")
        call = pool.submit(client.infer, "slow", {"in": 1})
        wait_until(lambda: metric(server, "requests_in_flight") == 1)
        server.__exit__()
        assert isinstance(call.exception(), flatserve.UnavailableError)
        wait_until(lambda: metric(server, "requests_in_flight") == 0)


def test_an_event_is_one_line_without_the_exceptions_text(capsys):
    with logs.sent_to_stderr("info"):
        try:
            raise ValueError(np.arange(4242, 4245))
        except ValueError:
            logs.bug("a bug", graph='x\n{"event": "forged"}\u2028')
    (line,) = capsys.readouterr().err.splitlines()
    assert json.loads(line)["exception"] == "ValueError"
    assert "4242" not in line


def test_a_decoder_is_warm_for_its_prompt_and_for_every_step(start):
    server, client = start()
    text = """g (float[B, S, 4] x, float[B, P, 4] past, float[B, "P + S", 1] mask) => (y)
        { all = Concat<axis = 1>(past, x) kept = Mul(all, mask) y = Softmax(kept) }"""
    assert client.register(parsed(text), "decoder").warm
    executor = server.registry.find("decoder").executor
    for batch, length, past in [(1, 9, 0), (1, 1, 9), (1, 1, 1), (3, 1, 40), (5, 7, 0), (2, 4, 4)]:
        shapes = {"x": (length, 4), "past": (past, 4), "mask": (past + length, 1)}
        inputs = {name: np.ones((batch, *shape), "f4") for name, shape in shapes.items()}
        assert executor.run(inputs, ["y"]).planning_seconds == 0
