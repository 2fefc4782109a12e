"""Traces one step of a recurrence, for the tape to repeat along a sequence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from flatgraph.ir.block import Block, Node
from flatgraph.ir.types import TensorType
from flatgraph.trace.control import Control
from flatgraph.trace.tensor import Tensor, TracedBlock
from flatgraph.trace.trace import active_trace


@dataclass(frozen=True, eq=False)
class Scan(Control):
    """Operands: the sequences, the first states, then what else the body reads.

    The body takes a row of each sequence in their place, and its first results are the next
    states. The scan gives each of the body's results for every step, along a new first axis.
    """

    body: TracedBlock
    sequence_count: int
    state_count: int
    is_backward: bool

    @property
    def blocks(self) -> tuple[TracedBlock, ...]:
        return (self.body,)


def traced_scan(
    step: Callable[..., Sequence[Tensor]],
    sequences: Sequence[Tensor],
    states: Sequence[Tensor],
    is_backward: bool,
) -> list[Tensor] | None:
    """None if the step changes the type of a state, or gives something empty."""
    trace, length = active_trace(), sequences[0].shape[0]
    rows = [Tensor(TensorType(x.dtype, x.shape[1:])) for x in sequences]
    before = [Tensor(x.type) for x in states]
    outer, trace.nodes = trace.nodes, []
    try:
        results, nodes = tuple(step(*rows, *before)), tuple(trace.nodes)
    finally:
        trace.nodes = outer
    is_steady = all(old.type == new.type for old, new in zip(before, results, strict=False))
    if not is_steady or not all(x.size for x in results):
        return None
    inside = {*rows, *before, *(x for node in nodes for x in node.outputs)}
    read = (*(x for node in nodes for x in node.inputs), *results)
    captured = tuple(dict.fromkeys(x for x in read if x not in inside and x.constant is None))
    body = Block((*rows, *before, *captured), nodes, results)
    stacked = [Tensor(TensorType(x.dtype, (length, *x.shape))) for x in results]
    for x in stacked:
        trace.check_size(x.type)
    scan = Scan(body, len(rows), len(before), is_backward)
    trace.nodes.append(Node(scan, (*sequences, *states, *captured), tuple(stacked), trace.sources))
    return stacked
