"""Builds SameDiff graphs in Python."""

from flatgraph.builder.graph_builder import GraphBuilder

__all__ = ["GraphBuilder"]
