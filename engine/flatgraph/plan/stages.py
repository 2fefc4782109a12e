"""Traces as much of a block as its input shapes decide.

Where a result's shape depends on values, tracing cannot go on. The nodes that ask for values then
run in NumPy, and the rest of the block is a later stage, planned once their shapes are seen. A
branch whose sides differ in shape goes to that stage too, which is then planned for each outcome.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from flatgraph.ir.block import Block
from flatgraph.ir.types import BOOL
from flatgraph.trace.control import If, PredicateNeeded
from flatgraph.trace.interpreter import Interpreter, Scope
from flatgraph.trace.operations import Composite, LoadedBlock, LoadedNode, Symbol
from flatgraph.trace.tensor import Tensor, ValueNeeded

# Each stage costs memory in proportion to the whole graph. Past these, the rest runs in NumPy.
_MOST_STAGES = 48
# Bounds the memory that planning takes. A node past it, a long unrolled loop say, runs in NumPy.
MOST_PRIMITIVES = 200_000


@dataclass(frozen=True, eq=False)
class Sequel:
    """What follows a stage. Its blocks read `known`, the stage's `results`, and earlier values."""

    results: tuple[Symbol, ...]
    known: Mapping[Symbol, Tensor]
    in_numpy: LoadedBlock
    # Predicates: `rest` is planned for their values, not for their shapes alone.
    pinned: tuple[Symbol, ...]
    rest: LoadedBlock


def trace_stage(
    interpreter: Interpreter, block: LoadedBlock, inputs: list[Tensor], depth: int
) -> tuple[list[Tensor], Sequel | None]:
    """Traces into the interpreter's trace. Returns what the stage must give out."""
    trace, scope = interpreter.trace, Scope(block, inputs)
    given = set(block.inputs)
    blocked: list[LoadedNode] = []
    later: list[LoadedNode] = []
    pinned: dict[Symbol, None] = {}
    unknown: set[Symbol] = set()
    made_later: set[Symbol] = set()
    trace.nodes_left = MOST_PRIMITIVES
    for node in block.nodes:
        goes_later = True
        if unknown.isdisjoint(node.inputs):
            mark, operands = len(trace.nodes), [scope[symbol] for symbol in node.inputs]
            try:
                scope.finish(node, interpreter.expand(node, operands))
                continue
            except ValueNeeded as need:
                del trace.nodes[mark:]
                goes_later = (
                    isinstance(need, PredicateNeeded)
                    and need.predicate is operands[0]
                    and isinstance(node.op, If)
                    and operands[0].dtype == BOOL  # any other type has more values than two
                )
                if goes_later and depth < _MOST_STAGES:
                    pinned[node.inputs[0]] = None
        elif isinstance(node.op, Composite) and node.op.in_numpy:
            goes_later = not made_later.isdisjoint(node.inputs)
        goes_later &= depth < _MOST_STAGES
        results = [symbol for symbol in node.outputs if symbol not in given]
        (later if goes_later else blocked).append(node)
        unknown.update(results)
        made_later.update(results if goes_later else ())
    trace.nodes_left = math.inf  # for the passes

    if not blocked and not later:
        return [scope[symbol] for symbol in block.outputs], None

    read_now = tuple(dict.fromkeys(s for n in blocked for s in n.inputs if s not in unknown))
    wanted = dict.fromkeys([*(s for node in later for s in node.inputs), *block.outputs])
    read_later = tuple(s for s in wanted if s not in made_later)
    carried = {s: scope[s] for s in (*read_now, *read_later) if s not in unknown}
    sequel = Sequel(
        results=tuple(s for s, x in carried.items() if x.constant is None and s not in given),
        known={s: Tensor(x.type, x.constant.settled()) for s, x in carried.items() if x.constant},
        in_numpy=Block(read_now, tuple(blocked), tuple(s for s in read_later if s in unknown)),
        pinned=tuple(pinned),
        rest=Block(read_later, tuple(later), block.outputs),
    )
    return [carried[symbol] for symbol in sequel.results], sequel
