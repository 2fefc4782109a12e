"""Writes one element all along a row."""

from dataclasses import dataclass

from flatgraph.ir.types import DType
from flatgraph.kernels.code import Kernel, KernelCode


@dataclass(frozen=True)
class FillKernel(Kernel):
    """Operands: source, result. Parameters: the element's place, and the row's start."""

    dtype: DType

    def emit(self, code: KernelCode) -> None:
        place, start = code.parameters(2)
        lanes = code.target.lanes(self.dtype)
        copies, row = code.operand(0, self.dtype)[place].splat(lanes), code.operand(1, self.dtype)
        for column, mask in code.vectors(code.region.left, code.region.right, lanes):
            (row + start + column).store(copies, mask)
