"""Ops that take one regular part of an array."""

from collections.abc import Sequence

from flatgraph.compose.slicing import Subscript, bounds, box, box_at, strided, subscripted
from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.samediff.rules.registry import Arguments, UnreadableArgumentError, custom
from flatgraph.ops.primitive import require
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor

_MASK_COUNT = 5
_POINT, _INTERVAL, _ALL, _NEW_AXIS = range(4)


@custom("slice")
def slice_(
    a: Arguments, x: Tensor, begin: Tensor | None = None, size: Tensor | None = None
) -> Tensor:
    if begin is None or size is None:
        a.require(a.integers, "the slice's bounds are missing")
        require(len(a.integers) >= 2 * x.rank, f"{x.type} needs a start and a size for each axis")
        return box(x, a.integer_span(0, x.rank), a.integer_span(x.rank, x.rank))
    return box_at(x, begin, few_integers(size))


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
        raise UnreadableArgumentError("the slice's bounds are missing")
    else:
        starts, stops = bounds(begin, end, masks)
        steps = (1,) * len(starts) if strides is None else few_integers(strides)
    return strided(x, starts, stops, steps, masks)


@custom("create_view")
def create_view(a: Arguments, x: Tensor, *descriptors: Tensor) -> Tensor:
    """A descriptor is a kind, two numbers that Java does not read, and the kind's own numbers."""
    subscripts: list[Subscript] = []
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
    return subscripted(x, subscripts)
