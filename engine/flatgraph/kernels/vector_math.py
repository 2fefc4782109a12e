"""exp, expm1, tanh and sigmoid on vectors, within a few units in the last place."""

import math
from collections.abc import Callable

import numpy as np

from flatgraph.ir.types import FLOAT32, INT32, INT64
from flatgraph.kernels.expr import Expr

# ln 2 in two parts. The first has so few bits that multiplying it by an exponent is exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = 1.4286068203094173e-06


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """The integer n and the number e for which exp(x) = 2**n * (1 + e), with |e| < 0.42."""
    single = x.dtype == FLOAT32
    # Adding this rounds to an integer, and leaves that integer in the low bits.
    shift = x.alike(1.5 * 2 ** np.finfo(x.dtype).nmant)
    shifted = x.multiply_add(1 / math.log(2), shift)
    n = shifted - shift
    r = n.multiply_add(-_LN2_LOW, n.multiply_add(-_LN2_HIGH, x))
    # Taylor's series, cut where the next term is below half a unit for |r| <= ln(2) / 2.
    degree = 7 if single else 13
    tail = x.alike(1 / math.factorial(degree))
    for power in range(degree - 1, 1, -1):
        tail = tail.multiply_add(r, 1 / math.factorial(power))
    bits = INT32 if single else INT64
    return shifted.reinterpreted(bits) - shift.reinterpreted(bits), (r * r).multiply_add(tail, r)


def _power_of_two(n: Expr, like: Expr) -> Expr:
    limits = np.finfo(like.dtype)
    return ((n + (limits.maxexp - 1)) << limits.nmant).reinterpreted(like.dtype)


def exp(x: Expr) -> Expr:
    low, high = (-104, 89) if x.dtype == FLOAT32 else (-746, 710)
    # Masked scores are far below `low`, and x86 is slow to underflow: send them round the product.
    vanishes = x < low
    n, e = _reduce(vanishes.choose(0, x).at_most(high))
    # Scaling in two steps reaches the subnormals and infinity, where one exponent field cannot.
    half = n >> 1
    return vanishes.choose(0, (e + 1) * _power_of_two(half, x) * _power_of_two(n - half, x))


def _small_expm1(x: Expr) -> Expr:
    n, e = _reduce(x)
    scale = _power_of_two(n, x)
    return e.multiply_add(scale, scale - 1)


def expm1(x: Expr) -> Expr:
    return (x > 40).choose(exp(x), _small_expm1(x.at_least(-40).at_most(40)))


def tanh(x: Expr) -> Expr:
    grown = _small_expm1((abs(x) * 2).at_most(40))
    return (grown / (grown + 2)).intrinsic("copysign", x)


def sigmoid(x: Expr) -> Expr:
    small = exp(-abs(x))
    return (x < 0).choose(small, 1) / (small + 1)


def maximum(x: Expr, y: Expr) -> Expr:
    """A NaN on either side wins."""
    return y.differs(y).choose(y, x.at_least(y)) if x.kind == "float" else x.at_least(y)


def minimum(x: Expr, y: Expr) -> Expr:
    return y.differs(y).choose(y, x.at_most(y)) if x.kind == "float" else x.at_most(y)


def across_lanes(combine: Callable[[Expr, Expr], Expr], x: Expr) -> Expr:
    for level in range(x.lanes.bit_length() - 1):
        x = combine(x, x.shuffled([lane ^ 1 << level for lane in range(x.lanes)]))
    return x.lane(0)
