"""Plans and compiles a graph before it is served, on inputs made from its own signature."""

import math
from dataclasses import dataclass

import numpy as np

import flatgraph
from flatgraph import wire
from flatgraph.wire import quoted_list
from flatserve.graphs.sealing import redacted
from flatserve.graphs.terms import Terms
from flatserve.limits import Limits

# For sizes that vary, other than the batch: a sequence, then images that survive deep pooling.
_LENGTHS = (16, 64, 224, 1)
# Sizes of 1 drop out of a plan, so a larger batch can need other kernels.
_BATCHES = (1, 2)


@dataclass(frozen=True)
class Warmth:
    """`obstacle` says why a graph is cold. `has_failed` if that is an error of its own."""

    obstacle: str = ""
    has_failed: bool = False

    @property
    def is_warm(self) -> bool:
        return not self.obstacle


def warm_up(
    executor: flatgraph.Executor, terms: Terms, limits: Limits, cancellation: wire.Cancellation
) -> Warmth:
    """Raises only if the graph is past a limit. Files declare wrong shapes, and still work."""
    graph = executor.graph
    variables = [v for v in map(graph.variable, graph.inputs) if not v.has_value]
    # SameDiff writes a scalar's shape and an unknown one alike.
    declared = {v.name: (v.dtype, v.shape or ()) for v in variables if v.dtype is not None}
    if untyped := [v.name for v in variables if v.dtype is None]:
        return Warmth(f"it declares no type for {quoted_list(untyped)}")

    def prepare(batch: int, length: int, as_stock_client: bool = False) -> None:
        inputs = {
            name: _made_up(dtype, shape, batch, length, limits.max_run_memory)
            for name, (dtype, shape) in declared.items()
        }
        choice = terms.outputs or (graph.output_mode if as_stock_client else None)
        outputs = graph.choose_outputs(inputs, choice)
        executor.warm_up(inputs, outputs, limits.max_run_seconds, _cancellation=cancellation)

    shapes = [shape for _, shape in declared.values()]
    length_varies = any(size < 0 for shape in shapes for size in shape[1:])
    errors: list[flatgraph.Error] = []
    for length in _LENGTHS if length_varies else _LENGTHS[:1]:
        worked = False
        for batch in _BATCHES:
            try:
                prepare(batch, length)
                worked = True
                if terms.id is not None and not terms.sealed:
                    prepare(batch, length, as_stock_client=True)
            except (
                flatgraph.InvalidArgumentError,
                flatgraph.UnsupportedError,
                flatgraph.LimitExceededError,
            ) as error:
                errors.append(redacted(error) if terms.sealed else error.with_traceback(None))
        if worked:
            return Warmth()
    if all(isinstance(error, flatgraph.LimitExceededError) for error in errors):
        raise flatgraph.LimitExceededError(str(errors[0]))
    if shapeless := [v.name for v in variables if v.shape is None]:
        return Warmth(f"it declares no shape for {quoted_list(shapeless)}")
    return Warmth(str(errors[0]), has_failed=True)


def _made_up(
    dtype: wire.DType, declared: tuple[int, ...], batch: int, length: int, memory_limit: int
) -> wire.Array:
    shape = [size if size >= 0 else length if axis else batch for axis, size in enumerate(declared)]
    if math.prod(filter(None, shape)) * dtype.itemsize > memory_limit:
        raise flatgraph.LimitExceededError(
            f"an input of {wire.dtype_name(dtype)}{shape} is above the memory limit of "
            f"{memory_limit} bytes"
        )
    # Zero is a good index, and its pages cost nothing until they are written.
    return np.full(shape, "", dtype) if dtype.hasobject else np.zeros(shape, dtype)
