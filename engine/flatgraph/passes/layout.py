"""Moves transposes down through elementwise work until they meet and cancel.

Importers wrap each channels-first convolution or pooling in a pair of transposes. After this pass
a whole network runs channels-last, with one transpose at each end.
"""

from flatgraph.ops.elementwise import Map
from flatgraph.ops.movement import Transpose
from flatgraph.ops.primitive import padded_shape
from flatgraph.passes.rewriter import Rewriter
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, TracedBlock, TracedNode, apply


def sink_transposes(block: TracedBlock) -> TracedBlock:
    return Rewriter(block).run(_sink)


def _sink(rewriter: Rewriter, node: TracedNode) -> Tensor | None:
    transposed = {
        operand: (producer.inputs[0], producer.op.order)
        for operand in node.inputs
        if (producer := rewriter.producer(operand)) and isinstance(producer.op, Transpose)
    }
    if not transposed:
        return None
    first, (source, order) = next(iter(transposed.items()))
    if isinstance(node.op, Transpose):
        return fn.transpose(source, [order[axis] for axis in node.op.order])
    if not isinstance(node.op, Map) or first.shape != node.outputs[0].shape:
        return None

    def is_free_to_move(x: Tensor) -> bool:
        if x in transposed:
            return transposed[x][1] == order
        return x.constant is not None or sum(size != 1 for size in x.shape) <= 1

    def moved_back(x: Tensor) -> Tensor:
        if x in transposed:
            return transposed[x][0]
        if not x.rank:
            return x
        inverse = sorted(range(len(order)), key=order.__getitem__)
        return fn.transpose(fn.reshape(x, padded_shape(x.shape, len(order))), inverse)

    if not all(map(is_free_to_move, node.inputs)):
        return None
    result = apply(node.op, *map(moved_back, node.inputs))
    rewriter.charge(rewriter.producer(first) or node)
    return fn.transpose(result, order)
