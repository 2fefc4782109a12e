"""Conversions between element types."""

from typing import Literal

from flatgraph.compose import conversions
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import DType
from flatgraph.trace.tensor import Tensor


@op("Cast")
def cast(x: Tensor, *, dst_t: DType, truncate: Literal[False] = False) -> Tensor:
    return x.rounded_to(dst_t)


@op("Bitcast", compiled=False, shape_operands=())
def bitcast(x: Tensor, *, type_: DType) -> Tensor:
    return conversions.reinterpreted(x, type_)
