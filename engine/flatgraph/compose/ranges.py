"""Evenly spaced numbers."""

import math

from flatgraph.compose.shapes import only_element, positions
from flatgraph.ir.types import FLOAT64, INT64, NUMBERS, widened
from flatgraph.ops.primitive import require, require_kind, require_one_dtype
from flatgraph.trace.tensor import Tensor, elementwise


def range_length(start: Tensor, limit: Tensor, step: Tensor) -> int:
    """It is negative if the steps lead away from the limit."""
    require_kind(require_one_dtype(start.type, limit.type, step.type), NUMBERS, "a range")
    operands = [only_element(x, "a range's bound or step") for x in (start, limit, step)]
    if start.kind != "float":
        origin, bound, whole_step = (x.integer() for x in operands)
        require(whole_step != 0, "a range's step cannot be 0")
        return -((origin - bound) // whole_step)
    if not all(x.constant for x in operands) and all(x.is_known for x in operands):
        return elementwise("ceil", (operands[1] - operands[0]) / operands[2]).integer()
    first, end, stride = (widened(x.value()) for x in operands)
    require(stride != 0, "a range's step cannot be 0")
    count = float((end - first) / stride)
    require(math.isfinite(count), f"steps of {stride} from {first} never reach {end}")
    return math.ceil(count)


def progression(start: Tensor, step: Tensor, count: int) -> Tensor:
    wide = FLOAT64 if start.kind == "float" else INT64
    origin, stride = (only_element(x, "a start or step").astype(wide) for x in (start, step))
    return (origin + positions(count).astype(wide) * stride).astype(start.dtype)
