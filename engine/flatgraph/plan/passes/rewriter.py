"""Rebuilds a block node by node, so that a pass is one function of a node."""

from collections.abc import Callable
from typing import TypeAlias

from flatgraph.ir.block import Block, Node, merged_sources
from flatgraph.ops import interruptible
from flatgraph.ops.elementwise import Map
from flatgraph.sizes import all_same, same
from flatgraph.trace.tensor import Tensor, TracedBlock, TracedNode
from flatgraph.trace.trace import active_trace

# Gets a node whose inputs are already rewritten. Returns what replaces its result, or None.
Rule: TypeAlias = Callable[["Rewriter", TracedNode], Tensor | None]


class Rewriter:
    def __init__(self, block: TracedBlock) -> None:
        self.block = block
        self._trace = active_trace()
        self.uses = block.use_counts()
        self._producers: dict[Tensor, TracedNode] = {}
        self.producer = self._producers.get

    def sole_producer(self, tensor: Tensor) -> TracedNode | None:
        """The node that makes `tensor`, if nothing but the current node reads it."""
        return self._producers.get(tensor) if self.uses[tensor] == 1 else None

    def charge(self, *nodes: TracedNode) -> None:
        """What is applied next does the work of these nodes, and the first carries its time."""
        self._trace.sources = merged_sources(*(node.sources for node in nodes))

    def run(self, rule: Rule) -> TracedBlock:
        """The block that comes of it, less what is no longer needed."""
        trace, producers = self._trace, self._producers
        emitted = trace.nodes = []
        renamed: dict[Tensor, Tensor] = {}
        for count, node in enumerate(self.block.nodes):
            if not count % 64:
                interruptible.spend()
            if not renamed.keys().isdisjoint(node.inputs):
                inputs = tuple([renamed.get(x, x) for x in node.inputs])
                node = Node(node.op, inputs, node.outputs, node.sources)
            for x in node.outputs:
                x.wide = None  # which a rewrite may replace
            seen, trace.sources = len(emitted), node.sources
            replacement = rule(self, node)
            if replacement is None:
                emitted.append(node)
            else:
                renamed[node.outputs[0]] = replacement
                self.uses[replacement] += self.uses[node.outputs[0]]
            for new in emitted[seen:]:
                producers[new.outputs[0]] = new
        if not renamed:
            return self.block
        outputs = tuple(renamed.get(output, output) for output in self.block.outputs)
        return Block(self.block.inputs, tuple(emitted), outputs).pruned()


def function_of(node: TracedNode) -> str | None:
    """Of a map that has not been fused."""
    op = node.op
    return op.instructions[0].function if type(op) is Map and len(op.instructions) == 1 else None


def number_in(x: Tensor) -> float | None:
    return float(x.value().item()) if x.constant is not None and x.size == 1 else None


def is_row(row: Tensor, x: Tensor) -> bool:
    """Whether it has one number for each position on the last axis of x."""
    return 0 < row.rank <= x.rank and same(row.shape[-1], row.size) and same(row.size, x.shape[-1])


def have_one_shape(x: Tensor, y: Tensor) -> bool:
    return all_same(x.shape, y.shape)


def is_parameter(row: Tensor, x: Tensor) -> bool:
    """Whether it is a row in any batch. Data that is one only in a batch of 1 must round alike."""
    return is_row(row, x) and (row.constant is not None or row.rank < x.rank)
