"""Between floats and scaled integers. Each step rounds as ONNX Runtime's does."""

import numpy as np

from flatgraph.compose.arithmetic import at_least_single
from flatgraph.compose.shapes import positions
from flatgraph.formats.onnx.rules.registry import leave_out, op
from flatgraph.formats.onnx.tensors import dtype_of
from flatgraph.formats.rulebook import Lowering
from flatgraph.ir.types import FLOAT32, FLOATS, INT32, INTEGERS, DType
from flatgraph.ops.primitive import normal_axis, require, require_kind, require_one_dtype
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant, elementwise

UINT8: DType = np.dtype(np.uint8)

leave_out("It needs types narrower than a byte.", "DequantizePacked")


def _is_zero(point: Tensor) -> bool:
    return point.constant is not None and not point.value().any()


def single(parameter: Tensor) -> Tensor:
    require(parameter.size == 1, f"needs one scale and one zero point, not {parameter.type}")
    return fn.reshape(parameter, ())


def spread(parameter: Tensor, x: Tensor, axis: int = 1, block_size: int = 0) -> Tensor:
    """A scale or a zero point, made to broadcast to x."""
    if parameter.size == 1 and not (block_size and parameter.rank):
        return fn.reshape(parameter, ())
    axis = normal_axis(axis, x.rank)
    size = x.shape[axis]
    if not block_size:
        require(
            parameter.shape == (size,), f"{parameter.type} does not fit axis {axis} of {x.type}"
        )
        return fn.reshape(parameter, (size,) + (1,) * (x.rank - 1 - axis))
    require(
        block_size > 0
        and parameter.shape == (*x.shape[:axis], -(-size // block_size), *x.shape[axis + 1 :]),
        f"{parameter.type} does not fit blocks of {block_size} along axis {axis} of {x.type}",
    )
    return fn.gather(parameter, positions(size) / block_size, axis)


def saturated(steps: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    require_kind(dtype, INTEGERS, "quantisation")
    whole = elementwise("rint", steps)
    return (whole if zero is None or _is_zero(zero) else whole + zero.astype(whole.dtype)).astype(
        dtype
    )


def centred(x: Tensor, zero: Tensor | None, dtype: DType = INT32) -> Tensor:
    require_kind(x.dtype, INTEGERS, "a quantised operand")
    if zero is not None:
        require_one_dtype(x.type, zero.type)
    return (
        x.astype(dtype) if zero is None or _is_zero(zero) else x.astype(dtype) - zero.astype(dtype)
    )


@op("QuantizeLinear", "com.microsoft.QuantizeLinear", ignores=("saturate",), prepared=True)
def quantize_linear(
    *, axis: int = 1, block_size: int = 0, output_dtype: int = 0, precision: int = 0
) -> Lowering:
    stated = dtype_of(output_dtype) if output_dtype else None
    division = dtype_of(precision) if precision else FLOAT32
    require_kind(division, FLOATS, "the division")

    def lower(x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
        dtype = UINT8 if stated is None else stated
        if zero is not None:
            require(
                stated is None or stated == zero.dtype, f"output_dtype differs from {zero.type}"
            )
            dtype, zero = zero.dtype, spread(zero, x, axis, block_size)
        steps = x.astype(division) / spread(scale.astype(division), x, axis, block_size)
        return saturated(at_least_single(steps), zero, dtype)

    return lower


@op("DequantizeLinear", "com.microsoft.DequantizeLinear", prepared=True)
def dequantize_linear(*, axis: int = 1, block_size: int = 0, output_dtype: int = 0) -> Lowering:
    stated = dtype_of(output_dtype) if output_dtype else None

    def lower(x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
        require_kind(scale.dtype, FLOATS, "a scale")
        steps = centred(x, None if zero is None else spread(zero, x, axis, block_size))
        real = steps.astype(FLOAT32) * spread(scale.astype(FLOAT32), x, axis, block_size)
        return real.astype(scale.dtype if stated is None else stated)

    return lower


@op("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    require(x.dtype == FLOAT32, f"needs float32, not {x.type}")
    cells = x if x.size else constant(0, FLOAT32)
    low, high = fn.minimum(fn.reduce("min", cells), 0), fn.maximum(fn.reduce("max", cells), 0)
    scale = fn.where(fn.equal(low, high), 1, (high - low) / 255)
    zero = saturated(-low / scale, None, UINT8)
    return saturated(x / scale, zero, UINT8), scale, zero
