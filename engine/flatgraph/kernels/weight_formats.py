"""How a product's packed weights are stored, and multiplied."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from llvmlite import ir

from flatgraph.ir.types import FLOAT32, INT32, DType
from flatgraph.kernels.expr import Expr, Pointer, call_external, llvm_type
from flatgraph.kernels.target import Target

_INT8: DType = np.dtype(np.int8)
_INT16: DType = np.dtype(np.int16)
# By vector width: the feature that has an instruction of x86, and its intrinsic.
_PAIR_PRODUCTS = {
    16: ("sse2", "sse2.pmadd.wd"),
    32: ("avx2", "avx2.pmadd.wd"),
    64: ("avx512bw", "avx512.pmaddw.d.512"),
}
_BYTE_PAIR_PRODUCTS = {  # their sums saturate at 16 bits
    16: ("ssse3", "ssse3.pmadd.ub.sw.128"),
    32: ("avx2", "avx2.pmadd.ub.sw"),
    64: ("avx512bw", "avx512.pmaddubs.w.512"),
}
_QUAD_PRODUCTS = {32: ("avxvnni", "avx512.vpdpbusd.256"), 64: ("avx512vnni", "avx512.vpdpbusd.512")}


def can_take_quads(target: Target, may_saturate: bool) -> bool:
    instructions = [_QUAD_PRODUCTS] if may_saturate else [_QUAD_PRODUCTS, _BYTE_PAIR_PRODUCTS]
    return any(_intrinsic(instruction, target) for instruction in instructions)


@dataclass(frozen=True)
class WeightFormat:
    """A cell of a packed row is one weight of `dtype`, or those of neighbouring rows of B.

    `dtype` is that of the sums. Beside integer pairs A is int16, and beside quads of int8, uint8.
    """

    dtype: DType
    cells: Literal["plain", "bfloat16 pairs", "int16 pairs", "int8 pairs", "quads"] = "plain"

    @property
    def cell(self) -> DType:
        return {"plain": self.dtype, "int8 pairs": _INT16}.get(self.cells, INT32)

    @property
    def rows(self) -> int:
        """Of B, in a cell."""
        return {"plain": 1, "quads": 4}.get(self.cells, 2)

    @property
    def terms(self) -> int:
        """How many words of A, as wide as `dtype`, go with one cell."""
        return 2 if self.cells == "bfloat16 pairs" else 1

    def load(self, row: Pointer, lanes: int, term: int) -> Expr:
        cells = row.load(lanes)
        if self.cells == "bfloat16 pairs":
            return (cells & -(2**16) if term else cells << 16).reinterpreted(FLOAT32)
        if self.cells == "int8 pairs":
            return _split(_split(cells, _INT8).astype(_INT16), INT32)
        return cells

    def multiply_add(self, x: Expr, weights: Expr, sums: Expr, target: Target) -> Expr:
        if self.dtype != INT32:
            return x.multiply_add(weights, sums)
        left, right = _split(x, _INT16), _split(weights, _INT16)
        if self.cells == "quads":
            operands = _split(x, _INT8), _split(weights, _INT8)
            if name := _intrinsic(_QUAD_PRODUCTS, target):
                return _call(name, sums, sums, *operands)
            left, right = (
                _call(_intrinsic(_BYTE_PAIR_PRODUCTS, target), left, *operands),
                left.alike(1),
            )
        if name := _intrinsic(_PAIR_PRODUCTS, target):
            return sums + _call(name, sums, left, right)
        products = left.astype(INT32) * right.astype(INT32)
        even, odd = (products.shuffled([*range(first, left.lanes, 2)]) for first in (0, 1))
        return sums + (even + odd)


def _intrinsic(instruction: Mapping[int, tuple[str, str]], target: Target) -> str:
    """Empty if the target lacks it."""
    feature, name = instruction.get(target.vector_bytes, ("", ""))
    return f"llvm.x86.{name}" if f"+{feature}," in f"{target.features}," else ""


def _call(name: str, like: Expr, *arguments: Expr) -> Expr:
    values = (argument.value for argument in arguments)
    return like.derived(call_external(like.builder, name, like.value.type, *values))


def _split(x: Expr, dtype: DType) -> Expr:
    """The same bits, in lanes of another width."""
    lanes = x.lanes * x.dtype.itemsize // dtype.itemsize
    type = ir.VectorType(llvm_type(dtype), lanes)
    return Expr(x.builder, x.builder.bitcast(x.value, type), dtype, lanes)
