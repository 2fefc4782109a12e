"""How a product's packed weights are stored, and multiplied."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from llvmlite import ir

from flatgraph.ir.types import FLOAT32, INT32, DType
from flatgraph.kernels.expr import Expr, Pointer, call_external, llvm_type
from flatgraph.kernels.target import Target

_INT8: DType = np.dtype(np.int8)
_INT16: DType = np.dtype(np.int16)
# By vector width: the feature that has x86's pmaddwd, and its intrinsic.
_PAIR_PRODUCTS = {
    16: ("+sse2", "llvm.x86.sse2.pmadd.wd"),
    32: ("+avx2", "llvm.x86.avx2.pmadd.wd"),
    64: ("+avx512bw", "llvm.x86.avx512.pmaddw.d.512"),
}


@dataclass(frozen=True)
class WeightFormat:
    """A cell of a packed row is one weight of `dtype`, or a pair from two neighbouring rows of B.

    `dtype` is that of the sums. With pairs of integers, A is read as pairs of int16.
    """

    dtype: DType
    pairs: Literal["int8", "int16", "bfloat16"] | None = None

    @property
    def cell(self) -> DType:
        return {None: self.dtype, "int8": _INT16}.get(self.pairs, INT32)

    @property
    def terms(self) -> int:
        """How many elements of A, of `dtype`, go with one cell."""
        return 2 if self.pairs == "bfloat16" else 1

    def load(self, row: Pointer, lanes: int, term: int) -> Expr:
        cells = row.load(lanes)
        if self.pairs == "bfloat16":
            return (cells & -(2**16) if term else cells << 16).reinterpreted(FLOAT32)
        if self.pairs == "int8":
            return _split(_split(cells, _INT8).astype(_INT16), INT32)
        return cells

    def multiply_add(self, x: Expr, weights: Expr, sums: Expr, target: Target) -> Expr:
        if self.dtype != INT32:
            return x.multiply_add(weights, sums)
        left, right = _split(x, _INT16), _split(weights, _INT16)
        feature, intrinsic = _PAIR_PRODUCTS[target.vector_bytes]
        if feature in target.features.split(","):
            result = llvm_type(INT32, sums.lanes)
            pairs = call_external(x.builder, intrinsic, result, left.value, right.value)
            return sums + sums.derived(pairs)
        products = left.astype(INT32) * right.astype(INT32)
        even, odd = (products.shuffled([*range(first, left.lanes, 2)]) for first in (0, 1))
        return sums + (even + odd)


def _split(x: Expr, dtype: DType) -> Expr:
    """The same bits, in lanes of another width."""
    lanes = x.lanes * x.dtype.itemsize // dtype.itemsize
    type = ir.VectorType(llvm_type(dtype), lanes)
    return Expr(x.builder, x.builder.bitcast(x.value, type), dtype, lanes)
