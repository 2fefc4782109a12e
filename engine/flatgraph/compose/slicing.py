"""One regular part of an array."""

from collections.abc import Sequence
from types import EllipsisType
from typing import TypeAlias

from flatgraph.compose.shapes import positions
from flatgraph.ir.types import INT64, MAX_RANK
from flatgraph.ops.movement import Span
from flatgraph.ops.primitive import require
from flatgraph.sizes import Size
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor

Subscript: TypeAlias = int | Tensor | slice | EllipsisType | None


def subscripted(x: Tensor, subscripts: Sequence[Subscript]) -> Tensor:
    """What NumPy means by x[subscripts]."""
    require(subscripts.count(...) <= 1, "a slice can have only one ellipsis")
    spare = x.rank - sum(
        isinstance(subscript, int | Size | Tensor | slice) for subscript in subscripts
    )
    require(spare >= 0, f"{x.rank - spare} indices are too many for {x.type}")
    slices: list[slice] = []
    shape: list[int] = []
    for subscript in subscripts if ... in subscripts else [*subscripts, ...]:
        axis = len(slices)
        if subscript is None:
            shape.append(1)
        elif isinstance(subscript, slice):
            require(subscript.step != 0, "a slice's step cannot be 0")
            slices.append(subscript)
            shape.append(Span.of(subscript, x.shape[axis]).length)
        elif isinstance(subscript, Tensor):
            x = fn.gather(x, fn.reshape(subscript, (1,)), axis)
            slices.append(slice(None))
        elif isinstance(subscript, int | Size):
            size = x.shape[axis]
            require(
                -size <= subscript < size, f"index {subscript} is outside an axis of size {size}"
            )
            slices.append(slice(subscript, subscript + 1 or None))
        else:
            slices += [slice(None)] * spare
            shape += x.shape[axis : axis + spare]
    return fn.reshape(fn.sliced(x, slices), shape)


def _element(vector: Tensor, index: int) -> Tensor:
    return fn.slice_axis(fn.reshape(vector, (-1,)), 0, index, index + 1).astype(INT64)


def _moving_slice(x: Tensor, begin: Tensor, sizes: Sequence[int]) -> Tensor:
    """Its place is known only at run time, as in a loop, but its shape is fixed."""
    require(begin.size == len(sizes) == x.rank, f"{x.type} needs a start and a size for each axis")
    # The axis that drops the most goes first, so that the others copy little.
    for axis in sorted(range(x.rank), key=lambda axis: -x.shape[axis] / sizes[axis]):
        count, limit = sizes[axis], x.shape[axis]
        require(count <= limit, f"{count} positions do not fit an axis of size {limit}")
        start = _element(begin, axis)
        # gather would count a negative start from the end, so that is sent out of range.
        start = fn.where(start < 0, limit, fn.minimum(start, limit))
        x = fn.gather(x, start + positions(count), axis)
    return x


def bounds(
    begin: Tensor, end: Tensor, masks: Sequence[int]
) -> tuple[Sequence[int | Tensor], Sequence[int]]:
    """Where every axis is one position or whole, as in x[i, :], the values can wait for the run."""
    open_start, ellipsis, open_stop, new, dropped = masks
    shapeless, count = open_start & open_stop | ellipsis | new | dropped, begin.size
    if not begin.is_known and count == end.size <= MAX_RANK and ~shapeless % 2**count == 0:
        return [_element(begin, index) for index in range(count)], [0] * count
    return few_integers(begin), few_integers(end)


def strided(
    x: Tensor,
    starts: Sequence[int | Tensor],
    stops: Sequence[int],
    steps: Sequence[int],
    masks: Sequence[int],
) -> Tensor:
    """TensorFlow's spelling of a subscript. Masks: begin, ellipsis, end, new axis and shrink."""
    require(len(starts) == len(stops) == len(steps), "begin, end and strides differ in length")
    subscripts: list[Subscript] = []
    for bit, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        open_start, is_ellipsis, open_stop, is_new, is_dropped = (mask >> bit & 1 for mask in masks)
        if is_ellipsis:
            subscripts.append(...)
        elif is_new:
            subscripts.append(None)
        elif is_dropped:
            subscripts.append(start)
        else:
            subscripts.append(
                slice(None if open_start else start, None if open_stop else stop, step)
            )
    return subscripted(x, subscripts)


def box(x: Tensor, starts: Sequence[int], sizes: Sequence[int]) -> Tensor:
    """A size of -1 takes the rest of its axis."""
    require(len(starts) == len(sizes) == x.rank, f"{x.type} needs a start and a size for each axis")
    slices = []
    for start, count, limit in zip(starts, sizes, x.shape, strict=True):
        stop = limit if count == -1 else start + count
        require(
            0 <= start <= stop <= limit, f"{start} to {stop} is outside an axis of size {limit}"
        )
        slices.append(slice(start, stop))
    return fn.sliced(x, slices)


def box_at(x: Tensor, begin: Tensor, sizes: Sequence[int]) -> Tensor:
    if not begin.is_known and sizes and all(size > 0 for size in sizes):
        return _moving_slice(x, begin, sizes)
    return box(x, few_integers(begin), sizes)
