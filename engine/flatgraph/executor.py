"""Runs a graph."""

import math
import os
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Literal

import numpy as np

from flatgraph.errors import InvalidArgumentError, LimitExceededError
from flatgraph.feeds import conform
from flatgraph.graph import Graph
from flatgraph.ir.types import STRING, Array
from flatgraph.result import Result
from flatgraph.runtime.reference import run_reference
from flatgraph.trace.deadline import NO_DEADLINE, Cancellation, Deadline
from flatgraph.trace.interpreter import Panic
from flatgraph.trace.operations import LoadedBlock

if TYPE_CHECKING:
    from flatgraph.runtime.compiled import CompiledBackend

DEFAULT_MEMORY_LIMIT = 4 * 2**30
_MOST_THREADS = 1024


class Executor:
    """Runs one graph. Threads may share it: each run has its own memory.

    >>> executor = Executor(flatgraph.load("digits.fb"))
    >>> executor.run({"image": x})["digit"]
    """

    def __init__(
        self,
        graph: Graph,
        threads: int | None = None,
        backend: Literal["jit", "reference"] = "jit",
        *,
        memory_limit: int = DEFAULT_MEMORY_LIMIT,
    ) -> None:
        if not isinstance(graph, Graph):
            raise InvalidArgumentError("an Executor takes a Graph: call flatgraph.load first")
        if threads is not None and not (
            isinstance(threads, int | Integral) and 1 <= threads <= _MOST_THREADS
        ):
            raise InvalidArgumentError(
                f"threads must be from 1 to {_MOST_THREADS}, not {threads!r}"
            )
        if backend not in ("jit", "reference"):
            raise InvalidArgumentError(f'backend must be "jit" or "reference", not {backend!r}')
        self.graph = graph
        self.threads = int(threads or _usable_cores())
        self._memory_limit = memory_limit
        self._dtypes = {n: v.dtype for n, v in graph.variables.items() if v.dtype != STRING}
        self._compiled: CompiledBackend | None = None
        if backend == "jit":
            from flatgraph.runtime import compiled  # numba is slow to import, and clients need none

            self._compiled = compiled.CompiledBackend(self.threads, memory_limit)

    def run(
        self,
        inputs: Mapping[str, object] | None = None,
        outputs: Iterable[str] | None = None,
        timeout: float | None = None,
        *,
        seed: int | None = None,
        panic: Panic | None = None,
        _cancellation: Cancellation | None = None,
    ) -> Result:
        """Any variable may be among the `inputs`, weights too, for this run alone.

        `outputs` defaults to `graph.outputs`. `timeout` is in seconds. A `seed` makes random
        ops repeatable. With `panic`, the first node whose result has a NaN ("nan"), an infinity
        ("inf") or either ("any") is an error; such a run is not compiled.
        """
        is_endless = timeout is None and _cancellation is None
        deadline = NO_DEADLINE if is_endless else Deadline(_checked(timeout), _cancellation)
        wanted = () if outputs is None else (outputs,) if type(outputs) is str else tuple(outputs)
        fed = {} if inputs is None else inputs
        if type(fed) is not dict and not isinstance(fed, Mapping):
            raise InvalidArgumentError("the inputs must be a mapping of names to arrays")
        key: list[object] = [wanted]
        arrays: list[Array] = []
        try:
            for name, value in fed.items():
                if (
                    type(value) is np.ndarray
                    and value.dtype is self._dtypes.get(name)
                    and (flags := value.flags).c_contiguous
                    and flags.aligned
                ):
                    array = value
                else:
                    array = conform(name, value, self.graph.variable(name).dtype)
                arrays.append(array)
                key += name, array.dtype, array.shape

            def extract() -> LoadedBlock:
                names = dict.fromkeys(wanted) or self.graph.choose_outputs(fed)
                return self.graph._extract(fed, names)

            if self._compiled is None or panic is not None:
                if panic not in (None, "nan", "inf", "any"):
                    raise InvalidArgumentError(f'panic is "nan", "inf" or "any", not {panic!r}')
                return run_reference(extract(), arrays, self._memory_limit, deadline, seed, panic)
            return self._compiled.run(tuple(key), extract, arrays, deadline, seed)
        except MemoryError as error:
            raise LimitExceededError("out of memory") from error


def _checked(timeout: float | None) -> float | None:
    if timeout is not None and (not isinstance(timeout, float | Real) or math.isnan(timeout)):
        raise InvalidArgumentError(f"the timeout must be a number of seconds, not {timeout!r}")
    return timeout


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
