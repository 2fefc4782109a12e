"""Our work around a request: all that happens between grpcio and `Executor.run`.

The server's own door and handler are called with a stand-in for grpcio's context. A clock around
`Executor.run` gives the time to take away. The hand-off to the call's thread is left out.

`python -m benchmarks.serving_overhead` measures a new shape instead, through a client and a socket.
"""

import statistics
import tempfile
import time
from pathlib import Path
from queue import SimpleQueue
from types import SimpleNamespace

import numpy as np

import flatgraph
from benchmarks.measuring import describe_machine
from flatgraph.formats.samediff.messages import read_reply, write_request
from flatserve import Client
from flatserve.endpoints import FLAT_SERVICES
from flatserve.graphs.sources import Sources
from flatserve.server import Server
from tests.support.real_models import minilm, tokens

REQUESTS = 20_000
FEATURES = 784
LENGTHS = range(3, 201)


class Context:
    def add_callback(self, callback) -> bool:
        self.end = callback
        return True

    def time_remaining(self) -> float:
        return 60.0


def chain(nodes: int) -> bytes:
    builder = flatgraph.GraphBuilder()
    value = builder.placeholder("in", "float32", (-1, FEATURES)) @ np.eye(FEATURES, 10, dtype="f4")
    for _ in range(nodes - 2):
        value = builder.op("tanh", value)
    builder.op("tanh", value, name="out")
    return builder.to_bytes()


def overhead_seconds(server: Server, graph: str, nodes: int) -> float:
    executor = server.registry.find(graph).responder.executor
    run, runs, totals = executor.run, [], []

    def timed_run(*arguments, **options):
        start = time.perf_counter()
        result = run(*arguments, **options)
        runs.append(time.perf_counter() - start)
        return result

    executor.run = timed_run
    method = f"/{FLAT_SERVICES[0]}/InferenceRequest"
    details = SimpleNamespace(method=method, invocation_metadata=())
    inputs = np.random.default_rng(0).standard_normal((REQUESTS, 1, FEATURES), np.float32)

    def make_calls() -> bytes:
        for x in inputs:
            messages, context = iter([write_request(graph, {"in": x}, (), False)]), Context()
            start = time.perf_counter()
            reply = server.door.service(details).stream_unary(messages, context)
            context.end()
            totals.append(time.perf_counter() - start)
        return reply

    result = read_reply(on_lane(server, make_calls)).result
    np.testing.assert_array_equal(result["out"], run({"in": inputs[-1]})["out"])
    assert len(result.timings) == nodes
    return statistics.median(total - ran for total, ran in zip(totals, runs, strict=True))


def on_lane(server: Server, work):
    outcome = SimpleQueue()

    def job() -> None:
        try:
            outcome.put(work())
        finally:
            outcome.put(None)

    server.door.inference.submit(job)
    return outcome.get()


def print_overhead(folder: Path) -> None:
    sizes = {"small": 6, "large": 300}
    files = {name: folder / f"{name}.fb" for name in sizes}
    for name, path in files.items():
        path.write_bytes(chain(sizes[name]))
    print("\nOur work around a unary request of 3 KB: parse, look up, reply with timings, metrics.")
    print("\n| Nodes | Median µs |\n|--:|--:|")
    with Server(
        "127.0.0.1", 0, 0, threads=1, sources=Sources(files=files, store=folder / "store")
    ) as server:
        for name, nodes in sizes.items():
            print(f"| {nodes} | {overhead_seconds(server, name, nodes) * 1e6:.1f} |", flush=True)


def seconds_outside_nodes(client: Client, inputs: dict) -> float:
    """The nodes take milliseconds, and vary by more than all the rest."""
    start = time.perf_counter()
    result = client.infer("minilm", inputs)
    seconds = time.perf_counter() - start
    return seconds - int(result.timings.nanoseconds.sum()) / 1e9


def print_new_shapes(folder: Path) -> None:
    random = np.random.default_rng(0)
    requests = [tokens(random, 1, int(length)) for length in random.permutation(LENGTHS)]
    sources = Sources(files={"minilm": Path(minilm())}, store=folder / "store")
    with (
        Server("127.0.0.1", 0, 0, threads=1, sources=sources) as server,
        Client(server.address) as client,
    ):
        pairs = [[seconds_outside_nodes(client, x) for _ in range(2)] for x in requests]
    new, repeated = np.array(pairs).T * 1e6
    print(f"\nMiniLM through the server, at {len(requests)} lengths that are each sent twice.")
    print("Median µs of a call outside the graph's nodes, with the client's work and timings on.")
    print("\n| New shape | The same again | Extra |\n|--:|--:|--:|")
    print(f"| {np.median(new):.0f} | {np.median(repeated):.0f} | {np.median(new - repeated):.0f} |")


if __name__ == "__main__":
    print(describe_machine())
    with tempfile.TemporaryDirectory() as temporary:
        print_new_shapes(Path(temporary))
