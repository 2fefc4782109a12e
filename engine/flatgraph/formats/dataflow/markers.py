"""The dataflow ops, which stand in a graph only until it is structured; and node order."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from flatgraph.errors import InvalidArgumentError, quoted_list
from flatgraph.limits import load_limits
from flatgraph.trace.operations import LoadedNode, Missing


@dataclass(frozen=True)
class Marker(Missing):
    """One that fits no branch or loop stays behind, and then reads as an op that we lack."""

    frame: object = None


SWITCH = Marker("Switch")  # (data, predicate) to (if false, if true)
MERGE = Marker("Merge of values that no one predicate chooses between")
# (data, other) to the data. It waits for the other only if that is live wherever the data is.
AFTER_IF_LIVE = Marker("Merge with a control input")
EXIT = Marker("Exit outside a loop")
NEXT_ITERATION = Marker("NextIteration outside a loop")


def enter(frame: object) -> Marker:
    return Marker("Enter", frame)


def check_nesting(depth: int) -> None:
    load_limits().check_nesting(depth)


def ordered(nodes: Sequence[LoadedNode]) -> list[LoadedNode]:
    """In an order that can run, and otherwise as given."""
    producers = {symbol: position for position, node in enumerate(nodes) for symbol in node.outputs}
    readers: list[list[int]] = [[] for _ in nodes]
    waiting = []
    for position, node in enumerate(nodes):
        awaited = {producers[symbol] for symbol in node.inputs if symbol in producers}
        waiting.append(len(awaited))
        for producer in awaited:
            readers[producer].append(position)
    ready = [position for position, count in enumerate(waiting) if not count]
    order = []
    while ready:
        position = heapq.heappop(ready)
        order.append(nodes[position])
        for reader in readers[position]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        stuck = (
            s.name for n, count in zip(nodes, waiting, strict=True) if count for s in n.sources
        )
        raise InvalidArgumentError(f"the graph has a cycle, in or before {quoted_list(stuck)}")
    return order
