"""Keeps arithmetic on positions as one `Iota`, so that a run writes an index in a single step.

The batching proof also needs to see which element each position picks.
"""

from collections.abc import Sequence

import numpy as np

from flatgraph.ir.strides import broadcast_steps, reshaped_strides
from flatgraph.ir.types import INT64, Array, Shape
from flatgraph.ops.creation import Iota
from flatgraph.ops.elementwise import Map
from flatgraph.ops.movement import Broadcast, Gather, Reshape, Slice, Transpose
from flatgraph.ops.primitive import Primitive
from flatgraph.sizes import same, surely_at_least

_MOST_CHECKED = 2**16  # elements of a constant
_LARGEST = 2**31  # so that no sum or product of them overflows unseen


def iota_in(array: Array) -> Iota | None:
    """The one that gives this constant, if there is one."""
    if array.dtype != INT64 or not 0 < array.size <= _MOST_CHECKED:
        return None
    start, corner = int(array.flat[0]), np.eye(array.ndim, dtype=int)
    steps = tuple(
        int(array[tuple(corner[a])]) - start if n > 1 else 0 for a, n in enumerate(array.shape)
    )
    if any(abs(number) > _LARGEST for number in (start, *steps)):
        return None
    found = Iota(array.shape, steps, start)
    return found if np.array_equal(found.evaluate(), array) else None


def combined(op: Primitive, shape: Shape, operands: Sequence[Iota]) -> Iota | None:
    """The result of the op, which has this shape. None if that is no `Iota`."""
    x = operands[0]
    match op:
        case Broadcast():
            return _spread(x, shape)
        case Transpose():
            return Iota(shape, tuple(x.steps[axis] for axis in op.order), x.start)
        case Reshape() if (steps := reshaped_strides(x.shape, x.steps, shape)) is not None:
            return Iota(shape, steps, x.start)
        case Slice():
            axes = list(zip(op.spans, x.steps, strict=True))
            start = x.start + sum(span.start * step for span, step in axes)
            return Iota(shape, tuple(span.step * step for span, step in axes), start)
        case Gather() if len(x.shape) == 1 and is_within(operands[1], x.shape[0]):
            return _scaled(operands[1], x.steps[0], x.start)
        case Map() if len(operands) == 2 and len(op.instructions) == 1:
            return _arithmetic(op.instructions[0].function, *(_spread(y, shape) for y in operands))
    return None


def is_within(x: Iota, size: int) -> bool:
    """Whether all its values are positions on an axis of this size. It may add guards."""
    if not all(surely_at_least(step, 0) for step in x.steps):
        return False
    return (
        x.start >= 0
        and x.start + sum((n - 1) * s for n, s in zip(x.shape, x.steps, strict=True)) < size
    )


def _arithmetic(function: str, a: Iota, b: Iota) -> Iota | None:
    if function in ("add", "subtract"):
        b = b if function == "add" else _scaled(b, -1)
        return Iota(a.shape, tuple(map(sum, zip(a.steps, b.steps, strict=True))), a.start + b.start)
    for x, factor in ((a, b), (b, a)) if function == "multiply" else ():
        if all(same(step, 0) for step in factor.steps):
            return _scaled(x, factor.start)
    return None


def _spread(x: Iota, shape: Shape) -> Iota:
    return Iota(shape, broadcast_steps(x.shape, x.steps, len(shape)), x.start)


def _scaled(x: Iota, factor: int, shift: int = 0) -> Iota:
    return Iota(x.shape, tuple(step * factor for step in x.steps), x.start * factor + shift)
