"""Looks for a zero among integer divisors."""

from dataclasses import dataclass

from flatgraph.ir.types import BOOL, DType
from flatgraph.kernels.code import Kernel, KernelCode


@dataclass(frozen=True)
class CheckDivisorKernel(Kernel):
    """Its one operand is dense, and is seen as one row."""

    dtype: DType

    @property
    def can_fault(self) -> bool:
        return True

    def emit(self, code: KernelCode) -> None:
        divisors, lanes = code.operand(0, self.dtype), min(code.target.lanes(self.dtype), 16)
        found = code.variable(code.number(False, BOOL, lanes))
        for column, mask in code.vectors(code.region.left, code.region.right, lanes):
            is_zero = (divisors + column).load(lanes, mask).equals(0)
            found.set(found.get() | (is_zero if mask is None else is_zero & mask))
        for lane in range(lanes):
            with code.when(found.get().lane(lane)):
                code.finish(1)
