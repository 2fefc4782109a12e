"""Rights, seals, limits, cancelling and draining, by the Open Inference Protocol."""

import gzip
import json
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import IncompleteRead

import grpc
import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

import flatgraph
from flatserve import Client
from flatserve.graphs.sources import Sources
from flatserve.limits import Limits
from flatserve.server import Server
from flatserve.serving.access import Right, Security
from tests.support import models
from tests.support.open_inference import (
    SERVICE,
    TRANSPORTS,
    answer_on,
    arrays_in,
    ask,
    body_of,
    connect,
    mutual_tls,
    send,
    triton,
)
from tests.support.queueing import Rig
from tests.support.watching import metric, wait_until

INFER = "/v2/models/g/infer"
GOOD = body_of({"in": models.X})
ENDLESS = body_of({"in": np.array(1, np.float32)})
READS = {
    "ServerMetadata": ("/v2", None),
    "ModelReady": ("/v2/models/g/ready", None),
    "ModelMetadata": ("/v2/models/g", None),
    "ModelConfig": ("/v2/models/g/config", None),
    "ModelInfer": (INFER, GOOD),
    "RepositoryIndex": ("/v2/repository/index", b""),
}
CHANGES = {
    "RepositoryModelUnload": ("/v2/repository/models/g/unload", b""),
    "RepositoryModelLoad": ("/v2/repository/models/g/load", b""),
}


@pytest.fixture
def files(tmp_path):
    (tmp_path / "g.fb").write_bytes(models.trained())
    return Sources(files={"g": tmp_path / "g.fb"})


def statuses(server, calls, headers=None, tls=None):
    return {ask(server, *call, headers, tls).status for call in calls.values()}


def begin(connection, length, **headers):
    """Sends the headers alone."""
    connection.putrequest("POST", INFER)
    for name, value in {"Content-Length": length, **headers}.items():
        connection.putheader(name, value)
    connection.endheaders()


def count(server, status, graph="g"):
    return metric(server, "requests_total", graph=graph, method="ModelInfer", status=status)


def wait_for_a_run(server):
    wait_until(lambda: server.scheduler.running)


def test_a_connection_that_never_sends_is_closed_as_an_idle_one_is(start, monkeypatch):
    monkeypatch.setattr("flatserve.transport.http_port._KEEP_ALIVE_SECONDS", 0.1)
    server, _ = start()
    with socket.create_connection((server.host, server.http_port), 60) as silent:
        assert silent.recv(1) == b""


def test_each_token_has_its_rights(start, files):
    tokens = {Right.INFER: ["user"], Right.ADMIN: ["admin"], Right.METRICS: ["scraper"]}
    server, _ = start(sources=files, security=Security(tokens))
    refusals = {grpc.StatusCode.UNAUTHENTICATED: 401, grpc.StatusCode.PERMISSION_DENIED: 403}
    paths = {method: f"/{SERVICE}/{method}" for method in (*READS, *CHANGES, "ModelStreamInfer")}
    paths["reflection"] = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"

    def by_grpc(methods, headers):
        for method in methods:
            try:
                list(channel.stream_stream(paths[method])(iter([b""]), metadata=[*headers.items()]))
                yield 200
            except grpc.RpcError as error:
                yield refusals.get(error.code(), 200)

    with grpc.insecure_channel(server.address) as channel:
        for token, reading, changing in [
            (None, 401, 401),
            ("guess", 401, 401),
            ("scraper", 403, 403),
            ("user", 200, 403),
            ("admin", 200, 200),
        ]:
            headers = {"authorization": f"Bearer {token}"} if token else {}
            assert statuses(server, READS, headers) == {reading}
            assert statuses(server, CHANGES, headers) == {changing}
            assert set(by_grpc(paths.keys() - CHANGES, headers)) == {reading}
            assert set(by_grpc(CHANGES, headers)) == {changing}
    for transport in ("grpc", "json"):
        with triton(server, transport) as peer:
            assert peer.client.is_server_live()
            assert peer.client.is_server_ready()


def test_a_web_page_cannot_use_a_right_that_needs_no_token(start, files):
    page = {"Origin": "https://example.org", "Content-Type": "text/plain"}
    server, _ = start(sources=files)
    assert statuses(server, {**CHANGES, "infer": (INFER, GOOD)}, page) == {403}
    assert ask(server, INFER, GOOD).status == 200
    assert ask(server, "/v2/repository/models/g/unload").status == 405
    server, _ = start(sources=files, security=Security({Right.INFER: ["user"]}))
    assert ask(server, INFER, GOOD, {**page, "Authorization": "Bearer user"}).status == 200


def test_http_is_no_way_round_mutual_tls(start, files, tmp_path):
    tls, context = mutual_tls(tmp_path)
    server, _ = start(sources=files, security=Security(tls=tls))
    probes = {
        path: (path, None) for path in ("/healthz", "/readyz", "/metrics", "/v2/health/ready")
    }
    assert statuses(server, probes, tls=context()) == {200}
    assert statuses(server, READS | CHANGES, tls=context()) == {401}
    assert statuses(server, READS | CHANGES, tls=context("client")) == {200}
    with pytest.raises((ssl.SSLError, ConnectionError)):
        ask(server, INFER, GOOD, tls=context("stranger"))


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_seal_holds(server, client, transport):
    client.register(models.trained(), "g", seal=True)
    with triton(server, transport) as peer:
        np.testing.assert_array_equal(
            peer.infer("g", {"in": models.X}).as_numpy("out"), models.predicted()
        )
        for inputs, outputs in (({"in": models.X}, ["w"]), ({"in": models.X, "w": models.W}, [])):
            with pytest.raises(InferenceServerException, match="it is sealed"):
                peer.infer("g", inputs, outputs)
        peer.client.load_model("g", config="{}", files={"file:1/model.fb": models.trained()})
        with pytest.raises(InferenceServerException, match="it is sealed"):
            peer.infer("g", {"in": models.X}, ["w"])


def test_errors_have_their_http_statuses(start, files):
    server, _ = start(sources=files)
    assert ask(server, INFER, b"{").status == 400
    assert ask(server, INFER, GOOD, {"Inference-Header-Content-Length": "x"}).status == 400
    assert ask(server, INFER, GOOD, {"Inference-Header-Content-Length": "9999"}).status == 400
    assert ask(server, "/v2/models/h/infer", GOOD).status == 404
    assert ask(server, "/v2/nothing").status == 404
    assert ask(server, INFER).headers["allow"] == "POST"
    assert ask(server, INFER, GOOD, {"Content-Encoding": "br"}).status == 415
    packed = gzip.compress(json.dumps(GOOD).encode())
    for body in (packed[:-1], packed + b"x", b"{}"):
        assert (
            "not one whole gzip" in ask(server, INFER, body, {"Content-Encoding": "gzip"}).error[1]
        )
    load = {"parameters": {"file:1/model.fb": "not base64"}}
    assert "not base64" in ask(server, "/v2/repository/models/h/load", load).error[1]


def test_a_body_is_bounded_however_it_is_sent(start, files):
    server, _ = start(sources=files, limits=Limits(max_message=10_000))
    large = json.dumps(GOOD).encode() + b" " * 10_000
    for body, headers in [
        (large, None),
        (iter([large[:6000], large[6000:]]), None),
        (gzip.compress(large), {"Content-Encoding": "gzip"}),
    ]:
        status, message = ask(server, INFER, body, headers).error
        assert (status, "--max-message" in message) == (413, True)
    assert ask(server, INFER, iter([large[:50], large[50:10_000]])).status == 200


def test_a_refusal_names_the_option_when_it_equals_the_limit_of_queries(start, files):
    server, _ = start(sources=files, limits=Limits(max_message=2**16))
    assert "--max-message" in ask(server, INFER, b" " * (2**16 + 1)).error[1]


def test_a_refusal_comes_before_the_body(start, files):
    server, _ = start(sources=files, security=Security({Right.INFER: ["user"]}))

    def status(length, **headers):
        with connect(server) as connection:
            begin(connection, length, **headers)
            return answer_on(connection).status

    assert status(100) == 401
    assert status(2**40, Authorization="Bearer user") == 413
    server.memory.limit = 1
    wait_until(lambda: server.memory.short_since)
    assert status(100, Authorization="Bearer user") == 429
    assert count(server, "RESOURCE_EXHAUSTED", graph="") == 2


def test_a_caller_that_stalls_is_cut_off(start):
    server, client = start(limits=Limits(max_receive_seconds=0.2))
    with connect(server) as connection:
        begin(connection, 100)
        assert answer_on(connection).status == 408
    outer = {"x": np.ones((4096, 1), "f4"), "y": np.ones((1, 4096), "f4")}
    builder = flatgraph.GraphBuilder()
    client.register(builder.to_bytes([builder.placeholder("x") * builder.placeholder("y")]), "g")
    with connect(server) as connection:  # it reads none of a reply of 64 MiB
        send(connection, INFER, body_of(outer, parameters={"binary_data_output": True}))
        wait_until(lambda: count(server, "OK") and not server.admission.is_busy)
        with pytest.raises((IncompleteRead, ConnectionError)):
            answer_on(connection)


def test_runs_hold_up_no_probe_and_stop_when_their_callers_go(start):
    server, client = start(limits=Limits(max_running=1, max_queue=1))
    client.register(models.endless_graph(), "g")
    with connect(server) as running, connect(server) as waiting:
        send(running, INFER, ENDLESS)
        wait_for_a_run(server)
        send(waiting, INFER, ENDLESS)
        wait_until(lambda: metric(server, "requests_waiting"))
        status, message = ask(server, INFER, ENDLESS).error
        assert (status, "--max-queue" in message) == (429, True)
        assert ask(server, "/readyz").status == ask(server, "/v2/health/live").status == 200
    wait_until(lambda: count(server, "CANCELLED") == 2)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_the_timeout_parameter_stops_a_run(server, client, transport):
    client.register(models.endless_graph(), "g")
    late = pytest.raises(InferenceServerException, match=r"DEADLINE_EXCEEDED|504")
    with triton(server, transport) as peer, late:
        peer.infer("g", {"in": np.array(1, np.float32)}, timeout=50_000)


def test_requests_of_every_transport_share_a_batch(start):
    rig = Rig(start, max_running=1)

    def look_up(transport, index):
        with triton(rig.server, transport) as peer:
            return peer.infer("g", {"i": np.array([index])}, ["y"]).as_numpy("y")

    with ThreadPoolExecutor(4) as pool, rig.held():
        calls = [pool.submit(look_up, name, n % 3) for n, name in enumerate(TRANSPORTS)]
        wait_until(lambda: rig.scheduler.waiting == 4)
    assert rig.batches() == (1, 4)
    for n, call in enumerate(calls):
        np.testing.assert_array_equal(call.result(), rig.client.infer("g", {"i": [n % 3]})["y"])


def test_a_stopping_server_finishes_what_it_has_and_takes_no_more(files):
    body = json.dumps(GOOD).encode()
    with ExitStack() as stack:
        server = Server("127.0.0.1", 0, 0, sources=files).__enter__()
        stopping = threading.Thread(target=server.__exit__)
        stack.callback(stopping.join)
        connection = stack.enter_context(connect(server))
        begin(connection, len(body))
        wait_until(lambda: server.admission.is_busy)
        stopping.start()
        wait_until(lambda: server.admission.is_draining)
        assert statuses(server, READS | CHANGES) == {503}
        assert ask(server, "/v2/health/ready").json == {"ready": False}
        connection.send(body)
        reply = answer_on(connection).json
    np.testing.assert_array_equal(arrays_in(reply)["out"], models.predicted())


def test_a_run_that_outlasts_the_drain_is_cancelled():
    with ExitStack() as outer:
        with (
            Server("127.0.0.1", 0, 0, drain_seconds=0.05) as server,
            Client(server.address) as client,
        ):
            client.register(models.endless_graph(), "g")
            connection = outer.enter_context(connect(server))
            send(connection, INFER, ENDLESS)
            wait_for_a_run(server)
        assert answer_on(connection).status == 503


def test_a_starting_server_answers_503(files):
    class Watched(Server):
        def _load_graphs(self):
            super()._load_graphs()
            with triton(self, "grpc") as peer:
                self.seen = statuses(self, READS | CHANGES), peer.client.is_server_ready()

    with Watched("127.0.0.1", 0, 0, sources=files) as server:
        assert server.seen == ({503}, False)
