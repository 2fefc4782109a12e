"""Rounding to a grid, as a network does that was trained to be quantised."""

from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, elementwise


def nudged_grid(
    low: Tensor, high: Tensor, bits: int, is_narrow: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The start, end and step of an even grid over about [low, high], with 0 on it."""
    require(2 <= bits <= 16, f"the number of bits must be from 2 to 16, not {bits}")
    first, last = int(is_narrow), (1 << bits) - 1
    step = (high - low) / (last - first)
    zero = elementwise("floor", fn.clip(first - low / step, first, last) + 0.5)
    return (first - zero) * step, (last - zero) * step, step
