"""What a product's kernel does to its sums, whichever kernel it is."""

import math
from typing import NamedTuple

import numpy as np

from flatgraph.ir.types import INT32, TensorType
from flatgraph.ops.products import FusedProduct, WideningMatMul
from flatgraph.plan.lowering.elementwise import map_call, map_cost
from flatgraph.plan.steps import Call, Schedule, float_bits
from flatgraph.trace.tensor import Tensor, TracedNode, holding


class Finish(NamedTuple):
    bias: Tensor
    bounds: tuple[int, int]  # the floor and the ceiling, as the bits of float64s
    # For the same region of the result, as rows by its last axis.
    calls: tuple[Call, ...]
    cell_cost: float

    @staticmethod
    def of(schedule: Schedule, node: TracedNode, op: FusedProduct) -> "Finish":
        rest, (result,) = list(node.inputs[2:]), node.outputs
        bias = rest.pop(0) if op.has_bias else holding(np.zeros(result.shape[-1], result.dtype))
        floor = -math.inf if op.floor is None else op.floor
        bounds = float_bits(floor), float_bits(math.inf if op.ceiling is None else op.ceiling)
        if op.epilogue is None:
            return Finish(bias, bounds, (), 0)
        dtype = INT32 if isinstance(op.product, WideningMatMul) else result.dtype
        sums = Tensor(TensorType(dtype, result.shape))
        schedule.alias(sums, result)
        call, *_ = map_call(schedule, op.epilogue, (sums, *rest), result, keep_last_axis=True)
        return Finish(bias, bounds, (call,), map_cost(op.epilogue))
