"""Runs a graph."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from flatgraph.declared_shapes import DeclaredShapes, Entry
from flatgraph.errors import InvalidArgumentError, LimitExceededError
from flatgraph.feeds import conform
from flatgraph.graph import Graph
from flatgraph.ir.types import STRING, Array, Precision, TensorType
from flatgraph.limits import (
    DEFAULT_MEMORY_LIMIT,
    DEFAULT_PLAN_LIMIT,
    DEFAULT_PLAN_MEMORY_LIMIT,
    DEFAULT_STEP_LIMIT,
    RunLimits,
    check_count,
)
from flatgraph.machine import fit_blas_to_quota, usable_cores
from flatgraph.profiling.profile import DEFAULT_WARM_UPS, Profile
from flatgraph.result import Result
from flatgraph.runtime.reference import run_reference
from flatgraph.trace.deadline import NO_DEADLINE, Allowance, Cancellation, Deadline
from flatgraph.trace.interpreter import Panic
from flatgraph.trace.operations import LoadedBlock

if TYPE_CHECKING:
    from flatgraph.runtime.compiled import CompiledBackend

_WARM_UP_SECONDS = 0.25
_MOST_THREADS = 1024
_MOST_BLOCKS = 8  # kept for the next shape of the same inputs and outputs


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
        precision: Precision = "float32",
        memory_limit: int = DEFAULT_MEMORY_LIMIT,
        step_limit: float = DEFAULT_STEP_LIMIT,
        plan_limit: int = DEFAULT_PLAN_LIMIT,
        plan_memory_limit: int = DEFAULT_PLAN_MEMORY_LIMIT,
    ) -> None:
        if not isinstance(graph, Graph):
            raise InvalidArgumentError("an Executor takes a Graph: call flatgraph.load first")
        if threads is not None:
            check_count("threads", threads, 1, _MOST_THREADS)
        check_count("plan_limit", plan_limit, 1)
        check_count("plan_memory_limit", plan_memory_limit, 0)
        if backend not in ("jit", "reference"):
            raise InvalidArgumentError(f'backend must be "jit" or "reference", not {backend!r}')
        if precision not in ("float32", "bfloat16"):
            raise InvalidArgumentError(f'precision is "float32" or "bfloat16", not {precision!r}')
        self.graph = graph
        self._blocks: dict[tuple[Any, ...], LoadedBlock] = {}
        self.threads = int(threads or min(usable_cores(), _MOST_THREADS))
        self._limits = RunLimits(memory_limit, step_limit)
        self._declared_shapes = DeclaredShapes(graph, self._limits)
        fit_blas_to_quota()
        self._dtypes = {n: v.dtype for n, v in graph.variables.items() if v.dtype != STRING}
        self._compiled: CompiledBackend | None = None
        if backend == "jit":
            # numba is slow to import, and clients need none.
            from flatgraph.runtime import compiled, planning, plans

            cache = plans.PlanCache(plan_limit, plan_memory_limit)
            maker = planning.StageMaker(self.threads, precision, self._limits, graph._buffers)
            self._compiled = compiled.CompiledBackend(maker, cache)

    @property
    def cached_bytes(self) -> int:
        """What the cached plans hold now, beyond `graph.memory_bytes`."""
        return self._compiled.plans.bytes if self._compiled else 0

    def drop_plans(self, most_bytes: int = 0) -> None:
        """Drops the least recently used plans, until `cached_bytes` is no more than this."""
        if self._compiled:
            self._compiled.plans.shrink(most_bytes)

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
        try:
            key, arrays = self._request(inputs, outputs)
            if self._compiled is None or panic is not None:
                if panic not in (None, "nan", "inf", "any"):
                    raise InvalidArgumentError(f'panic is "nan", "inf" or "any", not {panic!r}')
                block = self._enter(key, deadline).block
                return run_reference(block, arrays, self._limits, deadline, seed, panic)
            return self._compiled.run(key, self._enter, arrays, deadline, seed)
        except MemoryError as error:
            raise LimitExceededError("out of memory") from error

    def warm_up(
        self,
        inputs: Mapping[str, object] | None,
        outputs: Iterable[str] | None = None,
        timeout: float | None = None,
        *,
        _cancellation: Cancellation | None = None,
    ) -> None:
        """Plans and compiles what these inputs reach, and runs it for up to a quarter second.

        Only what the shapes alone decide is an error, so the values may be made up.
        """
        deadline = Deadline(_checked(timeout), _cancellation)
        try:
            key, arrays = self._request(inputs, outputs)
            block = self._enter(key, deadline).block
            if self._compiled is not None:
                self._compiled.plan(key, self._enter, arrays, deadline)
        except MemoryError as error:
            raise LimitExceededError("out of memory") from error
        allowance = Allowance(_WARM_UP_SECONDS, deadline)
        # A divisor of 0 would stop the run before it had planned its later stages.
        ones = (x if x.dtype == STRING else np.ones_like(x) for x in arrays)
        for values in (arrays, ones):
            with suppress(Exception):  # a plug-in may fail in any way on made-up values
                allowance.check()
                if self._compiled is None:
                    run_reference(block, list(values), self._limits, allowance, None, None)
                else:
                    self._compiled.run(key, self._enter, list(values), allowance, None)
                return
        deadline.check()

    def profile(
        self,
        inputs: Mapping[str, object] | None = None,
        outputs: Iterable[str] | None = None,
        timeout: float | None = None,
        *,
        runs: int | None = None,
        warm_ups: int = DEFAULT_WARM_UPS,
        _cancellation: Cancellation | None = None,
        _turn: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> Profile:
        """Each node's median time over some runs, with its shapes, its work and how it ran.

        `runs` defaults to a second's worth. `timeout` is for all of them together.
        """
        from flatgraph.profiling.profiler import make_profile  # it imports numba

        deadline = Deadline(_checked(timeout), _cancellation)
        try:
            return make_profile(self, inputs, outputs, runs, warm_ups, deadline, _turn)
        except MemoryError as error:
            raise LimitExceededError("out of memory") from error

    def _request(
        self, inputs: Mapping[str, object] | None, outputs: Iterable[str] | None
    ) -> tuple[tuple[Any, ...], list[Array]]:
        """The key of its plan, and its arrays."""
        wanted = () if outputs is None else (outputs,) if type(outputs) is str else tuple(outputs)
        fed = {} if inputs is None else inputs
        if type(fed) is not dict and not isinstance(fed, Mapping):
            raise InvalidArgumentError("the inputs must be a mapping of names to arrays")
        key: list[object] = [wanted]
        arrays: list[Array] = []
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
        return tuple(key), arrays

    def _enter(self, key: tuple[Any, ...], deadline: Deadline) -> Entry:
        """What the request runs, if its inputs fit the graph."""
        block = self._extract(key)
        types = dict(zip(key[1::3], map(TensorType, key[2::3], key[3::3]), strict=True))
        return self._declared_shapes.check(block, types, deadline)

    def _extract(self, key: tuple[Any, ...]) -> LoadedBlock:
        wanted, fed = key[0], dict.fromkeys(key[1::3])
        block = self._blocks.get((wanted, *fed))
        if block is None:
            block = self.graph._extract(
                fed, dict.fromkeys(wanted) or self.graph.choose_outputs(fed)
            )
            if len(self._blocks) >= _MOST_BLOCKS:
                self._blocks.clear()
            self._blocks[wanted, *fed] = block
        return block


def _checked(timeout: float | None) -> float | None:
    if timeout is not None and (not isinstance(timeout, float | Real) or math.isnan(timeout)):
        raise InvalidArgumentError(f"the timeout must be a number of seconds, not {timeout!r}")
    return timeout
