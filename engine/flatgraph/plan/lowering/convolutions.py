"""Chooses how a product or a convolution is computed, and lowers the depthwise ones."""

from dataclasses import replace

from flatgraph.ir.block import Node
from flatgraph.kernels.depthwise import WIDEST_WINDOW, DepthwiseKernel, DepthwiseParameters
from flatgraph.ops.movement import Pad
from flatgraph.ops.products import Conv, FusedProduct, MatMul, WideningMatMul
from flatgraph.plan.coverage import has_gemm_kernel
from flatgraph.plan.lowering.movement import lower_pad
from flatgraph.plan.lowering.post_ops import PostOps
from flatgraph.plan.lowering.products import lower_gemm
from flatgraph.plan.lowering.registry import lowers
from flatgraph.plan.lowering.taps import is_mostly_padding, lower_by_taps
from flatgraph.plan.lowering.winograd import lower_winograd, tile_side
from flatgraph.plan.steps import Grid, KernelCall, Schedule, ceil_div, round_up
from flatgraph.sizes import same, smaller
from flatgraph.trace.tensor import Tensor, TracedNode, constant

_MOST_STEP = 4  # strides and dilations are compiled in, and so must be few
_CACHED_BYTES = 128 * 1024


@lowers(MatMul, WideningMatMul, Conv, FusedProduct)
def lower_product(schedule: Schedule, node: TracedNode, op: MatMul | Conv | FusedProduct) -> bool:
    fused = op if isinstance(op, FusedProduct) else FusedProduct(op)
    conv = fused.product
    if not (has_gemm_kernel(node.inputs[0].dtype) or isinstance(conv, WideningMatMul)):
        return False
    if isinstance(conv, Conv):
        if _is_depthwise(node, conv):
            _lower_depthwise(schedule, node, conv, PostOps.of(schedule, node, fused))
            return True
        if side := tile_side(schedule, node, conv):
            lower_winograd(schedule, node, conv, PostOps.of(schedule, node, fused), side)
            return True
        if is_mostly_padding(node, conv):
            lower_by_taps(schedule, node, fused, conv)
            return True
        if _is_pointwise(node, conv):
            fused = replace(fused, product=MatMul())
        node = replace(node, inputs=(_padded(schedule, node, conv), *node.inputs[1:]))
    lower_gemm(schedule, node, fused)
    return True


def _padded(schedule: Schedule, node: TracedNode, conv: Conv) -> Tensor:
    x = node.inputs[0]
    if all(same(width, 0) for pair in conv.pads for width in pair):
        return x
    pad, zero = Pad(((0, 0), *conv.pads, (0, 0))), constant(0, x.dtype)
    padded = Tensor(conv.padded_type(x.type))
    lower_pad(schedule, Node(pad, (x, zero), (padded,), node.sources), pad)
    return padded


def _is_pointwise(node: TracedNode, conv: Conv) -> bool:
    """It is then a plain product, whose leading axes of 1 make a single matrix."""
    return conv.groups == max(*node.inputs[1].shape[:-2], *conv.strides) == 1


def _is_depthwise(node: TracedNode, conv: Conv) -> bool:
    x, weights = node.inputs[:2]
    return (
        1 < conv.groups == x.shape[-1] == weights.shape[-1]
        and len(conv.strides) <= 2
        and weights.shape[-3] <= WIDEST_WINDOW
        and max(conv.strides[-1], conv.dilations[-1]) <= _MOST_STEP
    )


def _lower_depthwise(schedule: Schedule, node: TracedNode, conv: Conv, post_ops: PostOps) -> None:
    (x, weights, *_), (result,) = node.inputs, node.outputs

    def both(sizes: tuple[int, ...], filler: int = 1) -> tuple[int, ...]:
        return (filler, *sizes)[-2:]

    channels, window = x.shape[-1], both(weights.shape[:-2])
    words = (
        channels,
        *both(x.shape[1:-1]),
        *both(result.shape[1:-1]),
        window[0],
        both(conv.strides)[0],
        both(conv.dilations)[0],
        *both(tuple(before for before, _ in conv.pads), 0),
        *post_ops.bounds,
    )
    kernel = DepthwiseKernel(x.dtype, window[1], conv.strides[-1], conv.dilations[-1])
    call = KernelCall(
        kernel,
        (x, weights, post_ops.bias_or_zeros(channels, x.dtype), result),
        DepthwiseParameters._make(words),
    )
    pixels, line = result.size // channels, result.shape[-2]
    cost = result.size * (0.1 + 0.03 * window[0] * window[1] + post_ops.cell_cost)
    height = round_up(ceil_div(pixels, schedule.task_count(cost)), line)
    if post_ops.calls:  # they read the task's results, which should still be in the cache
        height = smaller(
            height, round_up(ceil_div(_CACHED_BYTES, x.dtype.itemsize * channels), line)
        )
    schedule.run(node, Grid(pixels, channels, height, channels, cost), call, *post_ops.calls)
