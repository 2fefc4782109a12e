"""Counts how often a place in a program is reached. Only a profile's survey has it."""

from dataclasses import dataclass

from flatgraph.ir.types import INT64
from flatgraph.kernels.code import Kernel, KernelCode


@dataclass(frozen=True)
class CounterKernel(Kernel):
    """Its operand gets the number of calls, the sum of its parameter, and the last of those."""

    def emit(self, code: KernelCode) -> None:
        tally, (number,) = code.operand(0, INT64), code.parameters(1)
        tally[0] = tally[0] + 1
        tally[1] = tally[1] + number
        tally[2] = number
