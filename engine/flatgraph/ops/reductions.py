"""Primitives that combine the elements along an axis."""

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
    TensorType,
    widened,
)
from flatgraph.ops.primitive import Primitive, require, require_kind

Reduction: TypeAlias = Literal["sum", "mean", "product", "max", "min"]


def identity_of(reduction: Reduction, dtype: DType) -> float:
    """What reducing no elements gives."""
    if reduction not in ("max", "min"):
        return int(reduction == "product")
    if KINDS[dtype] == "float":
        low, high = -np.inf, np.inf
    else:
        low, high = (0, 1) if KINDS[dtype] == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if reduction == "max" else high


def _without_axis(x: TensorType, axis: int) -> tuple[int, ...]:
    return x.shape[:axis] + x.shape[axis + 1 :]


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
        x = widened(operands[0])
        if self.reduction in ("max", "min"):
            choose = np.maximum if self.reduction == "max" else np.minimum
            start = identity_of(self.reduction, x.dtype)
            return np.asarray(choose.reduce(x, self.axis, initial=start))
        combine = np.multiply if self.reduction == "product" else np.add
        total = combine.reduce(x, self.axis, FLOAT64 if KINDS[x.dtype] == "float" else x.dtype)
        return np.asarray(total / x.shape[self.axis] if self.reduction == "mean" else total)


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
        return np.asarray(find(widened(operands[0]), self.axis))


@dataclass(frozen=True)
class Softmax(Primitive):
    """Along the last axis."""

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        require_kind(x.dtype, FLOATS, "softmax")
        require(x.rank > 0, "softmax needs an axis")
        return x

    def evaluate(self, *operands: Array) -> Array:
        x = widened(operands[0])
        powers = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
        return np.asarray(powers / powers.sum(-1, FLOAT64, keepdims=True).astype(x.dtype))
