"""What a request costs: our own work, and throughput and CPU time beside other servers.

The servers share one core, and the load generator has another. Options choose a quicker run:
`python -m benchmarks.serving peers --rows unary bare triton --clients 1 --rounds 3`.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np

import flatgraph
from benchmarks import serving_peers as peers
from benchmarks.measuring import describe_machine
from benchmarks.serving_load import Exchange, JsonExchange, Target, apply_load
from benchmarks.serving_peers import Peer
from flatgraph.formats.samediff.messages import write_request
from flatserve.endpoints import FLAT_SERVICES
from tests.support import real_models
from tests.support.processes import FLATSERVE, started

DISTINCT_REQUESTS = 32
UNARY, STREAM = (f"/{FLAT_SERVICES[0]}/{m}" for m in ("InferenceRequest", "StreamInference"))
PARTS = "overhead", "peers", "batching"
OUR_ROWS = {
    "unary": "flatserve, unary",
    "streams": "flatserve, a stream each",
    "stream": "flatserve, one stream",
    "open-inference": "flatserve, Open Inference over gRPC",
    "json": "flatserve, HTTP with JSON",
    "workers": "flatserve, unary, `--workers 2`",
}
RIVALS = {"triton": "Triton", "triton-batching": "Triton, dynamic batching", "mlserver": "MLServer"}
ROWS = OUR_ROWS | {"bare": "A bare `grpc.server`"} | RIVALS


class Contender(NamedTuple):
    server: Peer
    target: Target


class Figures(NamedTuple):
    per_second: float
    p50: float
    # The server's, for one request.
    cpu_seconds: float
    generator_busy: float

    HEADINGS = "Requests/s", "p50 µs", "Server CPU µs", "Generator busy"

    def cells(self) -> list[str]:
        numbers = self.per_second, self.p50 * 1e6, self.cpu_seconds * 1e6
        return [*(f"{number:,.0f}" for number in numbers), f"{self.generator_busy:.0%}"]


def take_turn(contender: Contender, concurrency: int, seconds: float) -> Figures:
    before = contender.server.cpu_seconds()
    load = apply_load(contender.target, concurrency, seconds)
    cpu_seconds = (contender.server.cpu_seconds() - before) / len(load.latencies)
    p50 = statistics.median(load.latencies)
    return Figures(load.per_second, p50, cpu_seconds, load.generator_busy)


def by_turns(
    contenders: Mapping[str, Contender], concurrency: int, options: argparse.Namespace
) -> dict[str, Figures]:
    """The medians over the rounds, after one that warms the servers up."""
    turns = {name: [] for name in contenders}
    for _ in range(1 + options.rounds):
        for name, contender in contenders.items():
            turns[name].append(take_turn(contender, concurrency, options.seconds))
    return {
        name: Figures(*map(statistics.median, zip(*figures[1:], strict=True)))
        for name, figures in turns.items()
    }


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def on_cores(cores: Sequence[int]) -> tuple[str, ...]:
    return "taskset", "--cpu-list", ",".join(map(str, cores))


@contextmanager
def flatserve(cores: Sequence[int], *arguments: object) -> Iterator[tuple[Peer, Peer]]:
    """Yields it at its gRPC port, and at its HTTP port."""
    with started(*arguments, command=(*on_cores(cores), *FLATSERVE), stderr=DEVNULL) as running:
        addresses = running.address, urlsplit(running.metrics_url).netloc
        yield tuple(Peer(address, running.process.pid) for address in addresses)


def write_mlp(folder: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Writes the graph and its weights, and returns inputs with NumPy's answers."""
    rng = np.random.default_rng(0)
    shapes = (784, 256), (256,), (256, 10), (10,)
    w1, b1, w2, b2 = (rng.standard_normal(shape, np.float32) / 16 for shape in shapes)
    np.savez(folder / "weights.npz", w1, b1, w2, b2)
    builder = flatgraph.GraphBuilder()
    hidden = builder.op("relu", builder.placeholder("in", "float32", (-1, 784)) @ w1 + b1)
    builder.op("softmax", hidden @ w2 + b2, name="out")
    (folder / "mlp.fb").write_bytes(builder.to_bytes())
    inputs = rng.standard_normal((DISTINCT_REQUESTS, 1, 784), np.float32)
    powers = np.exp(np.maximum(inputs @ w1 + b1, 0) @ w2 + b2)
    return list(zip(inputs, powers / powers.sum(-1, keepdims=True), strict=True))


def start_contenders(
    stack: ExitStack, rows: Sequence[str], folder: Path, cores: Sequence[int]
) -> dict[str, Contender]:
    """Starts only the servers that these rows need."""
    cases, model, weights = write_mlp(folder), folder / "mlp.fb", folder / "weights.npz"
    flat = [Exchange(write_request("mlp", {"in": x}, (), False), y) for x, y in cases]
    plain, batched = (
        [Exchange(peers.request(name, x), y) for x, y in cases] for name in ("mlp", "batched")
    )
    in_json = [JsonExchange("in", x, y) for x, y in cases]
    launcher, enter = on_cores(cores[-1:]), stack.enter_context
    ours = cache(lambda: enter(flatserve(cores[-1:], model)))
    triton = cache(lambda: enter(peers.triton(folder / "triton", weights, launcher)))

    def called(server: Peer, *how: object, **manner: bool) -> Contender:
        return Contender(server, Target(server.address, *how, **manner))

    starters = {
        "unary": lambda: called(ours()[0], UNARY, flat),
        "streams": lambda: called(ours()[0], STREAM, flat, is_stream=True),
        "stream": lambda: called(ours()[0], STREAM, flat, is_stream=True, is_pipelined=True),
        "open-inference": lambda: called(ours()[0], peers.INFER, plain),
        "json": lambda: called(ours()[1], "/v2/models/mlp/infer", in_json),
        "workers": lambda: called(enter(flatserve(cores, model, "--workers", 2))[0], UNARY, flat),
        "bare": lambda: called(enter(peers.bare(model, launcher)), UNARY, flat),
        "triton": lambda: called(triton(), peers.INFER, plain),
        "triton-batching": lambda: called(triton(), peers.INFER, batched),
        "mlserver": lambda: called(
            enter(peers.mlserver(folder / "mlserver", weights, launcher)), peers.INFER, plain
        ),
    }
    return {row: starters[row]() for row in rows}


def print_peers(folder: Path, cores: Sequence[int], options: argparse.Namespace) -> None:
    rivals = [row for row in options.rows if row in RIVALS]
    ratio_headings = [f"Rate over {RIVALS[rival]}" for rival in rivals]
    if "bare" in options.rows:
        ratio_headings.append("CPU over the bare server's")
    with ExitStack() as stack:
        contenders = start_contenders(stack, options.rows, folder, cores)
        print(f"\nMLP 784-256-10, batch 1. {peers.VERSIONS}; both are called unary.")
        print("Server CPU is for one request, over all of a server's processes and threads.")
        if "workers" in contenders:
            print("`--workers 2` has both cores, so it shares one with the load generator.")
        print()
        print_row("Clients", "Server", *Figures.HEADINGS, *ratio_headings)
        print("|---|---|" + "--:|" * (len(Figures.HEADINGS) + len(ratio_headings)))
        for concurrency in options.clients:
            figures = by_turns(contenders, concurrency, options)
            for name, row in figures.items():
                ratios = [row.per_second / figures[rival].per_second for rival in rivals]
                if "bare" in figures:
                    ratios.append(row.cpu_seconds / figures["bare"].cpu_seconds)
                shown = (f"{ratio:.2f}" if name in OUR_ROWS else "" for ratio in ratios)
                print_row(concurrency, ROWS[name], *row.cells(), *shown)


def print_batching(folder: Path, cores: Sequence[int], options: argparse.Namespace) -> None:
    import onnxruntime

    path = folder / "minilm.onnx"
    path.write_bytes(real_models.minilm().read_bytes())
    session, rng = onnxruntime.InferenceSession(path), np.random.default_rng(0)
    inputs = [real_models.tokens(rng, 1, 16) for _ in range(DISTINCT_REQUESTS)]
    exchanges = [
        Exchange(write_request("minilm", x, (), False), session.run(None, x)[0]) for x in inputs
    ]
    del session
    with ExitStack() as stack:
        contenders = {}
        for name, arguments in (("off (`--max-batch 1`)", ("--max-batch", 1)), ("on", ())):
            server, _ = stack.enter_context(flatserve(cores[-1:], path, *arguments))
            contenders[name] = Contender(server, Target(server.address, UNARY, exchanges))
        figures = by_turns(contenders, 16, options)
    unbatched = next(iter(figures.values()))
    print("\nall-MiniLM-L6-v2, 16 tokens, 16 unary clients.\n")
    print_row("Batching", *Figures.HEADINGS, "Ratio")
    print("|---|" + "--:|" * (len(Figures.HEADINGS) + 1))
    for name, row in figures.items():
        print_row(name, *row.cells(), f"{row.per_second / unbatched.per_second:.2f}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}; all by default")
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="of the table of peers")
    add("--clients", nargs="+", type=int, default=[1, 16], help="for the table of peers")
    add("--rounds", type=int, default=7)
    add("--seconds", type=float, default=1, help="of one server's turn in a round")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    return options


def main() -> None:
    options = parse_options()
    available = sorted(os.sched_getaffinity(0))
    if len(available) < 2:
        sys.exit("This needs two cores: one for the servers, and one for the load.")
    cores = available[0], available[-1]
    print(describe_machine("flatserve", "grpcio", "numpy"))
    os.sched_setaffinity(0, cores[:1])
    with tempfile.TemporaryDirectory() as folder:
        if "overhead" in options.parts:
            # Only this part needs the server's insides in our own process.
            from benchmarks.serving_overhead import print_overhead

            print_overhead(Path(folder))
        if "peers" in options.parts:
            print_peers(Path(folder), cores, options)
        if "batching" in options.parts:
            print_batching(Path(folder), cores, options)


if __name__ == "__main__":
    main()
