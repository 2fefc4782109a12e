"""Counts how often a place in a program is reached. Only a profile's survey has it."""

from dataclasses import dataclass

from flatgraph.ir.types import INT64
from flatgraph.kernels.code import Kernel, KernelCode


@dataclass(frozen=True)
class CounterKernel(Kernel):
    """Adds 1 to its operand."""

    def emit(self, code: KernelCode) -> None:
        count = code.operand(0, INT64)
        count[0] = count[0] + 1
