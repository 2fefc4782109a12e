"""Ops that write into a copy of an array."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from flatgraph.compose.indexing import element_coordinates, gather_at, grid, within, wrapped
from flatgraph.compose.scattering import scatter_at, slice_coordinates
from flatgraph.compose.shapes import positions
from flatgraph.formats.onnx.rules.registry import op
from flatgraph.ir.types import FLOAT64, INT64, NUMBERS
from flatgraph.ops.primitive import normal_axis, require, require_kind
from flatgraph.ops.scatter import Combiner
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, elementwise

_Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]
_COMBINERS: dict[_Reduction, Combiner] = {
    "none": "assign",
    "add": "add",
    "mul": "multiply",
    "max": "maximum",
    "min": "minimum",
}


def _scatter(
    x: Tensor, coordinates: Sequence[Tensor], updates: Tensor, reduction: _Reduction
) -> Tensor:
    if reduction != "mean":
        return scatter_at(x, coordinates, updates, _COMBINERS[reduction])
    require_kind(x.dtype, NUMBERS, "a mean")
    wide = FLOAT64 if x.kind == "float" else np.dtype(f"{x.dtype.kind}8")
    old, new = x.astype(wide), updates.astype(wide)

    def total(start: Tensor, terms: Tensor) -> Tensor:
        return scatter_at(start, coordinates, terms, "add")

    counts = total(fn.full(x.shape, 1, wide), fn.full(updates.shape, 1, wide))
    if x.kind == "float":
        return (total(old, new) / counts).astype(x.dtype)
    # Quotients and remainders are summed apart, so that no sum overflows. The mean rounds down.
    shares = gather_at(counts, coordinates)
    rest = total(elementwise("fmod", old, counts), elementwise("fmod", new, shares))
    is_rounded_up = (elementwise("fmod", rest, counts) < 0).astype(wide)
    return (total(old / counts, new / shares) + rest / counts - is_rounded_up).astype(x.dtype)


@op("Scatter", "ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: _Reduction = "none"
) -> Tensor:
    return _scatter(x, element_coordinates(x, indices, axis), updates, reduction)


@op("ScatterND")
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: _Reduction = "none"
) -> Tensor:
    return fn.reshape(_scatter(*slice_coordinates(x, indices), updates, reduction), x.shape)


@op("TensorScatter")
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    axis = normal_axis(axis, cache.rank)
    require(axis, "the sequence axis cannot be the batch axis")
    before, length, after = cache.shape[:axis], cache.shape[axis], cache.shape[axis + 1 :]
    count = update.shape[axis] if update.rank == cache.rank else 0
    require(
        update.shape == (*before, count, *after) and count <= length,
        f"{update.type} cannot update {cache.type}",
    )
    starts = fn.full(before[:1], 0, INT64) if starts is None else starts.astype(INT64)
    require(
        starts.shape == before[:1], f"{starts.type} is not an index for each of {before[0]} rows"
    )
    if not update.size:
        return cache
    starts = within(starts, length - count + 1) if mode == "linear" else wrapped(starts, length)
    own = positions(length)
    offsets = wrapped(own - fn.reshape(starts, (-1, *[1] * axis)), length)
    sources = fn.where(offsets < count, offsets + length, own)
    joined = fn.concat([cache, update], axis)
    return gather_at(joined, [*grid((*before, length), axis), sources])
