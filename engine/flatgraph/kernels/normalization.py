"""Layer and RMS normalisation."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from flatgraph.ir.types import FLOAT64, DType
from flatgraph.kernels.code import Kernel, KernelCode
from flatgraph.kernels.expr import Expr, Pointer
from flatgraph.kernels.vector_math import across_lanes

_SUMS = 4  # at once, to hide the latency of an addition
# Partial sums of this many vectors each go into float64, so that a long row loses nothing.
_VECTORS_IN_A_SUM = 32


@dataclass(frozen=True)
class NormalizeKernel(Kernel):
    """Along each row. Operands: x, the scale and the shift if there are any, the result.

    Parameters: the length of a row, and the bits of epsilon as a float64.
    """

    dtype: DType
    centres: bool
    has_scale: bool
    has_shift: bool

    def emit(self, code: KernelCode) -> None:
        size, epsilon = code.parameters(2)
        lanes, last = code.target.lanes(self.dtype), 1 + self.has_scale + self.has_shift
        for row in code.range(code.region.top, code.region.bottom):
            source, result = (code.operand(index, self.dtype) + row * size for index in (0, last))
            mean = code.number(0, self.dtype)
            if self.centres:
                mean = self._mean(code, source, size, operator.add, mean).astype(self.dtype)
            variance = self._mean(code, source, size, lambda t, x: x.multiply_add(x, t), mean)
            root = (variance + epsilon.reinterpreted(FLOAT64)).intrinsic("sqrt")
            factor = (root.alike(1) / root).astype(self.dtype)
            for index, mask in code.vectors(0, size, lanes):
                x = ((source + index).load(lanes, mask) - mean) * factor
                rows = [
                    (code.operand(i, self.dtype) + index).load(lanes, mask) for i in range(1, last)
                ]
                if len(rows) == 2:
                    x = x.multiply_add(*rows)
                elif rows:
                    x = x * rows[0] if self.has_scale else x + rows[0]
                (result + index).store(x, mask)

    def _mean(
        self,
        code: KernelCode,
        row: Pointer,
        size: Expr,
        add: Callable[[Expr, Expr], Expr],
        origin: Expr,
    ) -> Expr:
        lanes = code.target.lanes(self.dtype)
        group, total = _SUMS * lanes, code.variable(code.number(0, FLOAT64))
        for start in code.range(0, size, group * _VECTORS_IN_A_SUM):
            stop = size.at_most(start + group * _VECTORS_IN_A_SUM)
            whole = stop - (stop & (group - 1))
            sums = [code.variable(code.number(0, self.dtype, lanes)) for _ in range(_SUMS)]
            for index in code.range(start, whole, group):
                for place, part in enumerate(sums):
                    part.set(add(part.get(), (row + (index + place * lanes)).load(lanes) - origin))
            for index, mask in code.vectors(whole, stop, lanes):
                x = (row + index).load(lanes, mask) - origin
                sums[0].set(add(sums[0].get(), x if mask is None else mask.choose(x, 0)))
            a, b, c, d = (part.get() for part in sums)
            total.set(total.get() + across_lanes(operator.add, (a + b) + (c + d)).astype(FLOAT64))
        return total.get() / size.astype(FLOAT64)
