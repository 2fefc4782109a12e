"""Conversions that run in NumPy: of bits, and between numbers and text."""

from collections.abc import Callable
from typing import Any

import numpy as np

from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.ir.types import BOOL, FLOAT64, KINDS, ORDERED, STRING, DType, dtype_name, widened
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_OBJECT, spend_on_operands
from flatgraph.trace.tensor import Tensor, constant

_PER_CONVERSION = 5 * PER_OBJECT
_STRING_BYTES = 80  # a short str in Python


def reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    """A narrower type adds a last axis, and a wider one takes it away."""
    shape = x.shape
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


def printed(x: Tensor, spell: Callable[[Any], str]) -> Tensor:
    """`spell` gets each element as a Python value."""
    values = x.value()
    fn.reserve((x.size, _STRING_BYTES), BOOL)
    fn.spend(_PER_CONVERSION * x.size)
    texts = [spell(cell) for cell in widened(values).reshape(-1).tolist()]
    return constant(np.array(texts, STRING).reshape(x.shape))


def parsed(x: Tensor, dtype: DType, whole: Callable[[str], int]) -> Tensor:
    """`whole` reads an integer, or raises ValueError."""
    require(x.dtype == STRING, f"expected strings, not {x.type}")
    require_kind(dtype, ORDERED, "reading a number")
    spend_on_operands([x])
    fn.spend(_PER_CONVERSION * x.size)
    is_real = KINDS[dtype] in ("float", "bool")
    numbers = np.empty(x.size, FLOAT64 if is_real else dtype)
    for index, text in enumerate(x.value().flat):
        try:
            if "_" in text or not text.isascii():  # Python alone would take these
                raise ValueError
            numbers[index] = float(text) if is_real else whole(text)
        except (ValueError, OverflowError):
            message = f"{quoted(text)} is not a number of type {dtype_name(dtype)}"
            raise InvalidArgumentError(message) from None
    return constant(numbers.reshape(x.shape), dtype)
