"""How the shape of a result follows from the operands, for a rule that computes in NumPy.

Inside a loop or a branch, a rule that states none of these pins its operands' sizes. Each is given
the operands, and the shape that the result has for the sizes being planned.
"""

from collections.abc import Sequence

from flatgraph.ir.types import Shape
from flatgraph.ops.primitive import broadcast_shapes
from flatgraph.trace.tensor import Tensor


def like_first(operands: Sequence[Tensor], sample: Shape) -> Shape:
    return operands[0].shape


def like_second(operands: Sequence[Tensor], sample: Shape) -> Shape:
    return operands[1].shape


def broadcast(operands: Sequence[Tensor], sample: Shape) -> Shape:
    return broadcast_shapes(*(x.shape for x in operands))


def listed_in_first(operands: Sequence[Tensor], sample: Shape) -> Shape:
    return operands[0].integers()


def rows_of_first(operands: Sequence[Tensor], sample: Shape) -> Shape:
    """The last axis is as long as an attribute or the second operand says."""
    width = operands[1].integers() if len(operands) > 1 else sample[-1:]
    return *operands[0].shape[:-1], *width
