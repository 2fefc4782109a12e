"""`Executor.run` beside ONNX Runtime's `run`, on the same networks and inputs."""

import numpy as np
import onnxruntime

import flatgraph
from benchmarks.measuring import describe_machine, median_seconds
from benchmarks.networks import Network, lenet, mlp


def onnx_session(network: Network, threads: int) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(network.as_onnx(), options, ["CPUExecutionProvider"])


def compare(network: Network, batch: int, threads: int) -> dict[str, float]:
    inputs = {"in": np.random.default_rng(1).random((batch, network.features), np.float32)}
    executor = flatgraph.Executor(flatgraph.load(network.as_flatgraph()), threads)
    session = onnx_session(network, threads)
    expected = session.run(None, inputs)[0]
    np.testing.assert_allclose(executor.run(inputs)["out"], expected, rtol=1e-4, atol=1e-7)
    return median_seconds(
        {"ours": lambda: executor.run(inputs)["out"], "peer": lambda: session.run(None, inputs)[0]}
    )


def main() -> None:
    print(describe_machine("numba", "onnxruntime"), end="\n\n")
    print("| Network | Batch | Threads | flatgraph, µs | ONNX Runtime, µs | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, network, batch in (
        ("MLP 784-256-128-10", mlp(784, 256, 128, 10), 1),
        ("MLP 784-256-128-10", mlp(784, 256, 128, 10), 32),
        ("LeNet", lenet(), 8),
    ):
        for threads in (1, 2):
            times = compare(network, batch, threads)
            ours, peer = times["ours"] * 1e6, times["peer"] * 1e6
            print(f"| {name} | {batch} | {threads} | {ours:.1f} | {peer:.1f} | {peer / ours:.2f} |")


if __name__ == "__main__":
    main()
