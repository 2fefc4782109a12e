"""`Executor.run` beside TensorFlow, on Keras's text models, from the same SavedModel and strings.

    python -m benchmarks.tensorflow_text [PYTHON]

PYTHON is an interpreter that has TensorFlow, by default that of build/tensorflow. It times its own
calls, so the pipe to it is not counted.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import flatgraph
from benchmarks.measuring import describe_machine, median_of_turns, time_calls

ROOT = Path(__file__).parents[1]
MODELS = {"tf_idf": "Keras TF-IDF, 2,000 words", "bigrams": "Keras bigrams, 5,000 terms"}
ROWS, THREADS = (1, 500, 1000), (1, 2)
WARM_UP_SECONDS = 0.2


class Peer:
    """Talks to tensorflow_peer.py, which describes the commands."""

    def __init__(self, process: subprocess.Popen[str], folder: Path) -> None:
        self._process, self.folder = process, folder
        self.description = self._reply()

    def save(self, model: str, corpus: list[str]) -> None:
        (self.folder / "corpus.json").write_text(json.dumps(corpus))
        self._ask("save", model)

    def load(self, model: str, rows: list[str]) -> np.ndarray:
        """TensorFlow's answer."""
        (self.folder / "rows.json").write_text(json.dumps(rows))
        self._ask("load", model)
        return np.load(self.folder / "answer.npy")

    def time_calls(self, seconds: float) -> list[float]:
        return [int(nanoseconds) / 1e9 for nanoseconds in self._ask("time", seconds).split()]

    def _ask(self, *words: object) -> str:
        print(*words, file=self._process.stdin, flush=True)
        return self._reply()

    def _reply(self) -> str:
        line = self._process.stdout.readline()
        if not line:
            raise SystemExit(f"TensorFlow's process ended:\n{(self.folder / 'log').read_text()}")
        return line.strip()


@contextmanager
def started(python: Path, folder: Path, threads: int) -> Iterator[Peer]:
    """TensorFlow's threads are fixed when it starts."""
    command = [python, "-m", "benchmarks.tensorflow_peer", folder, str(threads)]
    with (folder / "log").open("w") as log:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        with subprocess.Popen(command, text=True, cwd=ROOT, **pipes) as process:
            yield Peer(process, folder)


def sentences(count: int, seed: int) -> list[str]:
    """Of about 20 words, with a capital and some punctuation. Some words are in no vocabulary."""
    rng = np.random.default_rng(seed)
    lengths = [20, *rng.integers(10, 31, count - 1)]
    words = ([f"w{n}x" for n in rng.integers(0, 2200, length)] for length in lengths)
    return [f"{' '.join(row[:5]).capitalize()}, {' '.join(row[5:])}!" for row in words]


def compare(peer: Peer, model: str, count: int, threads: int) -> dict[str, float]:
    expected = peer.load(model, rows := sentences(count, 1))
    executor = flatgraph.Executor(flatgraph.load(peer.folder / model), threads)
    inputs = {"text": np.array(rows, object)[:, None]}

    def run() -> np.ndarray:
        return executor.run(inputs)["output_0"]

    np.testing.assert_allclose(run(), expected, rtol=1e-4, atol=1e-5, strict=True)
    peer.time_calls(WARM_UP_SECONDS)
    return median_of_turns({"ours": partial(time_calls, run), "peer": peer.time_calls})


def report(python: Path, folder: Path) -> None:
    with started(python, folder, 1) as peer:
        print(f"{describe_machine('numba')}; {peer.description}", end="\n\n")
        for model in MODELS:
            peer.save(model, sentences(2000, 0))
    print("| Model | Rows | Threads | flatgraph, µs | TensorFlow, µs | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for threads in THREADS:
        with started(python, folder, threads) as peer:
            for model, title in MODELS.items():
                for count in ROWS:
                    times = compare(peer, model, count, threads)
                    ours, theirs = times["ours"] * 1e6, times["peer"] * 1e6
                    figures = f"{ours:,.0f} | {theirs:,.0f} | {theirs / ours:.2f}"
                    print(f"| {title} | {count:,} | {threads} | {figures} |", flush=True)


def main(python: Path = ROOT / "build" / "tensorflow" / "bin" / "python") -> None:
    if not python.exists():
        print(f"Skipping the comparison with TensorFlow, since there is no {python}.")
        return
    with tempfile.TemporaryDirectory() as folder:
        report(python.absolute(), Path(folder))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
