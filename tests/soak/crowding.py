"""Scenarios in which some callers, or some graphs, could take everything from the others."""

import queue
import resource
import socket
import statistics
import time
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from urllib.parse import urlsplit

import numpy as np

import flatgraph
import flatserve
from flatgraph.formats.samediff.messages import write_request
from flatserve import Client
from flatserve.client.calls import STREAM
from tests.soak.subjects import MB, repeating, subject
from tests.support.models import mark_of, marked_graph, outer_product
from tests.support.open_inference import ask, body_of
from tests.support.processes import FLATSERVE
from tests.support.watching import fetch, probe, wait_until

LIMIT = 512 * 2**20
# A container of this size gets that limit by default, and is killed above its own.
CONTAINER_MB = LIMIT / 0.9 / MB


def powers(count):
    builder = flatgraph.GraphBuilder()
    y = x = builder.placeholder("x", "float32", (300, 300))
    for _ in range(count):
        y = y @ x
    return builder.to_bytes([y])


def sides(n):
    return {"x": np.ones((n, 1), np.float32), "y": np.ones((1, n), np.float32)}


def fairness(folder):
    inputs = {"x": np.eye(300, dtype=np.float32)}
    with subject("--threads", 1) as server, ExitStack() as stack:
        client, waits = server.client, []
        for name, count in (("long", 400), ("short", 40), ("third", 10)):
            client.register(powers(count), name)
        for name in ("long", "short"):
            stack.enter_context(repeating(partial(client.infer, name, inputs), threads=20))
        for _ in range(100):
            time.sleep(0.1)
            start = time.perf_counter()
            client.infer("third", inputs)
            waits.append(time.perf_counter() - start)
        used = [server.metric("compute_duration_seconds_sum", graph=g) for g in ("long", "short")]
    shown = f"{statistics.median(waits) * 1e3:.0f} ms (longest {max(waits) * 1e3:.0f} ms)"
    yield "A run of 6 ms beside two graphs with 20 callers each", shown, max(waits) < 0.5
    ratio = used[0] / used[1]
    yield (
        "Their compute times, where one's runs are 10 times as long",
        f"{ratio:.2f} to 1",
        0.75 < ratio < 1.33,
    )


def unread_replies(folder):
    with subject("--max-memory", LIMIT) as server:
        client, feeds = server.client, [queue.SimpleQueue() for _ in range(12)]
        client.register(outer_product(), "outer")
        streams = [client._channel.stream_stream(STREAM)(iter(feed.get, None)) for feed in feeds]
        for feed in feeds:
            feed.put(write_request("outer", sides(2830), (), False))
        wait_until(lambda: server.metric("unsent_bytes") > 60 * MB)
        start = time.perf_counter()
        for _ in range(20):
            with suppress(flatgraph.LimitExceededError):
                client.infer("outer", sides(2830))
                break
            time.sleep(0.5)
        seconds = time.perf_counter() - start
        shown = f"{seconds:.1f} s, and a peak of {server.peak_megabytes():.0f} MB"
        met = seconds < 10 and server.peak_megabytes() < CONTAINER_MB
        for stream, feed in zip(streams, feeds, strict=True):
            stream.cancel()
            feed.put(None)
    yield "A 32 MB reply beside 12 streams that read none of theirs, under 512 MiB", shown, met


def memory_mix(folder):
    """Small requests for huge replies, large requests, and both as JSON."""
    builder, chance = flatgraph.GraphBuilder(), np.random.default_rng(0)
    builder.op("neg", builder.placeholder("x", "float32", (-1,)), name="y")
    with subject("--max-memory", LIMIT) as server:
        server.client.register(outer_product(), "outer")
        server.client.register(builder.to_bytes(), "negate")

        def request():
            kind, size = chance.integers(3), int(2 ** chance.uniform(8, 15))
            if kind == 0:
                reply = ask(server.running, "/v2/models/outer/infer", body_of(sides(size // 4)))
                return {200: "answered", 429: "refused"}[reply.status]
            try:
                with Client(server.running.address, timeout=600, retries=0) as client:
                    if kind == 1:
                        assert (client.infer("outer", sides(size))["out"] == 1).all()
                    else:
                        assert (
                            client.infer("negate", {"x": np.ones(size * 400, "f4")})["y"] == -1
                        ).all()
                return "answered"
            except (flatgraph.LimitExceededError, flatserve.UnavailableError):
                return "refused"

        with repeating(request, threads=16) as outcomes:
            time.sleep(30)
        counts, peak = Counter(outcomes), server.peak_megabytes()
    shown = f"{peak:.0f} MB; {counts['answered']} answered, {counts['refused']} refused"
    met = peak < CONTAINER_MB and counts["answered"] > 50
    yield (
        "The peak under 512 MiB, with 16 callers that send up to 52 MB and ask for up to 4 GB",
        shown,
        met,
    )


def connections(folder):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 2**16), hard))
    for kind, flag in (("soft", "-Sn"), ("hard", "-n")):
        command = "sh", "-c", f'ulimit {flag} 1024 && exec "$@"', "sh", *FLATSERVE
        with subject("--store", folder / kind, command=command) as server, ExitStack() as stack:
            server.client.list()
            for address in (server.running.address, urlsplit(server.running.metrics_url).netloc):
                host, port = address.split(":")
                for _ in range(1100):
                    stack.enter_context(socket.create_connection((host, int(port)), 60))
            server.client.register(marked_graph(3), "g")
            met = probe(server.running, "/readyz") == 200 and mark_of(server.client, "g") == 3
        check = f"1,100 idle connections to each port, with a {kind} limit of 1,024 files"
        yield check, "the probes, the store and inference answer", met


def many_graphs(folder):
    for number in range(500):
        (folder / f"models/r{number}/1").mkdir(parents=True)
        (folder / f"models/r{number}/1/model.fb").write_bytes(marked_graph(number))
    with subject(folder / "models", "--store", folder / "store") as server:
        for number in range(500):
            server.client.register(marked_graph(number), f"s{number}")
        assert all(mark_of(server.client, f"{kind}{n}") == n for kind in "rs" for n in range(500))
        start = time.perf_counter()
        size = len(fetch(server.running.metrics_url)[1]) / MB
        seconds, cores = time.perf_counter() - start, server.cores_used(20)
    shown = f"{size:.1f} MB in {seconds * 1e3:.0f} ms"
    yield (
        "`/metrics` with 1,000 graphs that have all been called",
        shown,
        size < 2 and seconds < 0.3,
    )
    yield (
        "Idling with those, half in a repository and half in a store",
        f"{cores:.1%} of a core",
        cores < 0.02,
    )


SCENARIOS = fairness, unread_replies, memory_mix, connections, many_graphs
