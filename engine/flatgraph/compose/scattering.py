"""Writing into a copy of an array. Updates of one place apply in their order."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from flatgraph.compose.indexing import columns, flat_positions, indexed_rank
from flatgraph.compose.shapes import reshape_axes
from flatgraph.ir.types import BOOL, INT32, INT64, NUMBERS, Array
from flatgraph.ops.primitive import require, require_kind, require_one_dtype
from flatgraph.ops.scatter import Combiner, Scatter, assign
from flatgraph.sizes import is_zero
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_SCATTERED_CELL
from flatgraph.trace.tensor import Tensor, apply, constant

# Takes the rows to change, which of them, and the updates. Repeated positions apply in order.
Update: TypeAlias = Callable[[Array, Array, Array], None]

_FOR_BOOLEANS: dict[Combiner, Combiner] = {"add": "maximum", "multiply": "minimum"}


def scattered(update: Update, x: Tensor, rank: int, places: Array, updates: Tensor) -> Tensor:
    """In NumPy, for updates that `scatter_at` cannot make."""
    if update is not assign:
        require_kind(x.dtype, NUMBERS, "arithmetic")
    width = math.prod(x.shape[rank:])
    fn.spend(PER_SCATTERED_CELL * updates.size)
    rows = x.value().copy().reshape(math.prod(x.shape[:rank]), width)
    update(rows, places, updates.astype(x.dtype).value().reshape(len(places), width))
    return constant(rows.reshape(x.shape))


def scatter_at(
    x: Tensor, coordinates: Sequence[Tensor], updates: Tensor, how: Combiner = "assign"
) -> Tensor:
    """What NumPy means by x[*coordinates] = updates, or by `ufunc.at`."""
    require_one_dtype(x.type, updates.type)
    if x.dtype == BOOL and how != "assign":
        counts, more = x.astype(INT32), updates.astype(INT32)
        return scatter_at(counts, coordinates, more, _FOR_BOOLEANS.get(how, how)).astype(BOOL)
    rank = len(coordinates)
    places = flat_positions(coordinates, x.shape[:rank])
    expected = places.shape + x.shape[rank:]
    require(updates.shape == expected, f"expected updates of {list(expected)}, not {updates.type}")
    if is_zero(updates.size):
        return x
    places = fn.reshape(places, [places.size])
    rows = reshape_axes(x, 0, rank, [math.prod(x.shape[:rank])])
    new = fn.reshape(updates, (places.size, *x.shape[rank:]))
    return fn.reshape(apply(Scatter(how), rows, places, new), x.shape)


def slice_coordinates(x: Tensor, indices: Tensor) -> tuple[Tensor, list[Tensor]]:
    """For coordinates along the last axis. If there are none, x gets an axis to be indexed by."""
    if indexed_rank(indices, x.shape):
        return x, columns(indices)
    return fn.expand_dims(x, 0), [fn.full(indices.shape[:-1], 0, INT64)]


def scatter_slices(x: Tensor, indices: Tensor, updates: Tensor, how: Combiner = "assign") -> Tensor:
    return fn.reshape(scatter_at(*slice_coordinates(x, indices), updates, how), x.shape)


def stitching(pairs: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Joins pairs of indices and data into one vector of places and their rows."""
    for indices, data in pairs:
        fits = data.shape[: indices.rank] == indices.shape
        require(fits, f"{indices.type} is not an index for each row of {data.type}")
    places = fn.concat([fn.reshape(i.astype(INT64), [i.size]) for i, _ in pairs], 0)
    rows = fn.concat([reshape_axes(data, 0, i.rank, [i.size]) for i, data in pairs], 0)
    return places, rows
