"""Primitives with no operands, whose values follow from sizes. Plain sizes make them constants."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from flatgraph.ir.types import INT64, Array, Shape, TensorType
from flatgraph.ops import interruptible
from flatgraph.ops.primitive import FreeAxes, Primitive, is_shape, require


@dataclass(frozen=True)
class Literal(Primitive):
    """A few numbers, such as a shape, in C order."""

    type: TensorType
    elements: tuple[float, ...]

    def infer(self, *operands: TensorType) -> TensorType:
        return self.type

    def evaluate(self, *operands: Array) -> Array:
        return np.array(self.elements, self.type.dtype).reshape(self.type.shape)

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
        return []

    def flops(self, result: TensorType, *operands: TensorType) -> int:
        return 0


@dataclass(frozen=True)
class Iota(Primitive):
    """Each cell holds `start` plus its coordinates, each times its axis's step."""

    shape: Shape
    steps: Shape
    start: int = 0

    def infer(self, *operands: TensorType) -> TensorType:
        require(is_shape(self.shape), f"{list(self.shape)} is not a shape")
        return TensorType(INT64, self.shape)

    def evaluate(self, *operands: Array) -> Array:
        table = np.zeros(self.shape, INT64)
        for box in interruptible.boxes(self.shape):
            axes = zip(box, self.shape, self.steps, strict=True)
            terms = (np.arange(*part.indices(size)) * step for part, size, step in axes)
            table[box] = reduce(np.add.outer, terms, np.array(self.start, INT64))
        return table

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
        return []

    def flops(self, result: TensorType, *operands: TensorType) -> int:
        return 0
