"""Writes a cache of keys or values in one pass. It sees elements as unsigned integers."""

from dataclasses import dataclass

from flatgraph.ir.types import INT64, DType
from flatgraph.kernels.code import Kernel, KernelCode
from flatgraph.kernels.movement import copy_run


@dataclass(frozen=True)
class AppendKernel(Kernel):
    """Rows are the heads of all the batch, and columns the positions of the result.

    Operands: past, new, kept, result.
    Parameters: heads, width, the positions of the past, of the new and of the result.
    """

    dtype: DType

    def emit(self, code: KernelCode) -> None:
        past, new, result = (code.operand(index, self.dtype) for index in (0, 1, 3))
        heads, width, held, count, length = code.parameters(5)
        left, right = code.region.left, code.region.right
        for row in code.range(code.region.top, code.region.bottom):
            kept = code.operand(2, INT64)[row / heads].at_most(held).at_most(length - count)
            kept = kept.at_least(0)
            start, stop = (edge.at_least(left).at_most(right) for edge in (kept, kept + count))
            own = result + row * length * width
            for source, first, last in (
                (past + row * held * width, left, start),
                (new + (row * count - kept) * width, start, stop),
            ):
                copy_run(code, source + first * width, own + first * width, (last - first) * width)
            lanes = code.target.lanes(self.dtype)
            for index, mask in code.vectors(stop * width, right * width, lanes):
                (own + index).store(code.number(0, self.dtype, lanes), mask)
