"""Traces as much of a block as its input shapes decide.

Where a result's shape depends on values, tracing cannot go on. The nodes that ask for values then
run in NumPy, and the rest of the block is a later stage, planned once their shapes are seen.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from flatgraph.ir.block import Block
from flatgraph.trace.interpreter import Interpreter, Scope
from flatgraph.trace.operations import LoadedBlock, LoadedNode, Symbol
from flatgraph.trace.tensor import Tensor, ValueNeeded


@dataclass(frozen=True, eq=False)
class Sequel:
    """What follows a stage. Its blocks read `known`, the stage's `results`, and earlier values."""

    results: tuple[Symbol, ...]
    known: Mapping[Symbol, Tensor]
    in_numpy: LoadedBlock
    rest: LoadedBlock


def trace_stage(
    interpreter: Interpreter, block: LoadedBlock, inputs: list[Tensor]
) -> tuple[list[Tensor], Sequel | None]:
    """Traces into the interpreter's trace. Returns what the stage must give out."""
    trace, scope = interpreter.trace, Scope(block, inputs)
    given = set(block.inputs)
    blocked: list[LoadedNode] = []
    later: list[LoadedNode] = []
    unknown: set[Symbol] = set()
    for node in block.nodes:
        if unknown.isdisjoint(node.inputs):
            mark = len(trace.nodes)
            try:
                scope.finish(node, interpreter.expand(node, [scope[s] for s in node.inputs]))
                continue
            except ValueNeeded:
                del trace.nodes[mark:]
                blocked.append(node)
        else:
            later.append(node)
        unknown.update(symbol for symbol in node.outputs if symbol not in given)

    if not blocked:
        return [scope[symbol] for symbol in block.outputs], None

    read_now = tuple(dict.fromkeys(s for node in blocked for s in node.inputs))
    made_later = {s for node in later for s in node.outputs} - given
    wanted = dict.fromkeys([*(s for node in later for s in node.inputs), *block.outputs])
    read_later = tuple(s for s in wanted if s not in made_later)
    carried = {s: scope[s] for s in (*read_now, *read_later) if s not in unknown}
    sequel = Sequel(
        results=tuple(s for s, x in carried.items() if x.constant is None and s not in given),
        known={s: x for s, x in carried.items() if x.constant is not None},
        in_numpy=Block(read_now, tuple(blocked), tuple(s for s in read_later if s in unknown)),
        rest=Block(read_later, tuple(later), block.outputs),
    )
    return [carried[symbol] for symbol in sequel.results], sequel
