"""Conversions between element types, and the limits of a type."""

import numpy as np

from flatgraph.compose.conversions import reinterpreted
from flatgraph.formats.samediff.rules.formulas import converted, extremes
from flatgraph.formats.samediff.rules.registry import Arguments, Lowering, custom, legacy
from flatgraph.ir.types import KINDS, DType, is_bfloat16, is_half
from flatgraph.trace.tensor import Tensor, constant


def _cast(x: Tensor, dtype: DType) -> Tensor:
    return x.rounded_to(dtype) if is_half(dtype) else converted(x, dtype)


@custom("cast", "Cast")
def cast(a: Arguments, x: Tensor) -> Tensor:
    return _cast(x, a.coded_dtype(0))


def _cast_to(dtype: DType) -> Lowering:
    return lambda a, x: _cast(x, dtype)


for _name in ("double", "float16", "float32", "int32", "int64", "uint32", "uint64"):
    custom(f"to_{_name}")(_cast_to(np.dtype(_name)))


def _assign(a: Arguments, x: Tensor) -> Tensor:
    declared = a.declared_dtype()
    return x if declared is None else x.astype(declared)


legacy("TRANSFORM_ANY", 0, "old_assign", _assign)


@custom("bitcast", "BitCast", compiled=False)
def bitcast(a: Arguments, x: Tensor) -> Tensor:
    return reinterpreted(x, a.coded_dtype(0))


@custom("min_max_datatype")
def min_max_datatype(a: Arguments) -> Tensor:
    dtype = a.coded_dtype(0)
    lowest, highest = extremes(dtype)
    # As with Java's `Float.MIN_VALUE`, a float's minimum is positive.
    if KINDS[dtype] == "float" and not is_bfloat16(dtype):
        lowest = float(np.finfo(dtype).tiny)
    return constant(highest if a.integer(1) else lowest, dtype)
