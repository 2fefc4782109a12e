"""Our work around a request: all that happens between grpcio and `Executor.run`.

The server's own routes are called with a stand-in for gRPC's call. A clock around the engine's run
gives the time to take away.

`python -m benchmarks.serving_overhead` measures a new shape instead, through a client and a socket.
"""

import math
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import flatgraph
from benchmarks.measuring import describe_machine
from flatgraph.formats.samediff.messages import read_reply, write_request
from flatserve import Client
from flatserve.endpoints import FLAT_SERVICES
from flatserve.graphs.sources import Sources
from flatserve.server import Server
from flatserve.serving.short_runs import ShortRuns
from flatserve.transport.call import Call
from tests.support.real_models import minilm, tokens

REQUESTS = 20_000
FEATURES = 784
LENGTHS = range(3, 201)


class LocalCall(Call):
    """Stands in for a gRPC call whose message has come."""

    path = f"/{FLAT_SERVICES[0]}/InferenceRequest".encode()

    def __init__(self, message: bytes) -> None:
        super().__init__(time.perf_counter())
        self.message = message

    def receive(self, callback) -> None:
        callback(self.message)

    def finish(self, reply: bytes, *status: object) -> None:
        self.reply = reply
        self._closed()

    def headers(self) -> dict:
        return {}

    def expiry(self) -> float:
        return math.inf

    def cancel(self, overload: str = "") -> None:
        raise RuntimeError("a call that is answered at once has no time to stall")

    def _listen_for_cancellation(self) -> None:
        raise RuntimeError("the request left the loop")


def chain(nodes: int) -> bytes:
    builder = flatgraph.GraphBuilder()
    value = builder.placeholder("in", "float32", (-1, FEATURES)) @ np.eye(FEATURES, 10, dtype="f4")
    for _ in range(nodes - 2):
        value = builder.op("tanh", value)
    builder.op("tanh", value, name="out")
    return builder.to_bytes()


def overhead_seconds(server: Server, graph: str, nodes: int) -> float:
    executor, routes = server.registry.find(graph).executor, server._grpc
    routes.run_on_loop = ShortRuns(server.runner, lambda run: run()).add
    function = executor.function(["in"])
    run, runs, totals = function.run, [], []

    def timed_run(*arguments):
        start = time.perf_counter()
        result = run(*arguments)
        runs.append(time.perf_counter() - start)
        return result

    function.run = timed_run
    for x in np.random.default_rng(0).standard_normal((REQUESTS, 1, FEATURES), np.float32):
        call = LocalCall(write_request(graph, {"in": x}, (), False))
        routes._accept(call)
        totals.append(time.perf_counter() - call.arrival)
    del function.run
    result = read_reply(call.reply).result
    np.testing.assert_array_equal(result["out"], executor.run({"in": x})["out"])
    assert len(result.timings) == nodes
    return statistics.median(total - ran for total, ran in zip(totals, runs, strict=True))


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
