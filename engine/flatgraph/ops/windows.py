"""Sliding windows, and pooling over them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from flatgraph.errors import InvalidArgumentError
from flatgraph.ir.types import FLOATS, NUMBERS, Array, Shape, TensorType
from flatgraph.ops import interruptible
from flatgraph.ops.primitive import FreeAxes, Primitive, is_shape, require_kind
from flatgraph.ops.reductions import reduce_in
from flatgraph.sizes import larger

# Keeps every position that a kernel computes from these far inside 64 bits.
_LARGEST_ARGUMENT = 2**24


@dataclass(frozen=True)
class Window:
    """One entry for each spatial axis in every field."""

    sizes: Shape
    strides: Shape
    dilations: Shape
    pads: tuple[tuple[int, int], ...]

    def __post_init__(self) -> None:
        pads = [width for pair in self.pads for width in pair]
        for name, numbers, least in (
            ("window sizes", self.sizes, 1),
            ("strides", self.strides, 1),
            ("dilations", self.dilations, 1),
            ("pads", pads, 0),
        ):
            if not all(least <= number <= _LARGEST_ARGUMENT for number in numbers):
                raise InvalidArgumentError(
                    f"{name} must be from {least} to {_LARGEST_ARGUMENT}, not {list(numbers)}"
                )

    @property
    def extents(self) -> Shape:
        return tuple((n - 1) * d + 1 for n, d in zip(self.sizes, self.dilations, strict=True))

    def positions(self, space: Shape) -> Shape:
        """How many places the window takes along each axis."""
        room = [n + sum(p) - e for n, p, e in zip(space, self.pads, self.extents, strict=True)]
        if not is_shape(room):
            raise InvalidArgumentError(
                f"a window of {list(self.extents)} does not fit an image of {list(space)}"
            )
        return tuple(spare // stride + 1 for spare, stride in zip(room, self.strides, strict=True))

    def with_same_padding(self, space: Shape) -> "Window":
        """TensorFlow's SAME: ceil(size / stride) positions, and the odd cell at the end."""
        totals = [
            larger((-(-size // stride) - 1) * stride + extent - size, 0)
            for size, stride, extent in zip(space, self.strides, self.extents, strict=True)
        ]
        pads = tuple((total // 2, total - total // 2) for total in totals)
        return Window(self.sizes, self.strides, self.dilations, pads)


@dataclass(frozen=True)
class Pool(Primitive):
    """Over [N, *space, C]. Padding takes no part: a mean divides by the cells that are inside."""

    kind: Literal["max", "sum", "mean"]
    window: Window

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        require_kind(x.dtype, FLOATS if self.kind == "mean" else NUMBERS, "pooling")
        rank = len(self.window.sizes) + 2
        if x.rank != rank:
            raise InvalidArgumentError(f"needs an image of rank {rank}, not {x}")
        return TensorType(x.dtype, (x.shape[0], *self.window.positions(x.shape[1:-1]), x.shape[-1]))

    def evaluate(self, *operands: Array) -> Array:
        (x,), window = operands, self.window
        counts = window.positions(x.shape[1:-1])
        # Axes that shrink go first, so that nothing on the way is larger than both ends.
        order = sorted(range(len(counts)), key=lambda axis: counts[axis] > x.shape[axis + 1])
        # A box can be reduced one axis at a time.
        for axis in order:
            count, x = counts[axis], np.moveaxis(x, axis + 1, 0)
            pooled = np.empty((count, *x.shape[1:]), x.dtype)
            for position in range(count):
                start = position * window.strides[axis] - window.pads[axis][0]
                stop, step = max(start + window.extents[axis], 0), window.dilations[axis]
                cells = x[max(start, start % step) : stop : step]
                interruptible.fill(pooled[position], reduce_in(x.dtype, self.kind, cells, 0))
            x = np.moveaxis(pooled, 0, axis + 1)
        return x

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
        return [{0: 0}]

    def flops(self, result: TensorType, *operands: TensorType) -> int:
        return result.size * math.prod(self.window.sizes)
