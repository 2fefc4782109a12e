"""Packs the right operand of a product that is known only at run time."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from flatgraph.ir.types import INT64, DType
from flatgraph.kernels.code import Kernel, KernelCode
from flatgraph.kernels.expr import Expr, Pointer
from flatgraph.kernels.movement import transpose_block

T = TypeVar("T")


class PackParameters(NamedTuple, Generic[T]):
    depth: T
    group_columns: T
    row_step: T
    column_step: T
    panel_stride: T
    panels: T  # in one matrix


@dataclass(frozen=True)
class PackKernel(Kernel):
    """Rows are the panels of all the matrices, and columns the depth.

    Operands: B, where each of its matrices starts, the packed copy.
    """

    dtype: DType

    def emit(self, code: KernelCode) -> None:
        given = PackParameters(*code.parameters(len(PackParameters._fields)))
        lanes, left, right = code.target.lanes(self.dtype), code.region.left, code.region.right
        in_group = given.group_columns.ceil_div(lanes)
        for row in code.range(code.region.top, code.region.bottom):
            panel = row % given.panels
            column = panel % in_group * lanes
            width = (given.group_columns - column).at_most(lanes)
            first = (panel / in_group * given.group_columns + column) * given.column_step
            source = code.operand(0, self.dtype) + (
                code.operand(1, INT64)[row / given.panels] + first
            )
            packed = code.operand(2, self.dtype) + row * given.panel_stride
            done = code.variable(left)
            with code.when(width.equals(lanes) & given.column_step.equals(1)):
                for k in code.while_below(done, right):
                    (packed + k * lanes).store((source + k * given.row_step).load(lanes))
                    done.set(k + 1)
            with code.when(width.equals(lanes) & given.row_step.equals(1)):
                for k in code.while_below(done, right - (lanes - 1)):
                    transpose_block(source + k, given.column_step, packed + k * lanes, lanes, lanes)
                    done.set(k + lanes)
            for k in code.range(done.get(), right):
                self._one_by_one(
                    code, given, source + k * given.row_step, packed + k * lanes, width
                )

    def _one_by_one(
        self,
        code: KernelCode,
        given: PackParameters[Expr],
        row: Pointer,
        into: Pointer,
        width: Expr,
    ) -> None:
        into.store(code.number(0, self.dtype, code.target.lanes(self.dtype)))
        for lane in code.range(0, width):
            into[lane] = row[lane * given.column_step]
