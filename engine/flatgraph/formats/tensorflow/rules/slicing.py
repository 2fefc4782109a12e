"""Ops that take one regular part of an array."""

from flatgraph.compose.slicing import bounds, box_at, strided
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor


@op("Slice")
def slice_(x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    return box_at(x, begin, few_integers(size))


@op("StridedSlice")
def strided_slice(
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    masks = begin_mask, ellipsis_mask, end_mask, new_axis_mask, shrink_axis_mask
    return strided(x, *bounds(begin, end, masks), few_integers(strides), masks)
