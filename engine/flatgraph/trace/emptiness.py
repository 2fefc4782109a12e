"""Which primitives may be planned for tensors that are empty in some runs.

Elsewhere an empty tensor is a constant, and a guard keeps every other tensor from being empty.
"""

from collections.abc import Sequence

from flatgraph.ir.types import TensorType
from flatgraph.ops.creation import Iota
from flatgraph.ops.elementwise import CheckDivisor, Map
from flatgraph.ops.movement import Broadcast, Concat, Gather, Reshape, Slice, Transpose
from flatgraph.ops.primitive import Primitive
from flatgraph.ops.rankings import NonZero, TopK
from flatgraph.ops.regions import RoiAlign
from flatgraph.ops.scatter import Scatter
from flatgraph.sizes import is_zero
from flatgraph.trace.derived import empty, is_open_and_empty
from flatgraph.trace.tensor import Tensor

# With nothing to write, their steps have no tasks. With nothing to read, they read nothing.
_TAKE_EMPTY = (
    *(Map, CheckDivisor, Iota, Reshape, Transpose, Broadcast, Slice, Concat),
    *(Gather, Scatter, NonZero, TopK, RoiAlign),
)


def gives_nothing(op: Primitive, result: TensorType) -> bool:
    return any(map(is_zero, result.shape)) if isinstance(op, _TAKE_EMPTY) else 0 in result.shape


def emptied(op: Primitive, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """With a constant for each that a count has left empty, unless the op can take it as it is."""
    if isinstance(op, _TAKE_EMPTY):
        return tuple(operands)
    return tuple([empty(x.type) if _is_left_empty(x) else x for x in operands])


def _is_left_empty(x: Tensor) -> bool:
    return x.constant is None and not is_open_and_empty(x) and 0 in x.shape
