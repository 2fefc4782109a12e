"""Rebuilds a block node by node, so that a pass is one function of a node."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from flatgraph.ir.block import Block, merged_sources
from flatgraph.ops import pieces
from flatgraph.trace.tensor import Tensor, TracedBlock, TracedNode, active_trace

# Gets a node whose inputs are already rewritten. Returns what replaces its result, or None.
Rule: TypeAlias = Callable[["Rewriter", TracedNode], Tensor | None]


class Rewriter:
    def __init__(self, block: TracedBlock) -> None:
        self._block = block
        self._trace = active_trace()
        self._uses = block.use_counts()
        self._producers: dict[Tensor, TracedNode] = {}

    def producer(self, tensor: Tensor) -> TracedNode | None:
        return self._producers.get(tensor)

    def sole_producer(self, tensor: Tensor) -> TracedNode | None:
        """The node that makes `tensor`, if nothing but the current node reads it."""
        return self._producers.get(tensor) if self._uses[tensor] == 1 else None

    def charge(self, *nodes: TracedNode) -> None:
        """What is applied next does the work of these nodes, and the first carries its time."""
        self._trace.sources = merged_sources(*(node.sources for node in nodes))

    def run(self, rule: Rule) -> TracedBlock:
        emitted = self._trace.nodes = []
        renamed: dict[Tensor, Tensor] = {}
        for node in self._block.nodes:
            pieces.spend()
            if any(operand in renamed for operand in node.inputs):
                node = replace(node, inputs=tuple(renamed.get(x, x) for x in node.inputs))
            seen, self._trace.sources = len(emitted), node.sources
            replacement = rule(self, node)
            if replacement is None:
                emitted.append(node)
            else:
                renamed[node.outputs[0]] = replacement
                self._uses[replacement] += self._uses[node.outputs[0]]
            self._producers.update((new.outputs[0], new) for new in emitted[seen:])
        outputs = tuple(renamed.get(output, output) for output in self._block.outputs)
        return Block(self._block.inputs, tuple(emitted), outputs)
