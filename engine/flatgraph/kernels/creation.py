"""Writes the tensors that follow from sizes alone."""

from dataclasses import dataclass

from flatgraph.ir.types import FLOAT64, INT64, KINDS, DType
from flatgraph.kernels.code import Kernel, KernelCode
from flatgraph.kernels.rows import each_row


@dataclass(frozen=True)
class LiteralKernel(Kernel):
    """Its operand is one row, and its parameters are the elements. A float is a float64's bits."""

    dtype: DType

    def emit(self, code: KernelCode) -> None:
        for column in code.range(code.region.left, code.region.right):
            word = code.parameter_words[column]
            number = word.reinterpreted(FLOAT64) if KINDS[self.dtype] == "float" else word
            code.operand(0, self.dtype)[column] = number.astype(self.dtype)


@dataclass(frozen=True)
class IotaKernel(Kernel):
    """Parameters: the start, the step along a row, then a row table of values and result."""

    def emit(self, code: KernelCode) -> None:
        start, step = code.parameters(2)
        for first, row in each_row(code, code.parameter_words + 2, 2):
            for column in code.range(code.region.left, code.region.right):
                code.operand(0, INT64)[row + column] = start + first + column * step
