"""Writes rows into an array, at positions that are data."""

from dataclasses import dataclass

from flatgraph.ir.types import INT64, DType
from flatgraph.kernels.code import Kernel, KernelCode
from flatgraph.kernels.elementwise import EMITTERS
from flatgraph.kernels.movement import checked_index, copy_run
from flatgraph.ops.scatter import Combiner


@dataclass(frozen=True)
class ScatterKernel(Kernel):
    """A task makes every update to its own columns, so those of one row stay in their order.

    Operands: the array, the positions, the updates. Parameters: rows, updates, columns.
    """

    how: Combiner
    dtype: DType

    @property
    def can_fault(self) -> bool:
        return True

    def emit(self, code: KernelCode) -> None:
        size, count, columns = code.parameters(3)
        left, width = code.region.left, code.region.right - code.region.left
        for number in code.range(0, count):
            place = checked_index(code, code.operand(1, INT64)[number], size)
            row = code.operand(0, self.dtype) + (place * columns + left)
            update = code.operand(2, self.dtype) + (number * columns + left)
            if self.how == "assign":
                copy_run(code, update, row, width)
            else:
                for column in code.range(0, width):
                    row[column] = EMITTERS[self.how](row[column], update[column])
