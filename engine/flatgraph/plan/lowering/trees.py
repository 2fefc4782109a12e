"""Lowers ensembles of trees. A row is one task's work, so its sum has one order."""

from flatgraph.kernels.trees import ForestKernel
from flatgraph.ops.trees import TREES_AT_ONCE, Forest
from flatgraph.plan.lowering.registry import lowers
from flatgraph.plan.steps import KernelCall, Schedule
from flatgraph.trace.tensor import Tensor, TracedNode

_ROWS_AT_ONCE = 8  # where there are too few trees to walk side by side


@lowers(Forest)
def lower_forest(schedule: Schedule, node: TracedNode, op: Forest) -> bool:
    (x,), (leaves, span) = node.inputs, op.weights.array.shape
    if not op.tree_count:
        return False
    kernel = ForestKernel(
        x.dtype,
        op.aggregate,
        op.tests_equality,
        "only" if op.target_count == 1 else "each" if span == op.target_count else "some",
        *((_ROWS_AT_ONCE, 1) if op.tree_count < TREES_AT_ONCE else (1, TREES_AT_ONCE)),
    )
    tables = map(Tensor.holding, (op.nodes, op.flags, op.roots, op.weights, op.first_targets))
    parameters = x.shape[1], op.target_count, op.tree_count, leaves, span
    cost = op.target_count + op.tree_count * (2 + op.depth + 0.2 * span)
    call = KernelCall(kernel, (x, *node.outputs, *tables), parameters)
    schedule.run(node, schedule.grid(x.shape[0], 1, cost), call)
    return True
