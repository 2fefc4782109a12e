"""Joins chains of elementwise nodes, so that what passes between them stays in registers."""

from dataclasses import dataclass, field

from flatgraph.ir.block import Block, Node, merged_sources
from flatgraph.ops import interruptible
from flatgraph.ops.elementwise import Instruction, Map
from flatgraph.plan.coverage import has_map_kernel
from flatgraph.sizes import same
from flatgraph.trace.tensor import Tensor, TracedBlock, TracedNode

# Bounds the time to compile one kernel.
_MOST_NODES = 48


@dataclass(eq=False)
class _Group:
    """Nodes in reverse order. Only the first one's result is seen from outside."""

    nodes: list[TracedNode] = field(default_factory=list)


def fuse_maps(block: TracedBlock) -> TracedBlock:
    # Going backward, a node joins a group if all its readers are in that group. So both arms of
    # x * sigmoid(x) come together, and x with them.
    readers: dict[Tensor, set[_Group | None]] = {output: {None} for output in block.outputs}
    kept: list[TracedNode | _Group] = []
    for node in reversed(block.nodes):
        interruptible.spend()
        group = None
        if has_map_kernel(node):
            group = _group_to_join(node, readers[node.outputs[0]]) or _Group()
            if not group.nodes:
                kept.append(group)
            group.nodes.append(node)
        else:
            kept.append(node)
        for operand in node.inputs:
            readers.setdefault(operand, set()).add(group)
    nodes = (_joined(x.nodes[::-1]) if isinstance(x, _Group) else x for x in reversed(kept))
    return Block(block.inputs, tuple(nodes), block.outputs)


def _group_to_join(node: TracedNode, readers: set[_Group | None]) -> _Group | None:
    group = next(iter(readers))
    if len(readers) > 1 or group is None or len(group.nodes) >= _MOST_NODES:
        return None
    # A result that is broadcast later would be computed again for every copy.
    return group if same(group.nodes[0].outputs[0].size, node.outputs[0].size) else None


def _joined(nodes: list[TracedNode]) -> TracedNode:
    interruptible.spend()
    if len(nodes) == 1:
        return nodes[0]
    inside = {node.outputs[0] for node in nodes}
    inputs = tuple(dict.fromkeys(x for node in nodes for x in node.inputs if x not in inside))
    registers = {tensor: index for index, tensor in enumerate(inputs)}
    instructions: list[Instruction] = []
    for node in nodes:
        assert isinstance(node.op, Map)
        local = [registers[operand] for operand in node.inputs]
        node.op.append_to(instructions, local, len(inputs))
        registers[node.outputs[0]] = local[-1]
    sources = merged_sources(*(node.sources for node in nodes))
    return Node(Map(tuple(instructions)), inputs, nodes[-1].outputs, sources)
