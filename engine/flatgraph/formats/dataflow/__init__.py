"""TensorFlow 1's control flow, which SameDiff shares, turned into `If` and `While`."""

from collections.abc import Sequence

from flatgraph.formats.dataflow.branches import structure_branches
from flatgraph.formats.dataflow.loops import structure_loops
from flatgraph.formats.dataflow.markers import ordered
from flatgraph.trace.operations import LoadedNode


def structure(nodes: Sequence[LoadedNode]) -> list[LoadedNode]:
    """From nodes in any order, with markers, to nodes that can run in order, without."""
    return structure_branches(ordered(structure_loops(nodes)))
