"""What a product's kernel does to its sums, whichever kernel it is."""

import math
import struct
from typing import NamedTuple

import numpy as np

from flatgraph.ops.products import FusedProduct
from flatgraph.plan.lowering.elementwise import map_call, map_cost
from flatgraph.plan.steps import Call
from flatgraph.trace.tensor import Tensor, TracedNode, holding


class Finish(NamedTuple):
    bias: Tensor
    bounds: tuple[int, int]  # the floor and the ceiling, as the bits of float64s
    # For the same region of the result, as rows by its last axis.
    calls: tuple[Call, ...]
    cell_cost: float

    @staticmethod
    def of(node: TracedNode, op: FusedProduct) -> "Finish":
        rest, (result,) = list(node.inputs[2:]), node.outputs
        bias = rest.pop(0) if op.has_bias else holding(np.zeros(result.shape[-1], result.dtype))
        bounds = _bits(op.floor, -math.inf), _bits(op.ceiling, math.inf)
        if op.epilogue is None:
            return Finish(bias, bounds, (), 0)
        call, *_ = map_call(op.epilogue, (result, *rest), result, keep_last_axis=True)
        return Finish(bias, bounds, (call,), map_cost(op.epilogue))


def _bits(bound: float | None, default: float) -> int:
    return int(struct.unpack("q", struct.pack("d", default if bound is None else bound))[0])
