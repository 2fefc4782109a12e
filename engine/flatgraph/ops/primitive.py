"""What every primitive is, and the checks that their shape rules share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from flatgraph.errors import InvalidArgumentError
from flatgraph.ir.types import KINDS, Array, DType, Kind, Shape, TensorType, dtype_name
from flatgraph.sizes import all_same, is_count, same

# From an operand's axis to the result's.
FreeAxes: TypeAlias = dict[int, int]


class Primitive(ABC):
    """An op with one result. Subclasses are frozen dataclasses whose fields are its attributes.

    Compiled kernels check no bounds, so `infer` must refuse whatever would take one out of them.
    """

    @property
    def has_effect(self) -> bool:
        """Whether it must run even if nothing reads its result."""
        return False

    @abstractmethod
    def infer(self, *operands: TensorType) -> TensorType:
        """The result's type. Raises InvalidArgumentError for operands that do not fit."""

    @abstractmethod
    def evaluate(self, *operands: Array) -> Array:
        """The NumPy reference. It may return a view of an operand, or a wider float type.

        Work that may be long goes through `interruptible`, so that a deadline can stop it.
        """

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes] | None:
        """For each operand, the axes along which it does the same at every position, separately.

        `rank` is the result's. With None, a graph that holds it is not batched.
        """
        return None

    def flops(self, result: TensorType, *operands: TensorType) -> int | None:
        """As the op is defined, and not as a kernel does it. None where shapes do not tell."""
        return None


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidArgumentError(message)


def require_kind(dtype: DType, kinds: Collection[Kind], what: str) -> None:
    if KINDS[dtype] not in kinds:
        raise InvalidArgumentError(f"{what} is not defined for {dtype_name(dtype)}")


def require_one_dtype(*operands: TensorType) -> DType:
    first = operands[0].dtype
    if any(operand.dtype != first for operand in operands):
        raise InvalidArgumentError(f"element types differ: {', '.join(map(str, operands))}")
    return first


def broadcast_shapes(*shapes: Shape) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        if not shape or all_same(shape, result):
            continue
        rank = max(len(shape), len(result))
        pairs = list(zip(padded_shape(result, rank), padded_shape(shape, rank), strict=True))
        if not all(_can_broadcast(a, b) for a, b in pairs):
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise InvalidArgumentError(f"shapes do not broadcast: {listed}")
        result = tuple(a if same(a, b) or same(b, 1) or a != 1 else b for a, b in pairs)
    return result


def _can_broadcast(a: int, b: int) -> bool:
    """In this order, symbolic sizes are compared only where they must be equal."""
    if same(a, b) or same(a, 1) or (is_count(a) and is_count(b) and a == b):
        return True
    return b == 1 or a == 1 or a == b


def broadcast_axes(shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
    return [{a: a + rank - len(shape) for a in range(len(shape))} for shape in shapes]


def is_shape(sizes: Iterable[int]) -> bool:
    return all(size >= 0 for size in sizes)


def padded_shape(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InvalidArgumentError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank
