"""A server is ready only when each graph that its repositories held at start serves."""

import shutil
import sys

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import flatserve
from flatserve.endpoints import INFERENCE_SERVICE
from flatserve.graphs.sources import Sources
from flatserve.protos import inference_pb2
from tests.support.models import mark_of, marked_graph
from tests.support.open_inference import ask
from tests.support.processes import started
from tests.support.watching import fetch, poll_repositories, probe, wait_until

CORRUPT = marked_graph(1)[:100]


@pytest.fixture
def put(tmp_path):
    def put(folder, content):
        (tmp_path / "models" / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / "models" / folder / "model.fb").write_bytes(content)

    return put


@pytest.fixture
def watch(start, tmp_path):
    sources = Sources(repositories=[tmp_path / "models"], poll_seconds=1e6)
    return lambda **options: start(sources=sources, **options)


def poll(server):
    poll_repositories(server)
    poll_repositories(server)


def verdicts(server):
    """Of every probe, so a set of one if they agree."""
    with grpc.insecure_channel(server.address) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        reply = channel.unary_unary(f"/{INFERENCE_SERVICE}/ServerReady")(b"")
    return {
        health.status == health_pb2.HealthCheckResponse.SERVING,
        inference_pb2.ServerReadyResponse.FromString(reply).ready,
        probe(server, "/readyz") == 200,
        probe(server, "/v2/health/ready") == 200,
        "flatserve_ready 1.0" in fetch(server.metrics_url)[1],
    }


@pytest.mark.parametrize("remedy", ["mend", "add a version", "remove", "unload"])
def test_a_broken_graph_holds_up_readiness_but_not_the_others(put, watch, tmp_path, remedy):
    put("good/1", marked_graph(1)), put("bad/1", CORRUPT)
    server, client = watch()
    poll(server)
    assert (verdicts(server), probe(server, "/healthz")) == ({False}, 200)
    assert mark_of(client, "good") == 1
    assert ask(server, "/v2/models/good/ready").status == 200
    assert ask(server, "/v2/models/bad").status == 404
    with pytest.raises(flatserve.NotFoundError, match="could not be loaded"):
        mark_of(client, "bad")
    client.register(marked_graph(3), "upload")
    assert verdicts(server) == {False}

    if remedy == "remove":
        shutil.rmtree(tmp_path / "models/bad")
    elif remedy == "unload":
        assert ask(server, "/v2/repository/models/bad/unload", b"").status == 200
    else:
        put("bad/1" if remedy == "mend" else "bad/2", marked_graph(2))
    poll(server)
    assert verdicts(server) == {True}


def test_every_graph_is_awaited_even_one_with_no_version(put, watch, tmp_path):
    put("bad/1", CORRUPT)
    (tmp_path / "models/empty").mkdir()
    server, _ = watch()
    for name in ("bad", "empty"):
        assert verdicts(server) == {False}
        put(f"{name}/1", marked_graph(1))
        poll(server)
    assert verdicts(server) == {True}


def test_an_older_version_will_do_and_later_damage_does_not_count(put, watch):
    put("m/1", marked_graph(1)), put("m/2", CORRUPT)
    server, client = watch()
    put("late/1", CORRUPT)
    poll(server)
    assert [bool(info.error) for info in client.list()] == [True, True]
    assert verdicts(server) == {True}


def test_lenient_readiness(put, watch):
    put("bad/1", CORRUPT)
    assert verdicts(watch(lenient_readiness=True)[0]) == {True}


@pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")
def test_a_replacement_worker_awaits_only_the_graphs_of_the_start(put, tmp_path):
    put("good/1", marked_graph(1)), put("bad/1", CORRUPT)
    with started(tmp_path / "models", "--workers", 2, "--poll-seconds", 0.05) as running:
        assert verdicts(running) == {False}
        put("late/1", CORRUPT)
        psutil.Process(running.process.pid).children()[0].kill()
        for series in ("worker_deaths_total 1.0", "workers_ready 2.0"):
            wait_until(lambda series=series: series in fetch(running.metrics_url)[1])
        assert verdicts(running) == {False}
        with flatserve.Client(running.address, retries=0) as client:
            assert mark_of(client, "good") == 1
        put("bad/1", marked_graph(2))
        wait_until(lambda: probe(running, "/readyz") == 200)
        assert verdicts(running) == {True}
