"""A graph's inputs and outputs as the protocol describes them: always with a type and a shape."""

import math
import threading
import weakref
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

import flatgraph
from flatgraph.example_shapes import example_shapes
from flatgraph.ir.types import Array, dtype_name
from flatgraph.trace.deadline import Deadline
from flatserve.descriptions import GraphInfo, VariableInfo
from flatserve.graphs.registry import ServedGraph
from flatserve.protocols.open_inference.tensors import DATATYPES
from flatserve.serving.memory import Reservation

_TRIAL_SECONDS = 5
_MOST_TRIAL_ELEMENTS = 2**24
# For sizes that vary, other than the batch: sequences, then images that survive deep pooling.
_LENGTHS = ((16, 32), (224, 256))


class Tensor(NamedTuple):
    name: str
    datatype: str  # empty if it is unknown
    shape: tuple[int, ...]  # (-1,) if even the rank is unknown
    is_optional: bool


# The inputs, and the outputs.
Signature: TypeAlias = tuple[list[Tensor], list[Tensor]]

_known: weakref.WeakKeyDictionary[ServedGraph, Signature] = weakref.WeakKeyDictionary()
_trying = threading.Lock()


def signature_of(served: ServedGraph, reservation: Reservation) -> Signature:
    """Trial runs take their memory from the request's `reservation`, and end with the request."""
    if served in _known:
        return _known[served]
    info = served.describe()
    if all(v.dtype is not None and v.shape is not None for v in info.outputs):
        return _known.setdefault(served, _signature(info, []))
    with _trying:
        if served not in _known:
            try:
                _known[served] = _signature(info, _trials(served, reservation))
            except flatgraph.LimitExceededError:  # not kept: a later call may find the memory free
                return _signature(info, [])
        return _known[served]


def named_signatures(served: ServedGraph) -> dict[str, Signature]:
    """A SavedModel's, which declare their types."""
    return {
        each.name: ([_tensor(v, []) for v in each.inputs], [_tensor(v, []) for v in each.outputs])
        for each in served.describe().signatures
    }


def _signature(info: GraphInfo, trials: list[flatgraph.Result]) -> Signature:
    outputs = [_tensor(v, [t[v.name] for t in trials if v.name in t]) for v in info.outputs]
    return [_tensor(v, []) for v in info.inputs], outputs


def _tensor(declared: VariableInfo, seen: list[Array]) -> Tensor:
    dtype, shape = declared.dtype, declared.shape
    if len(seen) == 2:
        one, other = seen
        dtype = dtype_name(one.dtype)
        if shape is None and one.ndim == other.ndim:
            shape = tuple(
                a if a == b > 0 else -1 for a, b in zip(one.shape, other.shape, strict=True)
            )
    sizes = (-1,) if shape is None else tuple(max(size, -1) for size in shape)
    return Tensor(declared.name, DATATYPES.get(dtype or "", ""), sizes, declared.optional)


def _trials(served: ServedGraph, reservation: Reservation) -> list[flatgraph.Result]:
    """Two runs that differ in every size that may vary. SameDiff declares no shape of a result."""
    trial = partial(_trial, served, reservation)
    for short, long in _LENGTHS:
        try:
            return [trial(2, short, 0), trial(3, long, 1)]
        except flatgraph.LimitExceededError:
            raise
        except flatgraph.Error:
            reservation.deadline().check()  # the end of the request says nothing of the graph
    return []


def _trial(
    served: ServedGraph, reservation: Reservation, batch: int, length: int, value: int
) -> flatgraph.Result:
    graph, inputs, size = served.graph, {}, 0
    variables = [v for v in map(graph.variable, graph.inputs) if not v.has_value]
    for name, shape in example_shapes(variables, batch, length).items():
        dtype = graph.variable(name).dtype
        if dtype is None or math.prod(filter(None, shape)) > _MOST_TRIAL_ELEMENTS:
            raise flatgraph.InvalidArgumentError("its inputs cannot be made up")
        size += math.prod(shape) * dtype.itemsize
        reservation.reserve(size)
        inputs[name] = np.full(shape, str(value) if dtype.hasobject else value, dtype)
    function = served.executor.function(inputs, (), served.options.outputs or None)
    return function.run(function.conform(inputs), Deadline(_TRIAL_SECONDS, reservation))
