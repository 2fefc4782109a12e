"""Counts a primitive's arithmetic from its shapes, as it is defined and not as a kernel does it."""

import math
from collections.abc import Iterable, Sequence

from flatgraph.errors import Error
from flatgraph.ir.types import ABSENT
from flatgraph.ops.creation import Iota, Literal
from flatgraph.ops.elements import GetElement, SetElement
from flatgraph.ops.elementwise import CheckDivisor, Map
from flatgraph.ops.movement import Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose
from flatgraph.ops.products import Conv, MatMul
from flatgraph.ops.reductions import ArgReduce, Reduce, RunningSum, Softmax
from flatgraph.ops.scatter import Scatter
from flatgraph.ops.windows import Pool
from flatgraph.trace.interpreter import Interpreter
from flatgraph.trace.operations import LoadedNode
from flatgraph.trace.tensor import Tensor, TracedNode, ValueNeeded
from flatgraph.trace.trace import Trace

_MOVES = Broadcast, Concat, Gather, GetElement, Pad, Reshape, SetElement, Slice, Transpose
_MOST_PRIMITIVES = 10_000  # for one node in NumPy
_MOVING_FUNCTIONS = "cast", "where"
_PER_SOFTMAX_ELEMENT = 5  # the maximum, a difference, exp, the sum and a quotient


def count_flops(node: TracedNode) -> int | None:
    """Of a node as traced, before any pass. None where shapes do not tell: trees, a plug-in."""
    op, operands = node.op, node.inputs
    if isinstance(op, (*_MOVES, CheckDivisor, Iota, Literal)):
        return 0
    if isinstance(op, MatMul):
        return 2 * node.outputs[0].size * operands[0].shape[-1]
    if isinstance(op, Conv):
        return 2 * node.outputs[0].size * math.prod(operands[1].shape[:-1])
    if isinstance(op, Map):
        functions = sum(step.function not in _MOVING_FUNCTIONS for step in op.instructions)
        return node.outputs[0].size * functions
    if isinstance(op, Reduce | ArgReduce | RunningSum):
        return operands[0].size
    if isinstance(op, Scatter):
        return 0 if op.how == "assign" else operands[2].size
    if isinstance(op, Softmax):
        return _PER_SOFTMAX_ELEMENT * operands[0].size
    if isinstance(op, Pool):
        return node.outputs[0].size * math.prod(op.window.sizes)
    return None


def count_rule_flops(node: LoadedNode, operands: Sequence[Tensor], run: Trace) -> int | None:
    """Of a node that `run` gives to NumPy. None if its rule must look at its data."""
    if any(x.dtype.hasobject for x in operands):
        return None
    # The second time its integers are known, since they may be shapes or axes.
    data = {x for x in operands if x.dtype != ABSENT}
    for hidden in filter(None, (data, {x for x in data if x.kind == "float"})):
        given = [Tensor(x.type) if x in hidden else x for x in operands]
        with Trace(run.memory_limit, None, run.step_limit, run.deadline).active() as trace:
            trace.nodes_left = _MOST_PRIMITIVES
            try:
                Interpreter(trace, run.deadline).expand(node, given)
            except (ValueNeeded, Error):
                continue
        return total(map(count_flops, trace.nodes))
    return None


def total(counts: Iterable[int | None]) -> int | None:
    listed = list(counts)
    known = [count for count in listed if count is not None]  # to test a size would add a guard
    return sum(known) if len(known) == len(listed) else None
