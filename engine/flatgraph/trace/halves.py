"""Floats of 16 bits are stored, and never computed in.

Arithmetic on them is recorded in float32, and its result is cast back. That half tensor remembers
the float32 one as its `wide`, which the next op reads instead. So the cast is dead unless the value
is an output, or is handed to a loop, a branch or NumPy, and the passes see a graph of float32.
ONNX Runtime does the same, and graphs rely on it not to overflow.
"""

from collections.abc import Sequence

from flatgraph.ir.types import FLOAT32, TensorType, is_half
from flatgraph.ops.attention import Attention
from flatgraph.ops.elements import GetElement, SetElement
from flatgraph.ops.elementwise import Map
from flatgraph.ops.movement import Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose
from flatgraph.ops.primitive import Primitive
from flatgraph.ops.products import Conv, MatMul
from flatgraph.ops.reductions import ArgReduce, Normalize, Reduce, RunningSum, Softmax
from flatgraph.ops.scatter import Scatter
from flatgraph.ops.windows import Pool
from flatgraph.trace.tensor import Tensor, apply

_ARITHMETIC = (
    *(Map, MatMul, Conv, Pool, Attention),
    *(Reduce, ArgReduce, RunningSum, Softmax, Normalize),
)
_MOVES = Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose, GetElement, SetElement, Scatter


def in_float32(op: Primitive, type: TensorType, operands: Sequence[Tensor]) -> Tensor | None:
    """For an op with a half operand. None if it is to be applied as it is."""
    if isinstance(op, Map):
        if any(step.function == "cast" for step in op.instructions):
            return None
        steps = op.instructions
        op = Map(tuple(s._replace(dtype=FLOAT32) if is_half(s.dtype) else s for s in steps))
    computes = isinstance(op, _ARITHMETIC) or (isinstance(op, Scatter) and op.how != "assign")
    # A table, a list or a decoder's cache stays as it is stored while its elements are moved.
    if not computes and not (isinstance(op, _MOVES) and operands[0].wide is not None):
        return None
    wide = (x.astype(FLOAT32) if is_half(x.dtype) else x for x in operands)
    return apply(op, *wide).astype(type.dtype)
