"""Arithmetic on the strides of arrays, whose sizes may be symbolic."""

from collections.abc import Sequence

from flatgraph.ir.types import Shape
from flatgraph.sizes import all_same, is_count, same


def merge_axes(shape: Shape, strides: Sequence[Shape]) -> list[tuple[int, Shape]]:
    """The fewest axes that walk the same cells: for each, its size and every array's stride."""
    axes: list[tuple[int, Shape]] = []
    for size, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if same(size, 1):
            continue
        if axes and all_same(axes[-1][1], [size * step for step in steps]):
            axes[-1] = (axes[-1][0] * size, steps)
        else:
            axes.append((size, steps))
    return axes


def is_dense(axes: Sequence[tuple[int, Shape]]) -> bool:
    """For the merged axes of one array."""
    return not axes or (len(axes) == 1 and same(axes[0][1][0], 1))


def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """None if the cells cannot be seen in the new shape without moving them."""
    axes, result = merge_axes(shape, (strides,)), []
    left, stride = 1, 0
    for size in reversed(new_shape):
        if same(left, 1) and not same(size, 1):
            if not axes:
                return None
            left, (stride,) = axes.pop()
        is_all = same(left, size)
        if not is_all and (is_count(size) or not same(left % size, 0)):  # a count may be 0
            return None
        result.append(stride)
        left, stride = 1 if is_all else left // size, stride * size
    return tuple(reversed(result))


def broadcast_steps(shape: Shape, strides: Shape, rank: int) -> Shape:
    """The strides at which an array is read when it is broadcast to this rank."""
    own = [0 if same(size, 1) else stride for size, stride in zip(shape, strides, strict=True)]
    return (0,) * (rank - len(own)) + tuple(own)
