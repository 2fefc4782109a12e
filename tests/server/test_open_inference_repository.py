"""Triton's index, load and unload: in one process, with workers, and across replicas."""

import sys
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
from tritonclient.utils import InferenceServerException

import flatserve
from flatserve.graphs.sources import Sources
from flatserve.server import Server
from tests.support import models
from tests.support.models import mark_of, marked_graph
from tests.support.open_inference import answer_on, ask, body_of, connect, mutual_tls, send, triton
from tests.support.processes import started
from tests.support.watching import metric, poll_repositories, wait_until

ONES = {"in": np.ones((1, 4), np.float32)}
UNLOADED = ("UNAVAILABLE", "", "unloaded")


def put(root, version, data, name="g"):
    folder = root / name / str(version)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.fb").write_bytes(data)


def mark(peer, name="g"):
    return int(peer.infer(name, ONES).as_numpy("out")[0])


def upload(peer, name, data, config="{}"):
    peer.client.load_model(name, config=config, files={"file:1/model.fb": data})


@pytest.fixture
def root(tmp_path):
    put(tmp_path / "models", 1, marked_graph(1))
    return tmp_path / "models"


@pytest.fixture(params=[("grpc", None), ("binary", "store")], ids=["grpc", "http with a store"])
def rig(request, start, root, tmp_path):
    """Its repository is polled only when the test says."""
    transport, store = request.param
    (tmp_path / "f.fb").write_bytes(marked_graph(8))
    sources = Sources({"f": tmp_path / "f.fb"}, [root], 3600, store and tmp_path / store, {"f": 5})
    server, client = start(sources=sources)
    with triton(server, transport) as peer:
        yield server, client, peer


def test_an_unloaded_graph_of_a_repository_stays_so_until_it_is_loaded(rig, root):
    server, client, peer = rig
    for _ in range(2):
        peer.client.unload_model("g")
    put(root, 2, marked_graph(2))
    for _ in range(2):
        poll_repositories(server)
    assert peer.index()["g"] == UNLOADED
    assert not peer.client.is_model_ready("g")
    assert server.registry.records["g"].served is None  # its memory is free
    assert not metric(server, "graph_load_failing", graph="g")
    assert [m["name"] for m in ask(server, "/v2/repository/index", {"ready": True}).json] == ["f"]
    with pytest.raises(flatserve.NotFoundError, match="is unloaded"):
        mark_of(client, "g")
    with pytest.raises(InferenceServerException, match="comes from a model repository"):
        upload(peer, "g", marked_graph(9))
    peer.client.load_model("g")
    assert (mark(peer), peer.index()["g"]) == (2, ("READY", "2", ""))


def test_load_reads_the_folder_at_once_and_says_why_it_fails(rig, root):
    _, _, peer = rig
    put(root, 1, marked_graph(3), "new")
    peer.client.load_model("new")
    assert mark(peer, "new") == 3
    put(root, 2, b"junk")
    for _ in range(2):
        with pytest.raises(InferenceServerException, match=r"version 2 cannot.*1 is being served"):
            peer.client.load_model("g")
    state, version, reason = peer.index()["g"]
    assert (state, version, reason.startswith("version 2 failed: ")) == ("READY", "1", True)
    put(root, 2, marked_graph(2))
    peer.client.load_model("g")
    assert mark(peer) == 2
    for call in (peer.client.load_model, peer.client.unload_model):
        for name in ("nothing", "../models/g"):
            with pytest.raises(InferenceServerException, match="there is no graph"):
                call(name)


def test_an_unload_loses_no_upload_and_no_path(rig):
    _, client, peer = rig
    upload(peer, "u/1", marked_graph(4))
    for name, key, expected in (("u/1", "u/1", 4), ("f", 5, 8)):
        peer.client.unload_model(name)
        assert peer.index()[name] == UNLOADED
        with pytest.raises(flatserve.NotFoundError, match="is unloaded"):
            mark_of(client, key)
        peer.client.load_model(name)
        assert mark_of(client, key) == expected


def test_a_replacement_or_a_forget_ends_an_unload(rig):
    _, client, peer = rig
    upload(peer, "u", marked_graph(4))
    peer.client.unload_model("u")
    upload(peer, "u", marked_graph(5))
    assert (mark(peer, "u"), peer.index()["u"]) == (5, ("READY", "2", ""))
    peer.client.unload_model("u")
    client.forget("u")
    assert "u" not in peer.index()
    client.register(marked_graph(6), "u")
    assert mark(peer, "u") == 6


def test_a_load_takes_a_saved_models_files_and_the_outputs_of_its_config(rig):
    _, client, peer = rig
    folder = models.ROOT / "tests/tensorflow/saved_models/version_1"
    paths = [path for path in folder.rglob("*") if path.is_file()]
    files = {f"file:2/model.savedmodel/{p.relative_to(folder)}": p.read_bytes() for p in paths}
    peer.client.load_model("tf", config="{}", files={"file:1/model.fb": b"older", **files})
    assert peer.infer("tf", {"x": models.X}).as_numpy("y").shape == (2, 2)
    upload(peer, "u", models.trained(), '{"output": [{"name": "logits"}]}')
    assert list(client.infer("u", {"in": models.X})) == ["logits"]


def test_replicas_follow_and_the_last_to_stop_takes_the_unload_with_it(root, tmp_path):
    sources = Sources(repositories=[root], poll_seconds=0.05, store=tmp_path / "store")

    def replica(stack):
        server = stack.enter_context(Server("127.0.0.1", 0, 0, sources=sources))
        return stack.enter_context(triton(server, "grpc"))

    with ExitStack() as stack:
        one, other = replica(stack), replica(stack)
        upload(one, "u", marked_graph(4))
        for name in "gu":
            other.client.unload_model(name)
        wait_until(lambda: one.index() == {"g": UNLOADED, "u": UNLOADED})
        late = replica(stack)
        assert late.index() == one.index()
        late.client.load_model("g")
        wait_until(lambda: one.client.is_model_ready("g") and other.client.is_model_ready("g"))
    with ExitStack() as stack:
        assert mark(replica(stack), "u") == 4


@pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")
def test_workers_share_the_http_port_and_agree(root, tmp_path):
    files, context = mutual_tls(tmp_path)
    options = "--tls-cert", files.cert, "--tls-key", files.key, "--tls-client-ca", files.client_ca
    options += "--workers", 2, "--poll-seconds", 3600
    anyone, known = context(), context("client")

    def call(connection, path, body=None):
        send(connection, path, body)
        return answer_on(connection)

    def marks():
        answers = [call(c, "/v2/models/g/infer", body_of(ONES)) for c in pair]
        return [a.json["outputs"][0]["data"][0] if a.status == 200 else a.status for a in answers]

    def connection_to(worker):
        """The others are paused, so it is the one to accept."""
        others = [other for other in workers if other != worker]
        for other in others:
            other.suspend()
        wait_until(lambda: all(other.status() == psutil.STATUS_STOPPED for other in others))
        connection = stack.enter_context(connect(running, known))
        assert call(connection, "/healthz").status == 200
        for other in others:
            other.resume()
        port = connection.sock.getsockname()[1]
        assert any(c.raddr and c.raddr.port == port for c in worker.net_connections())
        return connection

    with started(root, *options) as running, ExitStack() as stack:
        workers = psutil.Process(running.process.pid).children()
        pair = [connection_to(worker) for worker in workers]
        assert marks() == [1, 1]
        assert ask(running, "/v2/models/g/infer", body_of(ONES), tls=anyone).status == 401
        page = call(pair[0], "/metrics").body.decode()
        assert (
            'flatserve_requests_total{graph="g",version="1",method="ModelInfer",status="OK"} 2.0'
            in page
        )
        for version, author in enumerate(pair, 2):
            assert call(author, "/v2/repository/models/g/unload", b"").status == 200
            assert marks() == [404, 404]
            put(root, version, marked_graph(version))
            assert call(author, "/v2/repository/models/g/load", b"").status == 200
            assert marks() == [version, version]
        call(pair[0], "/v2/repository/models/g/unload", b"")
        for worker in workers:
            worker.kill()
        wait_until(lambda: not any(worker.is_running() for worker in workers))
        assert ask(running, "/healthz", tls=anyone).status == 200  # the supervisor stands in
        assert ask(running, "/v2/models/g/infer", body_of(ONES), tls=known).status == 503
        wait_until(lambda: ask(running, "/v2/health/ready", tls=anyone).status == 200)
        assert "is unloaded" in ask(running, "/v2/models/g", tls=known).error[1]
