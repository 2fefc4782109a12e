"""Ops that take one regular part of an array."""

from collections.abc import Sequence
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import INT64, MAX_RANK
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor, constant

_Subscript: TypeAlias = int | Tensor | slice | EllipsisType | None

_MASK_COUNT = 5
_POINT, _INTERVAL, _ALL, _NEW_AXIS = range(4)


def _subscripted(x: Tensor, subscripts: Sequence[_Subscript]) -> Tensor:
    """What NumPy means by x[subscripts]."""
    require(subscripts.count(...) <= 1, "a slice can have only one ellipsis")
    spare = x.rank - sum(isinstance(subscript, int | Tensor | slice) for subscript in subscripts)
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
            shape.append(len(range(x.shape[axis])[subscript]))
        elif isinstance(subscript, Tensor):
            x = fn.gather(x, fn.reshape(subscript, (1,)), axis)
            slices.append(slice(None))
        elif isinstance(subscript, int):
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
    for axis, (count, limit) in enumerate(zip(sizes, x.shape, strict=True)):
        require(count <= limit, f"{count} positions do not fit an axis of size {limit}")
        start = _element(begin, axis)
        # gather would count a negative start from the end, so that is sent out of range.
        start = fn.where(start < 0, limit, fn.minimum(start, limit))
        fn.reserve((count,), INT64)
        x = fn.gather(x, start + constant(np.arange(count), INT64), axis)
    return x


@custom("slice")
def slice_(
    a: Arguments, x: Tensor, begin: Tensor | None = None, size: Tensor | None = None
) -> Tensor:
    if begin is None or size is None:
        starts, sizes = a.integer_span(0, x.rank), a.integer_span(x.rank, x.rank)
    elif begin.constant is None and min(few_integers(size), default=0) > 0:
        return _moving_slice(x, begin, few_integers(size))
    else:
        starts, sizes = few_integers(begin), few_integers(size)
    require(len(starts) == len(sizes) == x.rank, f"{x.type} needs a start and a size for each axis")
    slices = []
    for start, count, limit in zip(starts, sizes, x.shape, strict=True):
        stop = limit if count == -1 else start + count
        require(
            0 <= start <= stop <= limit, f"{start} to {stop} is outside an axis of size {limit}"
        )
        slices.append(slice(start, stop))
    return fn.sliced(x, slices)


def _bounds(
    begin: Tensor, end: Tensor, masks: Sequence[int]
) -> tuple[Sequence[int | Tensor], Sequence[int]]:
    """Where every axis is one position or whole, as in x[i, :], the values can wait for the run."""
    open_start, ellipsis, open_stop, new, dropped = masks
    shapeless, count = open_start & open_stop | ellipsis | new | dropped, begin.size
    if begin.constant is None and count == end.size <= MAX_RANK and ~shapeless % 2**count == 0:
        return [_element(begin, index) for index in range(count)], [0] * count
    return few_integers(begin), few_integers(end)


@custom("strided_slice", "stridedslice")
def strided_slice(
    a: Arguments,
    x: Tensor,
    begin: Tensor | None = None,
    end: Tensor | None = None,
    strides: Tensor | None = None,
) -> Tensor:
    masks, listed = a.integer_span(0, _MASK_COUNT), a.integers[_MASK_COUNT:]
    starts: Sequence[int | Tensor]
    stops: Sequence[int]
    if listed:
        count = len(listed) // 3
        starts, stops, steps = listed[:count], listed[count : 2 * count], listed[2 * count :]
    elif begin is None or end is None:
        raise InvalidArgumentError("the slice's bounds are missing")
    else:
        starts, stops = _bounds(begin, end, masks)
        steps = (1,) * len(starts) if strides is None else few_integers(strides)
    require(len(starts) == len(stops) == len(steps), "begin, end and strides differ in length")
    subscripts: list[_Subscript] = []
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
    return _subscripted(x, subscripts)


@custom("create_view")
def create_view(a: Arguments, x: Tensor, *descriptors: Tensor) -> Tensor:
    """A descriptor is a kind, two numbers that Java does not read, and the kind's own numbers."""
    subscripts: list[_Subscript] = []
    for descriptor in descriptors:
        numbers = few_integers(descriptor)
        kind, own = numbers[0] if numbers else None, numbers[3:]
        if kind == _POINT and own:
            subscripts.append(own[0])
        elif kind == _INTERVAL and len(own) >= 4:
            start, stop, step, is_inclusive = own[:4]
            # To Java, every negative end means the end of the axis.
            subscripts.append(slice(start, None if stop < 0 else stop + (is_inclusive > 0), step))
        elif kind in (_ALL, _NEW_AXIS):
            subscripts.append(slice(None) if kind == _ALL else None)
        else:
            raise InvalidArgumentError(f"{list(numbers)} does not describe an index")
    return _subscripted(x, subscripts)
