"""What a request costs: our own work, and throughput beside Triton and MLServer.

The servers share one core, and the load generator has another. Name parts to run only those:
`python -m benchmarks.serving overhead peers batching`.
"""

import os
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple

import numpy as np

import flatgraph
from benchmarks import serving_peers as peers
from benchmarks.measuring import describe_machine
from benchmarks.serving_load import Exchange, Target, apply_load
from benchmarks.serving_overhead import print_overhead
from flatgraph.formats.samediff.messages import write_request
from flatserve.endpoints import FLAT_SERVICES
from tests.support import real_models
from tests.support.processes import FLATSERVE, serving

ROUNDS = 7
TURN_SECONDS = 1
WARM_UP_SECONDS = 1
DISTINCT_REQUESTS = 32
UNARY, STREAM = (f"/{FLAT_SERVICES[0]}/{m}" for m in ("InferenceRequest", "StreamInference"))


class Figures(NamedTuple):
    per_second: float
    p50: float
    generator_busy: float

    def __str__(self) -> str:
        return f"{self.per_second:,.0f} | {self.p50 * 1e6:,.0f} | {self.generator_busy:.0%}"


def by_turns(targets: Mapping[str, Target], concurrency: int) -> dict[str, Figures]:
    for target in targets.values():
        apply_load(target, concurrency, WARM_UP_SECONDS)
    loads = {name: [] for name in targets}
    for _ in range(ROUNDS):
        for name, target in targets.items():
            loads[name].append(apply_load(target, concurrency, TURN_SECONDS))
    return {
        name: Figures(
            statistics.median(turn.per_second for turn in turns),
            statistics.median(latency for turn in turns for latency in turn.latencies),
            statistics.median(turn.generator_busy for turn in turns),
        )
        for name, turns in loads.items()
    }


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


def print_peers(folder: Path, launcher: Sequence[str]) -> None:
    cases, weights = write_mlp(folder), folder / "weights.npz"
    flat = [Exchange(write_request("mlp", {"in": x}, (), False), y) for x, y in cases]
    plain, batched = (
        [Exchange(peers.request(model, x), y) for x, y in cases] for model in ("mlp", "batched")
    )
    with ExitStack() as stack:
        command = (*launcher, *FLATSERVE)
        ours = stack.enter_context(serving(folder / "mlp.fb", command=command, stderr=DEVNULL))
        triton = stack.enter_context(peers.triton(folder / "triton", weights, launcher))
        mlserver = stack.enter_context(peers.mlserver(folder / "mlserver", weights, launcher))
        targets = {
            "flatserve, unary": Target(ours, UNARY, flat),
            "flatserve, a stream each": Target(ours, STREAM, flat, is_stream=True),
            "flatserve, one stream": Target(ours, STREAM, flat, is_stream=True, is_pipelined=True),
            "Triton": Target(triton, peers.INFER, plain),
            "Triton, dynamic batching": Target(triton, peers.INFER, batched),
            "MLServer": Target(mlserver, peers.INFER, plain),
        }
        rivals = [name for name, target in targets.items() if target.address != ours]
        print(f"\nMLP 784-256-10, batch 1. {peers.VERSIONS}; both are called unary.\n")
        ratios = "".join(f" Over {rival} |" for rival in rivals)
        print(f"| Clients | Server | Requests/s | p50 µs | Generator busy |{ratios}")
        print("|---|---|" + "--:|" * (3 + len(rivals)))
        for concurrency in (1, 16):
            figures = by_turns(targets, concurrency)
            for name, row in figures.items():
                ratios = "".join(
                    " |" if name in rivals else f" {row.per_second / figures[r].per_second:.2f} |"
                    for r in rivals
                )
                print(f"| {concurrency} | {name} | {row} |{ratios}", flush=True)


def print_batching(folder: Path, launcher: Sequence[str]) -> None:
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
        targets = {}
        for name, options in (("off (`--max-batch 1`)", ("--max-batch", 1)), ("on", ())):
            server = serving(path, *options, command=(*launcher, *FLATSERVE), stderr=DEVNULL)
            targets[name] = Target(stack.enter_context(server), UNARY, exchanges)
            for concurrency in (2, 4, 8, 12, 16):  # each size of batch has a plan to compile
                apply_load(targets[name], concurrency, WARM_UP_SECONDS)
        figures = by_turns(targets, 16)
    unbatched = next(iter(figures.values()))
    print("\nall-MiniLM-L6-v2, 16 tokens, 16 unary clients.\n")
    print("| Batching | Requests/s | p50 µs | Generator busy | Ratio |\n|---|--:|--:|--:|--:|")
    for name, row in figures.items():
        print(f"| {name} | {row} | {row.per_second / unbatched.per_second:.2f} |")


def main() -> None:
    parts = sys.argv[1:] or ["overhead", "peers", "batching"]
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("This needs two cores: one for the servers, and one for the load.")
    print(describe_machine("flatserve", "grpcio", "numpy"))
    os.sched_setaffinity(0, cores[:1])
    launcher = "taskset", "--cpu-list", str(cores[-1])
    with tempfile.TemporaryDirectory() as folder:
        if "overhead" in parts:
            print_overhead(Path(folder))
        if "peers" in parts:
            print_peers(Path(folder), launcher)
        if "batching" in parts:
            print_batching(Path(folder), launcher)


if __name__ == "__main__":
    main()
