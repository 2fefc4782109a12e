"""Primitives that combine the elements along an axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from flatgraph.ir.types import (
    FLOAT64,
    FLOATS,
    INT64,
    KINDS,
    NUMBERS,
    ORDERED,
    Array,
    DType,
    Shape,
    TensorType,
)
from flatgraph.ops import interruptible
from flatgraph.ops.primitive import FreeAxes, Primitive, require, require_kind

Reduction: TypeAlias = Literal["sum", "mean", "product", "max", "min"]

_COMBINE: dict[Reduction, np.ufunc] = {"max": np.maximum, "min": np.minimum, "product": np.multiply}


def identity_of(reduction: Reduction, dtype: DType) -> float:
    """What reducing no elements gives."""
    if reduction not in ("max", "min"):
        return int(reduction == "product")
    if KINDS[dtype] == "float":
        low, high = -np.inf, np.inf
    else:
        low, high = (0, 1) if KINDS[dtype] == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if reduction == "max" else high


def reduce_in(dtype: DType, reduction: Reduction, x: Array, axis: int) -> Array:
    """Accumulates in `dtype`, and gives the type of x."""
    combine = _COMBINE.get(reduction, np.add)
    total = interruptible.reduced(combine, x, axis, dtype, identity_of(reduction, dtype))
    for box in interruptible.boxes(total.shape) if reduction == "mean" else ():
        total[box] /= x.shape[axis]
    return total if total.dtype == x.dtype else interruptible.copied(total, x.dtype)


def _lines(x: Array, cell_cost: float) -> Iterator[interruptible.Box]:
    """Boxes of whole lines along the last axis. One line cannot be stopped."""
    line_cost = x.shape[-1] * cell_cost
    if line_cost > interruptible.PIECE_COST:
        interruptible.spend(line_cost)
    return interruptible.boxes(x.shape[:-1], line_cost)


def _without_axis(x: TensorType, axis: int) -> tuple[int, ...]:
    return x.shape[:axis] + x.shape[axis + 1 :]


def _axes_around(axis: int, rank: int) -> list[FreeAxes]:
    return [{a + (a >= axis): a for a in range(rank)}]


@dataclass(frozen=True)
class Reduce(Primitive):
    """Float sums, means and products accumulate in float64. A NaN wins a max or a min."""

    reduction: Reduction
    axis: int

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        kinds = {"mean": FLOATS, "max": ORDERED, "min": ORDERED}.get(self.reduction, NUMBERS)
        require_kind(x.dtype, kinds, self.reduction)
        return TensorType(x.dtype, _without_axis(x, self.axis))

    def evaluate(self, *operands: Array) -> Array:
        (x,) = operands
        wide = FLOAT64 if KINDS[x.dtype] == "float" else x.dtype
        return reduce_in(wide, self.reduction, x, self.axis)

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
        return _axes_around(self.axis, rank)

    def flops(self, result: TensorType, *operands: TensorType) -> int:
        return operands[0].size


@dataclass(frozen=True)
class RunningSum(Primitive):
    """Each element plus all those before it on an axis. Floats accumulate in float64, in order."""

    axis: int

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        require_kind(x.dtype, NUMBERS, "a running total")
        return x

    def evaluate(self, *operands: Array) -> Array:
        x = np.moveaxis(operands[0], self.axis, -1)
        wide = FLOAT64 if KINDS[x.dtype] == "float" else x.dtype
        sums = interruptible.copied(x, wide)
        for box in interruptible.boxes(x.shape):
            some = sums[box]
            if start := box[-1].start:  # a long line goes on from its last piece
                some[..., 0] += sums[(*box[:-1], start - 1)]
            np.cumsum(some, -1, wide, some)
        return interruptible.copied(np.moveaxis(sums, -1, self.axis), x.dtype)

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
        return [{a: a for a in range(rank) if a != self.axis}]

    def flops(self, result: TensorType, *operands: TensorType) -> int:
        return operands[0].size


@dataclass(frozen=True)
class ArgReduce(Primitive):
    """The position of the first largest or smallest element, or of the first NaN."""

    reduction: Literal["max", "min"]
    axis: int

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        require_kind(x.dtype, ORDERED, f"arg{self.reduction}")
        require(x.shape[self.axis] > 0, f"arg{self.reduction} needs at least one element")
        return TensorType(INT64, _without_axis(x, self.axis))

    def evaluate(self, *operands: Array) -> Array:
        find = np.argmax if self.reduction == "max" else np.argmin
        x = np.moveaxis(operands[0], self.axis, -1)
        result = np.empty(x.shape[:-1], INT64)
        for box in _lines(x, interruptible.CELL_COST):
            result[box] = find(x[box], -1)
        return result

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
        return _axes_around(self.axis, rank)

    def flops(self, result: TensorType, *operands: TensorType) -> int:
        return operands[0].size


@dataclass(frozen=True)
class Softmax(Primitive):
    """Along the last axis."""

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        require_kind(x.dtype, FLOATS, "softmax")
        require(x.rank > 0, "softmax needs an axis")
        return x

    def evaluate(self, *operands: Array) -> Array:
        result = np.empty(operands[0].shape, operands[0].dtype)
        for box in _lines(result, 3 * interruptible.CELL_COST):
            x = operands[0][box]
            powers = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
            result[box] = powers / powers.sum(-1, FLOAT64, keepdims=True).astype(x.dtype)
        return result

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
        return [{a: a for a in range(rank - 1)}]

    def flops(self, result: TensorType, *operands: TensorType) -> int:
        return 5 * result.size  # the maximum, a difference, exp, the sum and a quotient


@dataclass(frozen=True)
class Normalize(Primitive):
    """`x / sqrt(mean(x * x) + epsilon) * scale + shift` along the last axis.

    If it `centres`, the mean is taken from x first. Operands: x, then any scale and shift.
    """

    epsilon: float
    centres: bool
    has_scale: bool = False
    has_shift: bool = False

    def infer(self, *operands: TensorType) -> TensorType:
        x, *rows = operands
        require(x.rank and all(row.size == x.shape[-1] for row in rows), "the rows do not fit")
        return x

    def evaluate(self, *operands: Array) -> Array:
        x, *rows = operands
        x = x - x.mean(-1, keepdims=True) if self.centres else x
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + self.epsilon)
        x = x * rows[0].reshape(-1) if self.has_scale else x
        return np.asarray(x + rows[-1].reshape(-1) if self.has_shift else x)
