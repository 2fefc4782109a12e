"""Matrix products and convolutions of scaled integers."""

import math
from collections.abc import Callable

import numpy as np

from flatgraph.compose.fitting import with_bias
from flatgraph.formats.onnx.rules.quantisation import UINT8, centred, saturated, single, spread
from flatgraph.formats.onnx.rules.registry import op
from flatgraph.formats.onnx.rules.windows import (
    AutoPad,
    channels_first,
    channels_last,
    window_major,
    window_over,
)
from flatgraph.ir.types import FLOAT32, FLOAT64, INT32, DType, Shape
from flatgraph.ops.primitive import require, require_one_dtype
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant

_INT8: DType = np.dtype(np.int8)
_INT16: DType = np.dtype(np.int16)
_WIDEST_STEP = 255  # from a byte to its zero point
_EXACT_IN_FLOAT32 = 2**24


def _per_line(parameter: Tensor, x: Tensor, axis: int) -> Tensor:
    """One number, or one for each row (axis -2) or column (-1) of a matrix or of a batch."""
    if parameter.rank < 2 or parameter.size == 1:
        return spread(parameter, x, axis)
    require(parameter.shape[-3 - axis] == 1, f"{parameter.type} does not fit {x.type}")
    fn.broadcast_to(parameter, x.shape)  # only to refuse one that does not fit
    return parameter


def _require_bytes(*operands: Tensor) -> None:
    for x in operands:
        require(x.dtype.itemsize == 1, f"needs int8 or uint8, not {x.type}")


@op("MatMulInteger")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    _require_bytes(a, b)
    a_zero = None if a_zero is None else _per_line(a_zero, a, -2)
    b_zero = None if b_zero is None else _per_line(b_zero, b, -1)
    for x, zero in ((a, a_zero), (b, b_zero)):
        require_one_dtype(x.type, (x if zero is None else zero).type)
    middle = 0 if b.dtype == _INT8 else 128
    is_known = b.constant is not None and (b_zero is None or b_zero.constant is not None)
    if not (
        is_known and b.rank == 2 and np.all((0 if b_zero is None else b_zero.value()) == middle)
    ):
        return fn.widening_matmul(centred(a, a_zero, _INT16), centred(b, b_zero, _INT16))
    # Weights about the middle of their range stay one byte wide. So does a, whose zero point
    # comes off afterwards.
    weights = (b ^ middle).astype(_INT8) if middle else b
    zero = constant(0, INT32) if a_zero is None else a_zero.astype(INT32)
    if a.dtype == _INT8:
        a, zero = a.astype(UINT8) ^ 128, zero + 128
    return fn.widening_matmul(a, weights) - zero * fn.reduce("sum", weights.astype(INT32), [0])


def product_scale(a: Tensor, a_scale: Tensor, b: Tensor, b_scale: Tensor) -> Tensor:
    return _per_line(a_scale, a, -2).astype(FLOAT32) * _per_line(b_scale, b, -1).astype(FLOAT32)


def requantised(sums: Tensor, scale: Tensor, y_scale: Tensor, y_zero: Tensor) -> Tensor:
    factor = scale / spread(y_scale, sums, -2).astype(FLOAT32)
    return saturated(sums.astype(FLOAT32) * factor, spread(y_zero, sums, -2), y_zero.dtype)


@op("QLinearMatMul")
def quantised_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    sums = matmul_integer(a, b, a_zero, b_zero)
    return requantised(sums, product_scale(a, a_scale, b, b_scale), y_scale, y_zero)


def _exact_float(weights: Tensor) -> DType:
    """The narrowest in which no partial sum is rounded. `weights` is centred, outputs last."""
    bound = _WIDEST_STEP * math.prod(weights.shape[:-1])
    if _WIDEST_STEP * bound > _EXACT_IN_FLOAT32 and weights.constant is not None and weights.size:
        bound = fn.reduce("sum", abs(weights), range(weights.rank - 1)).value().max()
    return FLOAT32 if _WIDEST_STEP * bound <= _EXACT_IN_FLOAT32 else FLOAT64


def _convolution(
    auto_pad: AutoPad, dilations: Shape, group: int, kernel: Shape, pads: Shape, strides: Shape
) -> Callable[[Tensor, Tensor, Tensor | None, Tensor | None], Tensor]:
    """Its result is channels-last."""

    def sums(x: Tensor, w: Tensor, x_zero: Tensor | None, w_zero: Tensor | None) -> Tensor:
        _require_bytes(x, w)
        image = channels_last(x)
        w = window_major(w, image, kernel)
        window = window_over(x.shape[2:], w.shape[:-2], strides, dilations, pads, auto_pad)
        weights = centred(w, None if w_zero is None else spread(w_zero, w, -1), FLOAT32)
        dtype = _exact_float(weights)
        image = centred(image, None if x_zero is None else single(x_zero), dtype)
        return fn.conv(image, weights.astype(dtype), window, group).astype(INT32)

    return sums


@op("ConvInteger")
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Shape = (),
    group: int = 1,
    kernel_shape: Shape = (),
    pads: Shape = (),
    strides: Shape = (),
) -> Tensor:
    convolve = _convolution(auto_pad, dilations, group, kernel_shape, pads, strides)
    return channels_first(convolve(x, w, x_zero, w_zero))


@op("QLinearConv")
def quantised_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Shape = (),
    group: int = 1,
    kernel_shape: Shape = (),
    pads: Shape = (),
    strides: Shape = (),
) -> Tensor:
    convolve = _convolution(auto_pad, dilations, group, kernel_shape, pads, strides)
    sums = with_bias(convolve(x, w, x_zero, w_zero), bias)
    scale = single(x_scale) * spread(w_scale, sums, -1)
    return channels_first(requantised(sums, scale, single(y_scale), single(y_zero)))
