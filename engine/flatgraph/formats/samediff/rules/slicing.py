"""Ops that take one regular part of an array."""

from collections.abc import Sequence
from types import EllipsisType
from typing import TypeAlias

from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor

_Subscript: TypeAlias = int | slice | EllipsisType | None

_MASK_COUNT = 5
_POINT, _INTERVAL, _ALL, _NEW_AXIS = range(4)


def _subscripted(x: Tensor, subscripts: Sequence[_Subscript]) -> Tensor:
    """What NumPy means by x[subscripts]."""
    require(subscripts.count(...) <= 1, "a slice can have only one ellipsis")
    spare = x.rank - sum(isinstance(subscript, int | slice) for subscript in subscripts)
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


@custom("slice")
def slice_(
    a: Arguments, x: Tensor, begin: Tensor | None = None, size: Tensor | None = None
) -> Tensor:
    if begin is None or size is None:
        starts, sizes = a.integer_span(0, x.rank), a.integer_span(x.rank, x.rank)
    else:
        starts, sizes = begin.integers(), size.integers()
    require(len(starts) == len(sizes) == x.rank, f"{x.type} needs a start and a size for each axis")
    slices = []
    for start, count, limit in zip(starts, sizes, x.shape, strict=True):
        stop = limit if count == -1 else start + count
        require(
            0 <= start <= stop <= limit, f"{start} to {stop} is outside an axis of size {limit}"
        )
        slices.append(slice(start, stop))
    return fn.sliced(x, slices)


@custom("strided_slice", "stridedslice")
def strided_slice(
    a: Arguments,
    x: Tensor,
    begin: Tensor | None = None,
    end: Tensor | None = None,
    strides: Tensor | None = None,
) -> Tensor:
    masks, listed = a.integer_span(0, _MASK_COUNT), a.integers[_MASK_COUNT:]
    if listed:
        count = len(listed) // 3
        starts, stops, steps = listed[:count], listed[count : 2 * count], listed[2 * count :]
    elif begin is None or end is None:
        raise InvalidArgumentError("the slice's bounds are missing")
    else:
        starts, stops = begin.integers(), end.integers()
        steps = (1,) * len(starts) if strides is None else strides.integers()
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
        numbers = descriptor.integers()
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
