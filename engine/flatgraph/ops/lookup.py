"""Finds values in a fixed list of keys."""

import itertools
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.ir.constant import Constant
from flatgraph.ir.types import FLOAT64, INT64, KINDS, STRING, Array, DType, Shape, TensorType
from flatgraph.ops import interruptible
from flatgraph.ops.primitive import FreeAxes, Primitive, broadcast_axes, require

_INTEGER_BYTES = 32  # of one of Python's
_SEARCH_COST = 300
_WIDEST: dict[str, DType] = {"int": INT64, "uint": np.dtype(np.uint64), "float": FLOAT64}
_ABSENT = itertools.repeat(-1)


class TextKeys:
    dtype = STRING

    def __init__(self, keys: Array) -> None:
        self.places = dict(zip(keys.tolist(), itertools.count()))
        self.handle = Constant(np.array([self.places], STRING))  # for a kernel
        self.count = len(self.places)
        self.nbytes = sys.getsizeof(self.places) + _INTEGER_BYTES * self.count

    def __repr__(self) -> str:
        return f"TextKeys({self.handle.key.hex()})"

    def search(self, values: Array) -> Array:
        found = map(self.places.get, values.tolist(), _ABSENT)
        return np.fromiter(found, INT64, values.size)


class NumberKeys:
    """In order, with any NaN last, and in the widest type of their kind."""

    def __init__(self, keys: Array) -> None:
        self.dtype = _WIDEST.get(KINDS[keys.dtype], keys.dtype)
        ordered, from_end = np.unique(keys[::-1].astype(self.dtype), return_index=True)
        self.ordered = Constant(ordered)
        self.places = Constant((keys.size - 1 - from_end).astype(INT64))
        self.count, self.nbytes = ordered.size, ordered.nbytes + self.places.array.nbytes

    def __repr__(self) -> str:
        return f"NumberKeys({self.ordered.key.hex()}, {self.places.key.hex()})"

    def search(self, values: Array) -> Array:
        if not self.count:
            return np.full(values.size, -1, INT64)
        near = np.minimum(self.ordered.array.searchsorted(values), self.count - 1)
        keys = self.ordered.array[near]
        is_key = (keys == values) | (np.isnan(keys) & np.isnan(values))
        return np.where(is_key, self.places.array[near], -1)


@dataclass(frozen=True)
class Find(Primitive):
    """Each value's position among the keys, or -1. Of equal keys the last counts. NaN is one."""

    keys: TextKeys | NumberKeys
    # If set, a value that is not a key is an error.
    is_strict: bool = False

    def infer(self, *operands: TensorType) -> TensorType:
        (x,) = operands
        require(x.dtype == self.keys.dtype, f"the keys are not of the type of {x}")
        return TensorType(INT64, x.shape)

    def evaluate(self, *operands: Array) -> Array:
        (x,) = operands
        found = np.empty(x.shape, INT64)
        for box in interruptible.boxes(x.shape, _SEARCH_COST):
            found[box] = self._search(interruptible.part(x, box))
        return found

    def free_axes(self, shapes: Sequence[Shape], rank: int) -> list[FreeAxes]:
        return broadcast_axes(shapes, rank)

    def _search(self, x: Array) -> Array:
        values = x.ravel()
        found = self.keys.search(values)
        if self.is_strict and found.size and found[first := found.argmin()] < 0:
            raise InvalidArgumentError(f"{quoted(str(values[first]))} is not one of the categories")
        return found.reshape(x.shape)
