"""Turns each primitive into kernel calls, one file a family."""

from collections.abc import Callable

from flatgraph.ops import interruptible
from flatgraph.ops.creation import Iota, Literal
from flatgraph.ops.elements import GetElement, SetElement
from flatgraph.ops.elementwise import CheckDivisor, Map
from flatgraph.ops.movement import Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose
from flatgraph.ops.primitive import Primitive
from flatgraph.ops.products import Conv, FusedProduct, MatMul, WideningMatMul
from flatgraph.ops.reductions import ArgReduce, Normalize, Reduce, RunningSum, Softmax
from flatgraph.ops.scatter import Scatter
from flatgraph.ops.trees import Forest
from flatgraph.ops.windows import Pool
from flatgraph.plan.lowering import (
    control,
    convolutions,
    creation,
    elements,
    elementwise,
    movement,
    reductions,
    scatter,
    trees,
)
from flatgraph.plan.steps import NumpyStep, Schedule
from flatgraph.trace.control import Choice, Loop
from flatgraph.trace.scans import Scan
from flatgraph.trace.tensor import TracedNode
from flatgraph.trace.trace import active_trace

# Each takes the schedule, the node and its op, and says whether it had a kernel for them.
_LOWERINGS: dict[type[Primitive], Callable[..., bool]] = {
    Literal: creation.lower_literal,
    Iota: creation.lower_iota,
    Map: elementwise.lower_map,
    CheckDivisor: elementwise.lower_check_divisor,
    Reshape: movement.lower_reshape,
    Transpose: movement.lower_transpose,
    Broadcast: movement.lower_broadcast,
    Slice: movement.lower_slice,
    Concat: movement.lower_concat,
    Pad: movement.lower_pad,
    Gather: movement.lower_gather,
    Scatter: scatter.lower_scatter,
    GetElement: elements.lower_get,
    SetElement: elements.lower_set,
    MatMul: convolutions.lower_product,
    WideningMatMul: convolutions.lower_product,
    Conv: convolutions.lower_product,
    FusedProduct: convolutions.lower_product,
    Reduce: reductions.lower_reduce,
    ArgReduce: reductions.lower_reduce,
    RunningSum: reductions.lower_reduce,
    Softmax: reductions.lower_softmax,
    Normalize: reductions.lower_normalize,
    Pool: reductions.lower_pool,
    Forest: trees.lower_forest,
}


def lower(schedule: Schedule, node: TracedNode) -> None:
    interruptible.spend()
    active_trace().sources = node.sources  # so that a pin names this node
    lowering = _LOWERINGS.get(type(node.op))
    if isinstance(node.op, Choice):
        control.lower_choice(lower, schedule, node, node.op)
    elif isinstance(node.op, Loop):
        control.lower_loop(lower, schedule, node, node.op)
    elif isinstance(node.op, Scan):
        control.lower_scan(lower, schedule, node, node.op)
    elif lowering is None or not lowering(
        schedule, movement.without_repeats(schedule, node), node.op
    ):
        schedule.steps.append(NumpyStep(node))
