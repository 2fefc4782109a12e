"""Rewrites of a traced block. Each keeps its meaning, and the sources of every node."""

from flatgraph.passes.fuse_maps import fuse_maps
from flatgraph.passes.fuse_products import fuse_biases, fuse_epilogues
from flatgraph.passes.layout import sink_transposes
from flatgraph.trace.tensor import TracedBlock

# The order matters: a bias and a floor go into a product's registers before maps are joined.
PASSES = (sink_transposes, fuse_biases, fuse_maps, fuse_epilogues)


def optimize(block: TracedBlock) -> TracedBlock:
    """A trace must be active: new constants are folded through it."""
    block = block.pruned()
    for rewrite in PASSES:
        block = rewrite(block).pruned()
    return block
