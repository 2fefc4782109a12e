"""Custom activations that take arguments, clipping, and fake quantisation."""

import math

from flatgraph.compose import activations
from flatgraph.compose.arithmetic import rounded
from flatgraph.compose.quantisation import nudged_grid
from flatgraph.compose.shapes import only_element
from flatgraph.formats.samediff.rules import formulas
from flatgraph.formats.samediff.rules.formulas import computable
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import FLOATS
from flatgraph.ops.primitive import normal_axis, require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant


@custom("relu")
def relu(a: Arguments, x: Tensor) -> Tensor:
    return fn.maximum(x, a.float(0, 0))


@custom("relu6")
def relu6(a: Arguments, x: Tensor) -> Tensor:
    return formulas.relu6(x, a.float(0, 0))


@custom("lrelu")
def lrelu(a: Arguments, x: Tensor) -> Tensor:
    return activations.leaky_relu(x, formulas.single(a.float(0, 0.01)))


@custom("elu")
def elu(a: Arguments, x: Tensor) -> Tensor:
    return activations.elu(x, a.float(0, 1))


@custom("thresholdedrelu")
def thresholded_relu(a: Arguments, x: Tensor) -> Tensor:
    return fn.where(x > a.float(0, 0), x, 0)


@custom("crelu")
def crelu(a: Arguments, x: Tensor) -> Tensor:
    return fn.maximum(fn.concat([x, -x], -1), 0)


@custom("prelu")
def prelu(a: Arguments, x: Tensor, alpha: Tensor) -> Tensor:
    require(x.rank > 1, f"the input needs a batch axis and at least one more, but is {x.type}")
    # The batch axis is not counted, so -1 is the one before the last.
    shared = {axis + x.rank - 1 if axis <= 0 else axis for axis in a.integers}
    require(
        all(1 <= axis < x.rank for axis in shared),
        f"{list(a.integers)} are not axes that {x.type} can share",
    )
    shape = [1 if axis in shared else x.shape[axis] for axis in range(1, x.rank)]
    require(alpha.size == math.prod(shape), f"alpha must fit {shape}, but is {alpha.type}")
    return activations.leaky_relu(x, fn.reshape(alpha, shape).astype(x.dtype))


@custom("clipbyvalue", "ClipByValue")
def clip_by_value(
    a: Arguments, x: Tensor, low: Tensor | None = None, high: Tensor | None = None
) -> Tensor:
    if a.floats or low is None or high is None:
        a.require(a.float(0) <= a.float(1), "the lower bound is above the upper bound")
        return formulas.clip_by_value(x, a.float(0), a.float(1))
    bounds = (only_element(bound, "a bound").astype(x.dtype) for bound in (low, high))
    return formulas.clip_by_value(x, *bounds)


def _fake_quantize(a: Arguments, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Rounds to an even grid over about [low, high], moved so that 0 lies on it."""
    require_kind(x.dtype, FLOATS, "fake quantisation")
    values, low, high = (computable(operand.astype(x.dtype)) for operand in (x, low, high))
    start, end, step = nudged_grid(low, high, a.integer(0, 8), a.flag(0))
    steps = rounded("floor", (fn.clip(values, start, end) - start) / step + 0.5)
    return (steps * step + start).astype(x.dtype)


@custom("fake_quant_with_min_max_vars", "fake_quant_with_min_max_args")
def fake_quant(
    a: Arguments, x: Tensor, low: Tensor | None = None, high: Tensor | None = None
) -> Tensor:
    if low is None or high is None:
        low, high = constant(a.float(0)), constant(a.float(1))
    return _fake_quantize(a, x, only_element(low, "the minimum"), only_element(high, "the maximum"))


@custom("fake_quant_with_min_max_vars_per_channel", "fake_quant_with_min_max_args_per_channel")
def fake_quant_per_channel(a: Arguments, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    channels = x.shape[normal_axis(-1, x.rank)]
    require(
        low.shape == high.shape == (channels,),
        f"{channels} channels need as many minima and maxima, not {low.type} and {high.type}",
    )
    return _fake_quantize(a, x, low, high)
