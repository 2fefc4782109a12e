"""Lowers the writing of a cache."""

import numpy as np

from flatgraph.kernels.caches import AppendKernel
from flatgraph.ops.caches import Append
from flatgraph.plan.lowering.registry import lowers
from flatgraph.plan.steps import KernelCall, Schedule
from flatgraph.trace.tensor import TracedNode


@lowers(Append)
def lower_append(schedule: Schedule, node: TracedNode, op: Append) -> bool:
    past, new, _ = node.inputs
    batch, heads, count, width = new.shape
    call = KernelCall(
        AppendKernel(np.dtype(f"u{new.dtype.itemsize}")),
        (*node.inputs, *node.outputs),
        (heads, width, past.shape[2], count, op.length),
    )
    schedule.run(node, schedule.grid(batch * heads, op.length, 0.15 * width, 1), call)
    return True
