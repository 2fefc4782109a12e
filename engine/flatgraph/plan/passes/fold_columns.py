"""Trees that are given some of the columns, as in bagging, read those where they lie."""

from dataclasses import replace

from flatgraph.ir.types import Array
from flatgraph.ops.movement import Gather
from flatgraph.ops.trees import Forest, node_record
from flatgraph.plan.passes.rewriter import Rewriter
from flatgraph.trace.tensor import Tensor, TracedNode, apply
from flatgraph.trace.trace import active_trace


def fold_columns(rewriter: Rewriter, node: TracedNode) -> Tensor | None:
    forest = node.op
    # Symmetric trees copy their columns anyway.
    if not isinstance(forest, Forest) or forest.levels is not None:
        return None
    gather = rewriter.producer(node.inputs[0])
    if gather is None or gather.op != Gather(1):
        return None
    x, indices = gather.inputs
    if indices.constant is None or indices.rank != 1:
        return None
    columns = indices.value()
    width = int(columns.max()) + 1
    if columns.min() < 0 or width > min(x.shape[1], 2**31):
        return None

    def renumbered() -> Array:
        nodes = forest.nodes.array.copy()
        records = nodes.view(node_record(forest.dtype))
        records["feature"] = columns[records["feature"]]
        return nodes

    nodes = active_trace().derive("renumbered", (forest.nodes, indices.constant), renumbered)
    rewriter.charge(node, gather)
    return apply(replace(forest, nodes=nodes, feature_count=width), x)
