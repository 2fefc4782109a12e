"""Half and 4-bit models beside ONNX Runtime: `python -m benchmarks.narrow [WORD ...]`.

Words choose the rows whose names hold any of them.
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.engine import Row, compare, milliseconds
from benchmarks.measuring import describe_machine
from tests.support.real_models import exported, minilm, tokens

PEER = "ONNX Runtime"
# ONNX Runtime rounds to float16 between some nodes, where we do not.
TOLERANCES = {"fp16": 2e-3, "q4": 1e-4, "q4f16": 2e-3, "bnb4": 1e-4}


def rows() -> Iterator[Row]:
    random = np.random.default_rng(1)

    def text(variant: str, length: int) -> tuple:
        return exported(f"minilm-{variant}"), tokens(random, 1, length)

    for variant, tolerance in TOLERANCES.items():
        for length in (16, 128):
            make = partial(text, variant, length)
            yield Row(f"MiniLM {variant}, {length} tokens", make, (PEER,), tolerance=tolerance)
    for length in (16, 128):
        name = f"MiniLM int4 with 8-bit activations, {length} tokens"
        yield Row(name, partial(text, "int4", length), (PEER,), original=minilm)


def main(words: list[str]) -> None:
    print(describe_machine("numba", "onnxruntime"), end="\n\n")
    print("| Model | Threads | flatgraph, ms | ONNX Runtime, ms | Ratio |")
    print("|---|--:|--:|--:|--:|")
    for row in rows():
        for threads in (1, 2) if not words or any(word in row.name for word in words) else ():
            times = compare(row, threads)
            ours, theirs = times["flatgraph"], times[PEER]
            shown = f"{milliseconds(ours)} | {milliseconds(theirs)} | {theirs / ours:.2f}"
            print(f"| {row.name} | {threads} | {shown} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
