"""Counts and finds the true elements of a mask, a word of them at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

from llvmlite import ir

from flatgraph.ir.types import BOOL, INT64
from flatgraph.kernels.code import Code, Kernel, KernelCode
from flatgraph.kernels.expr import WORD, Expr, Pointer

_LANES = 32


def as_bits(mask: Expr) -> Expr:
    """An int64 whose lowest bit is the first lane."""
    builder = mask.builder
    return Expr(builder, builder.zext(builder.bitcast(mask.value, ir.IntType(mask.lanes)), WORD))


def true_lanes(code: Code, mask: Expr) -> Iterator[Expr]:
    """A loop over their numbers, in order."""
    bits = code.variable(as_bits(mask))
    for _ in code.range(0, bits.get().intrinsic("ctpop")):
        left = bits.get()
        bits.set(left & (left - 1))
        yield (~left & (left - 1)).intrinsic("ctpop")


def _vectors(code: Code, mask: Pointer, size: Expr) -> Iterator[tuple[Expr, Expr]]:
    for start, edge in code.vectors(0, size, _LANES):
        yield start, (mask + start).load(_LANES, edge)


@dataclass(frozen=True)
class CountNonZeroKernel(Kernel):
    """One task. Operands: the mask, the count. Parameters: the mask's size."""

    def emit(self, code: KernelCode) -> None:
        count = code.variable(code.number(0))
        for _, mask in _vectors(code, code.operand(0, BOOL), *code.parameters(1)):
            count.set(count.get() + as_bits(mask).intrinsic("ctpop"))
        code.operand(1, INT64)[0] = count.get()


@dataclass(frozen=True)
class NonZeroKernel(Kernel):
    """One task. Operands: the mask, the places. Parameters: the size of each, which is not 0."""

    @property
    def can_fault(self) -> bool:
        return True

    def emit(self, code: KernelCode) -> None:
        size, count = code.parameters(2)
        places, done = code.operand(1, INT64), code.variable(code.number(0))
        for start, mask in _vectors(code, code.operand(0, BOOL), size):
            for lane in true_lanes(code, mask):
                places[done.get()] = start + lane
                done.set(done.get() + 1)
                with code.when(done.get().equals(count)):
                    code.finish()
        with code.when(done.get() < count):
            code.finish(1)
