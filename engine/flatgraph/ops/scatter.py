"""The primitive that writes rows into a copy of an array, at positions that are data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from flatgraph.ir.types import INT64, NUMBERS, Array, Shape, TensorType
from flatgraph.ops import interruptible
from flatgraph.ops.movement import check_indices
from flatgraph.ops.primitive import FreeAxes, Primitive, require, require_kind, require_one_dtype

Combiner: TypeAlias = Literal["assign", "add", "subtract", "multiply", "maximum", "minimum"]

_PER_CELL, _PER_SORTED_PLACE = 50, 200  # nanoseconds


def assign(rows: Array, places: Array, updates: Array) -> None:
    """The last update of a row wins, which NumPy's own assignment does not promise."""
    interruptible.spend(_PER_SORTED_PLACE * len(places))
    distinct, from_end = np.unique(places[::-1], return_index=True)
    rows[distinct] = updates[::-1][from_end]


@dataclass(frozen=True)
class Scatter(Primitive):
    """Operands: the array, a vector of positions on its first axis, and an update for each.

    Negative positions count from the end. The updates of one row apply in their order.
    """

    how: Combiner

    def infer(self, *operands: TensorType) -> TensorType:
        x, places, updates = operands
        dtype = require_one_dtype(x, updates)
        if self.how != "assign":
            require_kind(dtype, NUMBERS, "arithmetic")
        fits = x.rank and places.rank == 1 and updates.shape == places.shape + x.shape[1:]
        require(fits and places.dtype == INT64, f"{updates} at {places} cannot update {x}")
        return x

    def evaluate(self, *operands: Array) -> Array:
        x, places, updates = operands
        check_indices(places, len(x))
        result, width = interruptible.copied(x), math.prod(x.shape[1:])
        rows, updates = result.reshape(len(x), width), interruptible.reshaped(updates, (-1, width))
        update = assign if self.how == "assign" else getattr(np, self.how).at
        for some, columns in interruptible.boxes(updates.shape, _PER_CELL):
            update(rows[:, columns], places[some] % len(x), updates[some, columns])
        return result

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
        inner = {a: a for a in range(1, rank)}
        return [inner, {}, inner]

    def flops(self, result: TensorType, *operands: TensorType) -> int:
        return 0 if self.how == "assign" else operands[2].size
