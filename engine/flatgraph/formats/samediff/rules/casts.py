"""Conversions between element types, and the limits of a type."""

import numpy as np

from flatgraph.formats.samediff.arrays import dtype_of
from flatgraph.formats.samediff.rules.formulas import computable, extremes
from flatgraph.formats.samediff.rules.registry import Arguments, Lowering, custom, legacy
from flatgraph.ir.types import (
    BFLOAT16,
    BOOL,
    INT32,
    INT64,
    INTEGERS,
    KINDS,
    ORDERED,
    DType,
    dtype_name,
)
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant


def _truncated(x: Tensor, dtype: DType) -> Tensor:
    """x86's conversion, which gives the lowest integer for NaN and for whatever does not fit."""
    lowest = extremes(dtype)[0]
    return fn.where(abs(x) < -float(lowest), x.astype(dtype), lowest)


def _converted(x: Tensor, dtype: DType) -> Tensor:
    """C leaves floats outside an integer type's range open. This is what ND4J gives on x86."""
    if x.kind != "float" or KINDS[dtype] not in INTEGERS:
        return x.astype(dtype)
    x = computable(x)
    if dtype == np.uint64:
        upper_half = _truncated(x - 2.0**63, INT64) ^ extremes(INT64)[0]
        return fn.where(x >= 2.0**63, upper_half, _truncated(x, INT64)).astype(dtype)
    return _truncated(x, INT32 if np.can_cast(dtype, INT32) else INT64).astype(dtype)


@custom("cast", "Cast")
def cast(a: Arguments, x: Tensor) -> Tensor:
    return _converted(x, dtype_of(a.integer(0)))


def _cast_to(dtype: DType) -> Lowering:
    return lambda a, x: _converted(x, dtype)


for _name in ("double", "float16", "float32", "int32", "int64", "uint32", "uint64"):
    custom(f"to_{_name}")(_cast_to(np.dtype(_name)))


def _assign(a: Arguments, x: Tensor) -> Tensor:
    declared = a.node.output_types[0] if a.node.output_types else None
    return x if declared is None else x.astype(declared)


legacy("TRANSFORM_ANY", 0, "old_assign", _assign)


@custom("bitcast", "BitCast", compiled=False)
def bitcast(a: Arguments, x: Tensor) -> Tensor:
    """A narrower type adds a last axis, and a wider one takes it away."""
    dtype, shape = dtype_of(a.integer(0)), x.shape
    for end in (x.dtype, dtype):
        require_kind(end, ORDERED, "a bit cast")
    if dtype.itemsize < x.dtype.itemsize:
        shape = (*shape, x.dtype.itemsize // dtype.itemsize)
    elif dtype.itemsize > x.dtype.itemsize:
        parts = dtype.itemsize // x.dtype.itemsize
        require(
            shape[-1:] == (parts,),
            f"to become {dtype_name(dtype)}, {x.type} needs a last axis of {parts}",
        )
        shape = shape[:-1]
    fn.reserve(shape, dtype)
    data = np.ascontiguousarray(x.value()).reshape(-1).view(np.uint8)
    return constant((data != 0 if dtype == BOOL else data.view(dtype)).reshape(shape))


@custom("min_max_datatype")
def min_max_datatype(a: Arguments) -> Tensor:
    dtype = dtype_of(a.integer(0))
    lowest, highest = extremes(dtype)
    # ND4J's minimum is the lowest value for some types, and the least positive one for others.
    if dtype == INT64:
        lowest = 1
    elif KINDS[dtype] == "float" and dtype != BFLOAT16:
        lowest = float(np.finfo(dtype).tiny)
    return constant(highest if a.integer(1) else lowest, dtype)
