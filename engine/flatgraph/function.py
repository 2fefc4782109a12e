"""The part of a graph that computes some outputs from some inputs."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from flatgraph.batching.joiner import Joiner
from flatgraph.declared_shapes import DeclaredShapes, Fit
from flatgraph.errors import InvalidArgumentError
from flatgraph.feeds import conform
from flatgraph.graph import Graph
from flatgraph.ir.types import STRING, Array, TensorType
from flatgraph.limits import RunLimits
from flatgraph.result import Result
from flatgraph.runtime.reference import run_reference
from flatgraph.trace.deadline import Deadline, TimeBudget
from flatgraph.trace.interpreter import Panic

if TYPE_CHECKING:
    from flatgraph.runtime.compiled import CompiledBackend

_WARM_UP_SECONDS = 0.25


class Runtime(NamedTuple):
    """What the functions of one executor share."""

    limits: RunLimits
    declared_shapes: DeclaredShapes
    compiled: "CompiledBackend | None"  # None for the reference back end


class Function:
    """`Executor.function` makes it. Its plans serve every request with these inputs and outputs.

    Its methods take arrays as `conform` gives them. Threads may share it.
    """

    def __init__(
        self, graph: Graph, inputs: tuple[str, ...], outputs: tuple[str, ...], runtime: Runtime
    ) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.limits, self._declared_shapes, self.compiled = runtime
        variables = [graph.variable(name) for name in inputs]
        self._dtypes = [(name, v.dtype) for name, v in zip(inputs, variables, strict=True)]
        self.block = graph._extract(inputs, outputs)
        # A weight or an intermediate has no rows to join.
        has_rows = inputs and {v.name for v in variables} <= {*graph.inputs, *graph.labels}
        shapes = [v.shape for v in variables]
        self.joiner = Joiner(self.block, shapes, self.limits) if has_rows else None

    def conform(self, values: Mapping[str, object]) -> list[Array]:
        """In the order of `inputs`, each dense and of its variable's type."""
        arrays: list[Array] = []
        for name, dtype in self._dtypes:
            x = values[name]
            if (
                type(x) is np.ndarray
                and x.dtype is dtype is not STRING
                and (flags := x.flags).c_contiguous
                and flags.aligned
            ):
                arrays.append(x)
            else:
                arrays.append(conform(name, x, dtype))
        return arrays

    def check(self, arrays: Sequence[Array], deadline: Deadline) -> Fit:
        """Raises unless they fit the shapes that the graph declares."""
        types = (TensorType(x.dtype, x.shape) for x in arrays)
        named = dict(zip(self.inputs, types, strict=True))
        return self._declared_shapes.check(self.block, named, deadline)

    def seconds(self, arrays: list[Array], panic: Panic | None = None) -> float:
        """About how long a run takes on one core. It answers at once, and never plans.

        Infinite if no plan is ready, or if the values can make the run longer.
        """
        compiled = None if panic else self.compiled
        bound = compiled and compiled.cached_plan(self.block, arrays)
        return bound[1].seconds if bound else math.inf

    def run(
        self,
        arrays: list[Array],
        deadline: Deadline,
        seed: int | None = None,
        panic: Panic | None = None,
    ) -> Result:
        if self.compiled is not None and panic is None:
            return self.compiled.run(self.block, self.check, arrays, deadline, seed)
        if panic not in (None, "nan", "inf", "any"):
            raise InvalidArgumentError(f'panic is "nan", "inf" or "any", not {panic!r}')
        self.check(arrays, deadline)
        return run_reference(self.block, arrays, self.limits, deadline, seed, panic)

    def warm_up(self, arrays: list[Array], deadline: Deadline) -> None:
        """Only what the shapes alone decide is an error."""
        self.check(arrays, deadline)
        if self.compiled is not None:
            self.compiled.plan(self.block, self.check, arrays, deadline)
        budget = TimeBudget(_WARM_UP_SECONDS, deadline)
        # A divisor of 0 would stop the run before it had planned its later stages.
        ones = (x if x.dtype == STRING else np.ones_like(x) for x in arrays)
        for values in (arrays, ones):
            with suppress(Exception):  # a plug-in may fail in any way on made-up values
                budget.check()
                self.run(list(values), budget)
                return
        deadline.check()
