"""Callers that connect and do little: idle ones by the hundred, and those that ping."""

import socket
import sys
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import grpc
import psutil
import pytest

import flatserve
from tests.support.models import mark_of, marked_graph
from tests.support.processes import FLATSERVE, started
from tests.support.watching import fetch, probe


@pytest.mark.skipif(sys.platform != "linux", reason="it reads another process's limit")
def test_idle_connections_do_not_use_up_the_open_files(tmp_path):
    limited = "sh", "-c", 'ulimit -Sn 100 && ulimit -Hn 200 && exec "$@"', "sh", *FLATSERVE
    with (
        started("--store", tmp_path, command=limited) as running,
        flatserve.Client(running.address, retries=0) as client,
        ExitStack() as stack,
    ):
        assert psutil.Process(running.process.pid).rlimit(psutil.RLIMIT_NOFILE) == (200, 200)
        client.list()
        for address in (running.address, urlsplit(running.metrics_url).netloc):
            host, port = address.split(":")
            for n in range(220):
                connection = stack.enter_context(socket.create_connection((host, int(port)), 60))
                if n % 2 and address != running.address:
                    connection.sendall(b"GET /healthz HTTP/1.1\r\n")  # and never the rest
        assert probe(running, "/readyz") == 200
        assert "process_resident_memory_bytes" in fetch(running.metrics_url)[1]
        client.register(marked_graph(3), "g")
        assert mark_of(client, "g") == 3


def test_a_client_that_pings_often_is_not_cut_off(server):
    options = [
        ("grpc.keepalive_time_ms", 600),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
    ]
    with grpc.insecure_channel(server.address, options) as channel:
        idle = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        next(idle)
        time.sleep(3.2)  # gRPC's default hangs up at the fourth
        assert not idle.done()
        idle.cancel()
