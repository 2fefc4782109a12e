"""Primitives that read and write one element of a list that is kept as a tensor, [n, ...]."""

from collections.abc import Sequence
from dataclasses import dataclass

from flatgraph.ir.types import INT64, Array, Shape, TensorType
from flatgraph.ops import interruptible
from flatgraph.ops.primitive import FreeAxes, Primitive, require


def check_position(index: int, length: int) -> int:
    require(0 <= index < length, f"a list of {length} has no element {index}")
    return index


@dataclass(frozen=True)
class GetElement(Primitive):
    """Operands: the list, and a position, which may not be negative."""

    def infer(self, *operands: TensorType) -> TensorType:
        x, index = operands
        require(x.rank and index == (INT64, ()), f"{index} is not a position in {x}")
        return TensorType(x.dtype, x.shape[1:])

    def evaluate(self, *operands: Array) -> Array:
        x, index = operands
        return x[check_position(int(index), len(x)), ...]

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
        return [{a: a - 1 for a in range(1, len(shapes[0]))}, {}]

    def flops(self, result: TensorType, *operands: TensorType) -> int:
        return 0


@dataclass(frozen=True)
class SetElement(Primitive):
    """Operands: the list, a position, and the element. A loop does it in place where it can."""

    def infer(self, *operands: TensorType) -> TensorType:
        x, index, element = operands
        require(GetElement().infer(x, index) == element, f"{element} is not an element of {x}")
        return x

    def evaluate(self, *operands: Array) -> Array:
        x, index, element = operands
        position = check_position(int(index), len(x))
        result = interruptible.copied(x)
        interruptible.fill(result[position, ...], element)
        return result

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
        inner = range(1, rank)
        return [{a: a for a in inner}, {}, {a - 1: a for a in inner}]

    def flops(self, result: TensorType, *operands: TensorType) -> int:
        return 0
