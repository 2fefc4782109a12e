"""Activation functions."""

import math

from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Operand, Tensor, elementwise

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def softplus(x: Tensor) -> Tensor:
    return fn.maximum(x, 0) + fn.log1p(fn.exp(-abs(x)))


def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


def leaky_relu(x: Tensor, slope: Operand) -> Tensor:
    return fn.where(x < 0, x * slope, x)


def elu(x: Tensor, alpha: Operand) -> Tensor:
    return fn.where(x < 0, fn.expm1(x) * alpha, x)


def selu(x: Tensor) -> Tensor:
    return SELU_SCALE * elu(x, SELU_ALPHA)


def hard_sigmoid(x: Tensor, slope: float, offset: float) -> Tensor:
    return fn.clip(x * slope + offset, 0, 1)


def gelu(x: Tensor) -> Tensor:
    return x * 0.5 * (elementwise("erf", x * math.sqrt(0.5)) + 1)


def tanh_gelu(x: Tensor) -> Tensor:
    # (1 + tanh(u)) / 2 is sigmoid(2 u), which is less work and does not cancel.
    slope = 2 * math.sqrt(2 / math.pi)
    return x * fn.sigmoid(x * (x * x * (0.044715 * slope) + slope))
