"""Loads computation graphs and runs them on the CPU, timing every node."""

from flatgraph.builder import GraphBuilder
from flatgraph.errors import (
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    LimitExceededError,
    UnsupportedError,
)
from flatgraph.executor import Executor
from flatgraph.flat_requests import execute
from flatgraph.formats import load
from flatgraph.graph import Graph
from flatgraph.plugins import register_op
from flatgraph.result import Result, Timing

__all__ = [
    "DeadlineExceededError",
    "Error",
    "Executor",
    "Graph",
    "GraphBuilder",
    "InvalidArgumentError",
    "LimitExceededError",
    "Result",
    "Timing",
    "UnsupportedError",
    "execute",
    "load",
    "register_op",
]
