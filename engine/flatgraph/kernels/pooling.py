"""Pooling over channels-last images of up to three spatial axes."""

from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

from flatgraph.ir.types import DType
from flatgraph.kernels.code import Kernel, KernelCode
from flatgraph.kernels.expr import Expr, Pointer, first_lanes
from flatgraph.kernels.reductions import COMBINE
from flatgraph.ops.reductions import identity_of

T = TypeVar("T")

AXES = 3


class PoolAxis(NamedTuple, Generic[T]):
    size: T
    positions: T
    window: T
    stride: T
    dilation: T
    pad: T


class _Span(NamedTuple):
    """The cells of one window that are inside the image, along one axis, as offsets."""

    start: Expr
    stop: Expr
    step: Expr
    cells: Expr


@dataclass(frozen=True)
class PoolKernel(Kernel):
    """Rows are (image, depth, height) of the result, and columns its width.

    Operands: x, result. Parameters: the channels, then a PoolAxis for depth, height and width.
    """

    kind: Literal["max", "sum", "mean"]
    dtype: DType

    def emit(self, code: KernelCode) -> None:
        fields = len(PoolAxis._fields)
        channels, *words = code.parameters(1 + AXES * fields)
        depth, height, width = (
            PoolAxis(*words[i * fields : (i + 1) * fields]) for i in range(AXES)
        )
        line = width.size * channels
        plane = height.size * line
        for row in code.range(code.region.top, code.region.bottom):
            slab = row / height.positions
            image = code.operand(0, self.dtype) + slab / depth.positions * depth.size * plane
            outer = (
                self._span(code, depth, slab % depth.positions, plane),
                self._span(code, height, row % height.positions, line),
            )
            for column in code.range(code.region.left, code.region.right):
                result = code.operand(1, self.dtype) + (row * width.positions + column) * channels
                spans = (*outer, self._span(code, width, column, channels))
                self._pool_pixel(code, image, spans, result, channels)

    def _span(self, code: KernelCode, axis: PoolAxis[Expr], position: Expr, unit: Expr) -> _Span:
        origin = position * axis.stride - axis.pad
        first, last = code.variable(code.number(0)), code.variable(axis.window)
        with code.when((origin < 0) | (origin + (axis.window - 1) * axis.dilation >= axis.size)):
            first.set((-origin).at_least(0).ceil_div(axis.dilation))
            last.set((axis.size - origin).at_least(0).ceil_div(axis.dilation).at_most(axis.window))
        start, stop = ((origin + tap.get() * axis.dilation) * unit for tap in (first, last))
        return _Span(start, stop, axis.dilation * unit, (last.get() - first.get()).at_least(0))

    def _pool_pixel(
        self,
        code: KernelCode,
        image: Pointer,
        spans: tuple[_Span, _Span, _Span],
        result: Pointer,
        channels: Expr,
    ) -> None:
        lanes = min(code.target.lanes(self.dtype), 16)
        depth, height, width = spans
        for is_narrow in code.either(channels < lanes):
            mask = first_lanes(channels, lanes) if is_narrow else None
            for index in code.range(0, channels, lanes):
                channel = index if is_narrow else index.at_most(channels - lanes)  # may overlap
                total = code.variable(
                    code.number(identity_of(self.kind, self.dtype), self.dtype, lanes)
                )
                for z in code.range(*depth[:3]):
                    for y in code.range(*height[:3]):
                        for x in code.range(*width[:3]):
                            cell = (image + (channel + z + y + x)).load(lanes, mask)
                            total.set(COMBINE[self.kind](total.get(), cell))
                if self.kind == "mean":
                    total.set(
                        total.get() / (depth.cells * height.cells * width.cells).astype(self.dtype)
                    )
                (result + channel).store(total.get(), mask)
