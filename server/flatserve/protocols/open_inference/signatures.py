"""A graph's inputs and outputs as the protocol describes them: always with a type and a shape."""

import math
import threading
import weakref
from contextlib import suppress
from typing import NamedTuple

import numpy as np

import flatgraph
from flatgraph.ir.types import Array, dtype_name
from flatserve.descriptions import VariableInfo
from flatserve.graphs.registry import ServedGraph
from flatserve.protocols.open_inference.tensors import DATATYPES

_TRIAL_SECONDS = 5
_MOST_TRIAL_ELEMENTS = 2**24
# For sizes that vary, other than the batch: sequences, then images that survive deep pooling.
_LENGTHS = ((16, 32), (224, 256))


class Tensor(NamedTuple):
    name: str
    datatype: str  # empty if it is unknown
    shape: tuple[int, ...]  # (-1,) if even the rank is unknown
    is_optional: bool


class Signature(NamedTuple):
    inputs: list[Tensor]
    outputs: list[Tensor]


_known: weakref.WeakKeyDictionary[ServedGraph, Signature] = weakref.WeakKeyDictionary()
_trying = threading.Lock()


def signature_of(served: ServedGraph) -> Signature:
    if served not in _known:
        info, trials = served.describe(), []
        if any(v.dtype is None or v.shape is None for v in info.outputs):
            with _trying:
                if served in _known:
                    return _known[served]
                trials = _trials(served)
        _known[served] = Signature(
            [_tensor(v, []) for v in info.inputs],
            [_tensor(v, [t[v.name] for t in trials if v.name in t]) for v in info.outputs],
        )
    return _known[served]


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


def _trials(served: ServedGraph) -> list[flatgraph.Result]:
    """Two runs that differ in every size that may vary. SameDiff declares no shape of a result."""
    for short, long in _LENGTHS:
        with suppress(flatgraph.Error):
            return [_trial(served, 2, short, 0), _trial(served, 3, long, 1)]
    return []


def _trial(served: ServedGraph, batch: int, length: int, value: int) -> flatgraph.Result:
    graph, inputs = served.graph, {}
    for variable in map(graph.variable, graph.inputs):
        if variable.has_value:
            continue
        declared = enumerate(variable.shape or ())
        shape = [size if size >= 0 else length if axis else batch for axis, size in declared]
        if variable.dtype is None or math.prod(filter(None, shape)) > _MOST_TRIAL_ELEMENTS:
            raise flatgraph.InvalidArgumentError("its inputs cannot be made up")
        fill = str(value) if variable.dtype.hasobject else value
        inputs[variable.name] = np.full(shape, fill, variable.dtype)
    outputs = graph.choose_outputs(inputs, served.options.outputs or None)
    return served.executor.run(inputs, outputs, _TRIAL_SECONDS)
