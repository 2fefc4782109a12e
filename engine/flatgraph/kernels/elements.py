"""Copies one element out of a list, or into it, at a position that is data."""

from dataclasses import dataclass

from flatgraph.ir.types import INT64, DType
from flatgraph.kernels.code import Kernel, KernelCode
from flatgraph.kernels.movement import copy_run


@dataclass(frozen=True)
class ElementKernel(Kernel):
    """Operands: the list, the position, the element. Parameters: the length, an element's size."""

    dtype: DType
    writes: bool

    @property
    def can_fault(self) -> bool:
        return True

    def emit(self, code: KernelCode) -> None:
        length, size = code.parameters(2)
        index, left = code.operand(1, INT64)[0], code.region.left
        with code.when((index < 0) | (index >= length)):
            code.finish(1)
        slot = code.operand(0, self.dtype) + (index * size + left)
        element = code.operand(2, self.dtype) + left
        source, result = (element, slot) if self.writes else (slot, element)
        copy_run(code, source, result, code.region.right - left)
