"""The share of one core's peak that the large models reach: `python -m benchmarks.peak`."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import flatgraph
from benchmarks.engine import rows
from benchmarks.measuring import describe_machine, median_seconds
from flatgraph.ir.types import FLOAT32
from flatgraph.kernels.code import Kernel, KernelCode
from flatgraph.kernels.target import host_target
from flatgraph.runtime.compiler import load_kernel

MODELS = "MiniLM, 128 tokens", "MiniLM, 512 tokens", "MobileNetV2", "ViT-base"
SUMS, ITERATIONS = 12, 1_000_000


@dataclass(frozen=True)
class PeakKernel(Kernel):
    """Only multiply-adds, on sums that stay in registers and do not wait for each other."""

    def emit(self, code: KernelCode) -> None:
        lanes, memory = code.target.lanes(FLOAT32), code.operand(0, FLOAT32)
        x, *starts = ((memory + i * lanes).load(lanes) for i in range(SUMS + 1))
        sums = [*map(code.variable, starts)]
        for _ in code.range(0, code.region.bottom):
            for total in sums:
                total.set(total.get().multiply_add(x, x))
        for i, total in enumerate(sums, 1):
            (memory + i * lanes).store(total.get())


def peak_loop() -> tuple[Callable[[], object], int]:
    """A call, and its count of operations."""
    lanes, kernel = host_target().lanes(FLOAT32), load_kernel(PeakKernel(), host_target())
    call = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 8)(kernel.address)
    memory = np.full((SUMS + 1) * lanes, 0.5, FLOAT32)

    def run() -> None:
        operands = ctypes.c_int64(memory.ctypes.data)
        call(ctypes.addressof(operands), 0, 0, ITERATIONS, 0, 1, 0)

    return run, 2 * lanes * SUMS * ITERATIONS


def main() -> None:
    print(describe_machine("numba"), end="\n\n")
    print("| Model | GFLOP | GFLOP/s | The core's peak | Share |\n|---|--:|--:|--:|--:|")
    loop, loop_flops = peak_loop()
    for row in (row for row in rows() if row.name in MODELS):
        model, inputs = row.make()
        executor = flatgraph.Executor(flatgraph.load(model), 1)
        work = sum(node.flops or 0 for node in executor.profile(inputs, runs=1).nodes) / 1e9
        seconds = median_seconds({"model": partial(executor.run, inputs), "loop": loop})
        rate, peak = work / seconds["model"], loop_flops / 1e9 / seconds["loop"]
        print(f"| {row.name} | {work:.3g} | {rate:.0f} | {peak:.0f} | {rate / peak:.0%} |")


if __name__ == "__main__":
    main()
