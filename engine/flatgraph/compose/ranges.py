"""Evenly spaced numbers."""

import math

from flatgraph.compose.shapes import only_element, positions
from flatgraph.ir.types import FLOAT64, INT64, NUMBERS, widened
from flatgraph.ops.primitive import require, require_kind, require_one_dtype
from flatgraph.trace.tensor import Tensor


def range_length(start: Tensor, limit: Tensor, step: Tensor) -> int:
    """It is negative if the steps lead away from the limit."""
    require_kind(require_one_dtype(start.type, limit.type, step.type), NUMBERS, "a range")
    first, end, stride = (
        widened(only_element(x, "a range's bound or step").value()) for x in (start, limit, step)
    )
    require(stride != 0, "a range's step cannot be 0")
    if start.kind != "float":
        return -((int(first) - int(end)) // int(stride))
    count = float((end - first) / stride)
    require(math.isfinite(count), f"steps of {stride} from {first} never reach {end}")
    return math.ceil(count)


def progression(start: Tensor, step: Tensor, count: int) -> Tensor:
    wide = FLOAT64 if start.kind == "float" else INT64
    origin, stride = (only_element(x, "a start or step").astype(wide) for x in (start, step))
    return (origin + positions(count).astype(wide) * stride).astype(start.dtype)
