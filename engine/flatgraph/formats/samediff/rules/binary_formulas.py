"""Formulas of two operands of one type, as libnd4j defines them."""

import math
import operator
from collections.abc import Callable

from flatgraph.compose.arithmetic import divide_or_zero, rounded, square, truncated_mod
from flatgraph.formats.samediff.rules.formulas import converted
from flatgraph.ir.types import BOOL, FLOAT32, FLOAT64, INT32
from flatgraph.ops.primitive import broadcast_shapes
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, elementwise

Binary = Callable[[Tensor, Tensor], Tensor]


def swapped(formula: Binary) -> Binary:
    return lambda x, y: formula(y, x)


def in_int32(formula: Binary) -> Binary:
    return lambda x, y: formula(x.astype(INT32), y.astype(INT32))


def in_floats(formula: Binary) -> Binary:
    def widened(x: Tensor, y: Tensor) -> Tensor:
        return formula(x, y) if x.kind == "float" else formula(x.astype(FLOAT64), y.astype(FLOAT64))

    return widened


def through_float32(formula: Binary) -> Binary:
    """ND4J rounds integers to float32 on the way in and out, which shows above 2**24."""

    def rounding(x: Tensor, y: Tensor) -> Tensor:
        if x.kind == "float":
            return formula(x, y)
        # Doubles in between, so that a result that float32 can hold is exact.
        result = formula(*(side.astype(FLOAT32).astype(FLOAT64) for side in (x, y)))
        return converted(result.astype(FLOAT32), x.dtype)

    return rounding


def second(x: Tensor, y: Tensor) -> Tensor:
    return fn.broadcast_to(y, broadcast_shapes(x.shape, y.shape))


def larger(x: Tensor, y: Tensor) -> Tensor:
    """Unlike NumPy's maximum, this drops a NaN in x."""
    return fn.where(x > y, x, y)


def smaller(x: Tensor, y: Tensor) -> Tensor:
    return fn.where(x < y, x, y)


def larger_magnitude(x: Tensor, y: Tensor) -> Tensor:
    return fn.where(abs(x) > abs(y), x, y)


def smaller_magnitude(x: Tensor, y: Tensor) -> Tensor:
    return fn.where(abs(x) < abs(y), x, y)


def squared_difference(x: Tensor, y: Tensor) -> Tensor:
    return square(x - y)


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """Integers have been truncated before the floor is taken."""
    return rounded("floor", x / y)


def mod(x: Tensor, y: Tensor) -> Tensor:
    return x - floor_divide(x, y) * y


fmod = through_float32(truncated_mod)
power = through_float32(operator.pow)


def floor_mod(x: Tensor, y: Tensor) -> Tensor:
    rest = fmod(x, y)
    return fn.where((x < 0) ^ (y < 0), fmod(rest + y, y), rest)


@through_float32
def ieee_remainder(x: Tensor, y: Tensor) -> Tensor:
    # Whole multiples of 2y come off exactly, and leave the quotient's parity for a tie.
    rest = fmod(x, 2 * y)
    multiple = rounded("rint", rest / y)
    return fn.where(fn.equal(multiple, 0), rest, rest - multiple * y)


def atan2(numerator: Tensor, denominator: Tensor) -> Tensor:
    return elementwise("atan2", numerator, denominator)


def power_slope(x: Tensor, y: Tensor) -> Tensor:
    return y * power(x, y - 1)


def nand(x: Tensor, y: Tensor) -> Tensor:
    return ~(x.astype(BOOL) & y.astype(BOOL))


def relative_error(x: Tensor, y: Tensor) -> Tensor:
    return divide_or_zero(abs(x - y), abs(x) + abs(y))


def log_poisson_loss(x: Tensor, y: Tensor) -> Tensor:
    return fn.exp(y) - x * y


def full_log_poisson_loss(x: Tensor, y: Tensor) -> Tensor:
    return log_poisson_loss(x, y) + (x * fn.log(x) - x + 0.5 * fn.log(math.tau * x))
