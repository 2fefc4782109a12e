"""Ops that libnd4j has for other work than running a model."""

from flatgraph.formats.samediff.rules.registry import leave_out

leave_out(
    "a helper of t-SNE and nearest-neighbour trees",
    "barnes_edge_forces",
    "barnes_gains",
    "barnes_symmetrized",
    "cell_contains",
    "knn_mindistance",
)
leave_out(
    "gradient compression for distributed training",
    "decode_bitmap",
    "decode_threshold",
    "encode_bitmap",
    "encode_threshold",
)
leave_out("it prints to the console, for debugging", "print_affinity", "print_variable")
leave_out("only training uses it", "broadcastgradientargs")
leave_out("an example op from libnd4j's tests", "firas_sparse")
