import json
import os
import signal
import subprocess
import sys
import time

import grpc
import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from flatserve.cli import bench_load, main
from flatserve.cli.bench_tally import Histogram
from flatserve.protos import management_pb2 as pb
from tests.support import models
from tests.support.mock_servers import MockServer
from tests.support.processes import FLATSERVE
from tests.support.watching import metric, wait_until

MODES = pytest.mark.parametrize("mode", ["", "--stream"])
SIGNATURE = pb.GraphInfo(
    inputs=[pb.VariableInfo(name="x", dtype="float32", shape_is_known=True)]
).SerializeToString()


def bench(address, options, status=0):
    line = ["bench", "g", "-s", address, "--warm-up", "0", *options.split()]
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in options else result.stdout


def mock(*script):
    """With one connection, the script begins at the first request that is counted."""
    return MockServer(SIGNATURE, None, SIGNATURE, *script)


def answered(server):
    methods = "InferenceRequest", "StreamInference"
    return sum(metric(server, "requests_total", method=method) for method in methods)


@pytest.mark.parametrize("mode", ["", "--stream", "--stream --depth 5"])
def test_it_counts_what_the_server_counts(server, client, mode):
    client.register(models.DIGITS, "g")
    report = bench(server.address, f"-n 101 -c 3 --batch 2 --timings --json {mode}")
    assert (report["answered"], report["failed"], answered(server)) == (101, 0, 102)
    assert report["inputs"] == {"image": [2, 8, 8]}
    assert report["requests_per_second"] == pytest.approx(101 / report["seconds"], 1e-3)
    assert 0 < report["compute_ms"]["mean"] < report["latency_ms"]["mean"]
    _, *ranked = report["latency_ms"].values()
    assert ranked == sorted(ranked)


def test_a_timed_run_after_a_warm_up_over_many_connections(server, client, monkeypatch):
    def counting(histogram, seconds):
        if not peers:
            found = psutil.Process().net_connections()
            peers.update(c.laddr for c in found if c.raddr[1:] == (server.port,))
        add(histogram, seconds)

    peers, add = set(), Histogram.add
    monkeypatch.setattr(Histogram, "add", counting)
    client.register(models.DIGITS, "g")
    report = bench(server.address, "-c 2 -d 0.2 --warm-up 0.1 --json")
    assert 0 < report["answered"] < answered(server) - 1
    assert len(peers) >= 32


@MODES
def test_errors_are_counted_by_kind_and_not_retried(mode):
    gone, full = (grpc.StatusCode.UNAVAILABLE, "gone"), (grpc.StatusCode.RESOURCE_EXHAUSTED, "full")
    with mock(None, gone, full, None, gone) as server:
        report = bench(server.address, f"-n 10 -c 1 --connections 1 --json {mode}", status=9)
    assert (report["answered"], report["failed"], len(server.seen)) == (7, 3, 13)
    assert report["errors"]["limit_exceeded"] == {"count": 1, "first": "full"}
    assert report["errors"]["unavailable"]["count"] == 2


@MODES
def test_a_server_that_hangs_is_a_timeout_and_no_fault_of_the_generator(mode):
    def hang(context):
        wait_until(lambda: not context.is_active())

    with mock(hang) as server:
        shown = bench(server.address, f"-n 2 -c 1 --connections 1 --timeout 1 {mode}", status=9)
    assert "1 answered and 1 failed" in shown
    assert "deadline_exceeded" in shown
    assert "bottleneck" not in shown


def test_it_says_when_it_is_the_bottleneck(monkeypatch):
    def slowly(*arguments):
        time.sleep(0.05)
        record(*arguments)

    record = bench_load._Phase._record
    monkeypatch.setattr(bench_load._Phase, "_record", slowly)
    with mock() as server:
        assert "generator was the bottleneck" in bench(server.address, "-n 16 --connections 1")


def test_percentiles_agree_with_numpy_in_bounded_memory(rng):
    histogram, values = Histogram(), rng.lognormal(-6, 1, 50_001)
    for value in values:
        histogram.add(value)
    for percent in (0, 50, 90, 99, 99.9, 100):
        expected = np.percentile(values, percent, method="inverted_cdf")
        assert histogram.percentile(percent) == pytest.approx(expected, 1e-3)
    assert histogram.in_milliseconds()["mean"] == pytest.approx(values.mean() * 1e3, 1e-6)
    assert len(histogram._buckets) < 5000


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX terminals and signals")
def test_progress_on_a_terminal_and_figures_after_ctrl_c(server, client):
    client.register(models.DIGITS, "g")
    line = [*FLATSERVE, "bench", "g", "-s", server.address, "-d", "60", "--warm-up", "0", "--json"]
    screen, terminal = os.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=terminal, env=environment) as run:
        os.close(terminal)
        shown = b""
        while b"/s, 0 failed" not in shown or answered(server) < 20:
            shown += os.read(screen, 4096)
        run.send_signal(signal.SIGINT)
        report = json.loads(run.stdout.read())
    os.close(screen)
    assert (run.returncode, report["interrupted"], report["failed"]) == (130, True, 0)
    assert 0 < report["answered"] < answered(server)
    wait_until(lambda: metric(server, "requests_in_flight") == 0)
