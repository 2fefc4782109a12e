"""The primitive that adds keys or values to a cache, whose rows may differ in length."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flatgraph.errors import InvalidArgumentError
from flatgraph.ir.types import INT64, Array, Shape, TensorType
from flatgraph.ops import interruptible
from flatgraph.ops.primitive import FreeAxes, Primitive, require, require_one_dtype


@dataclass(frozen=True)
class Append(Primitive):
    """Each row keeps the first positions of its past, then has the new ones, and then zeros.

    Operands: the past and the new, as [batch, heads, positions, width], and how many positions
    each row keeps. That number is clipped to what the past has, and to what leaves room.
    """

    length: int

    def infer(self, *operands: TensorType) -> TensorType:
        past, new, kept = operands
        check_cache(past, new)
        require(kept.dtype == INT64 and kept.shape == new.shape[:1], "each row needs one length")
        require(new.shape[2] <= self.length, "the cache has no room for the new positions")
        return TensorType(new.dtype, (*new.shape[:2], self.length, new.shape[3]))

    def evaluate(self, *operands: Array) -> Array:
        past, new, kept = operands
        batch, heads, count, width = new.shape
        result = np.zeros((batch, heads, self.length, width), new.dtype)
        for row, start in enumerate(np.clip(kept, 0, min(past.shape[2], self.length - count))):
            interruptible.fill(result[row, :, :start], past[row, :, :start])
            interruptible.fill(result[row, :, start : start + count], new[row])
        return result

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
        return [{0: 0}] * 3

    def flops(self, result: TensorType, *operands: TensorType) -> int:
        return 0


def check_cache(past: TensorType, new: TensorType) -> None:
    require_one_dtype(past, new)
    if not (
        past.rank == new.rank == 4
        and past.shape[:2] == new.shape[:2]
        and past.shape[3] == new.shape[3]
    ):
        raise InvalidArgumentError(
            f"a past of {list(past.shape)} does not fit {list(new.shape)} as "
            "[batch, heads, positions, width]"
        )
