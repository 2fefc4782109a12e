"""What can be done to sizes. Each takes two int64s and gives one; a float is its bits."""

import enum
import math
import operator
import struct
from collections.abc import Callable

import numpy as np


class Operator(enum.IntEnum):
    # These two read a request: the size of an array's axis, and an element of an integer array.
    AXIS = enum.auto()
    ELEMENT = enum.auto()

    ADD = enum.auto()
    MULTIPLY = enum.auto()
    FLOOR_DIVIDE = enum.auto()
    MAXIMUM = enum.auto()
    AT_LEAST = enum.auto()  # 1 or 0

    TO_REAL = enum.auto()
    REAL_ADD = enum.auto()
    REAL_MULTIPLY = enum.auto()
    REAL_DIVIDE = enum.auto()
    REAL_ROOT = enum.auto()
    REAL_LESS = enum.auto()  # 1 or 0
    TO_SINGLE = enum.auto()  # rounds to a float32
    FLOOR = enum.auto()  # to an integer


def bits_of(number: float) -> int:
    return int(struct.unpack("q", struct.pack("d", number))[0])


def real_of(bits: int) -> float:
    return float(struct.unpack("d", struct.pack("q", bits))[0])


def _on_reals(function: Callable[[float, float], float]) -> Callable[[int, int], int]:
    return lambda a, b: bits_of(function(real_of(a), real_of(b)))


EVALUATE: dict[Operator, Callable[[int, int], int]] = {
    Operator.ADD: operator.add,
    Operator.MULTIPLY: operator.mul,
    Operator.FLOOR_DIVIDE: operator.floordiv,
    Operator.MAXIMUM: max,
    Operator.AT_LEAST: lambda a, b: int(a >= b),
    Operator.TO_REAL: lambda a, _: bits_of(a),
    Operator.REAL_ADD: _on_reals(operator.add),
    Operator.REAL_MULTIPLY: _on_reals(operator.mul),
    Operator.REAL_DIVIDE: _on_reals(operator.truediv),
    Operator.REAL_ROOT: _on_reals(lambda a, _: math.sqrt(a)),
    Operator.REAL_LESS: lambda a, b: int(real_of(a) < real_of(b)),
    Operator.TO_SINGLE: _on_reals(lambda a, _: float(np.float32(a))),
    Operator.FLOOR: lambda a, _: math.floor(real_of(a)),
}
