"""Which of the user's nodes read which, through branches, loops and calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from flatgraph.ir.block import Source
from flatgraph.ops import interruptible
from flatgraph.trace.control import If
from flatgraph.trace.operations import LoadedBlock, Symbol

# What a value comes from: nodes, and the request's inputs by name. A weight comes from nothing.
Origins: TypeAlias = dict[Source | str, None]


@dataclass
class Place:
    inside: Source | None
    reads: Origins = field(default_factory=dict)


class Wiring:
    """A node with blocks comes after the nodes inside them, and reads their results."""

    def __init__(self, block: LoadedBlock, input_names: Sequence[str]) -> None:
        self.places: dict[Source, Place] = {}
        self.outputs = self._walk(block, [{name: None} for name in input_names], None)

    def _walk(
        self, block: LoadedBlock, inputs: Sequence[Origins], inside: Source | None
    ) -> list[Origins]:
        given: dict[Symbol, Origins] = dict(zip(block.inputs, inputs, strict=False))
        origins = dict(given)
        for node in block.nodes:
            interruptible.spend()
            operands = [origins.get(symbol, {}) for symbol in node.inputs]
            read = operands
            if node.op.blocks:
                first, holder = int(isinstance(node.op, If)), next(iter(node.sources), inside)
                read = operands[:first]
                for inner in node.op.blocks:
                    read += self._walk(inner, operands[first:], holder)
            made: Origins = {origin: None for each in read for origin in each}
            # One node may stand for several, as a loop does for its Merges. The first is its name.
            for source in reversed(node.sources):
                place = self.places.pop(source, None) or Place(None if inside is source else inside)
                place.reads |= {origin: None for origin in made if origin is not source}
                self.places[source], made = place, {source: None}
            origins |= {symbol: made for symbol in node.outputs if symbol not in given}
        return [origins.get(symbol, {}) for symbol in block.outputs]
