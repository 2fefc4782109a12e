"""The bounds on loading and running a graph, and their defaults.

Format code reads the bounds of the load in progress from `load_limits()`. A `Graph` checks its own
size and depth, so an importer needs them only to refuse before it does the work.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Integral, Real

from flatgraph.errors import InvalidArgumentError, LimitExceededError

DEFAULT_NODE_LIMIT = 250_000
DEFAULT_NESTING_LIMIT = 32
DEFAULT_MEMORY_LIMIT = 4 * 2**30
DEFAULT_STEP_LIMIT = 10.0
DEFAULT_PLAN_LIMIT = 128
DEFAULT_PLAN_MEMORY_LIMIT = 512 * 2**20

# Blocks are walked by recursion, and this many levels fit Python's stack with room to spare.
DEEPEST_NESTING = 64


def check_count(name: str, value: object, least: int, most: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        allowed = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InvalidArgumentError(f"{name} must be a whole number, {allowed}, not {value!r}")


@dataclass(frozen=True)
class RunLimits:
    memory: int = DEFAULT_MEMORY_LIMIT
    step_seconds: float = DEFAULT_STEP_LIMIT

    def __post_init__(self) -> None:
        check_count("memory_limit", self.memory, 1)
        seconds: object = self.step_seconds
        if isinstance(seconds, bool) or not isinstance(seconds, Real) or not float(seconds) > 0:
            raise InvalidArgumentError(f"step_limit must be seconds above 0, not {seconds!r}")


@dataclass(frozen=True)
class LoadLimits:
    nodes: int = DEFAULT_NODE_LIMIT
    nesting: int = DEFAULT_NESTING_LIMIT
    memory: int = DEFAULT_MEMORY_LIMIT

    def __post_init__(self) -> None:
        check_count("node_limit", self.nodes, 1)
        check_count("nesting_limit", self.nesting, 0, DEEPEST_NESTING)
        check_count("memory_limit", self.memory, 1)

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = _loading.set(self)
        try:
            yield
        finally:
            _loading.reset(token)

    def check_nodes(self, count: int) -> None:
        if count > self.nodes:
            raise LimitExceededError(
                f"the graph has at least {count} nodes once its calls are expanded, "
                f"above the node limit of {self.nodes}"
            )

    def check_nesting(self, depth: int) -> None:
        if depth > self.nesting:
            raise LimitExceededError(
                f"control flow is nested more than {self.nesting} deep, which is the nesting limit"
            )

    def check_memory(self, size: int, what: str = "the graph's weights") -> None:
        if size > self.memory:
            raise LimitExceededError(
                f"{what} would take {size} bytes, above the memory limit of {self.memory}"
            )


_loading: ContextVar[LoadLimits] = ContextVar("load limits")


def load_limits() -> LoadLimits:
    """Those of the `load` in progress, or else the defaults."""
    return _loading.get(_DEFAULTS)


_DEFAULTS = LoadLimits()
