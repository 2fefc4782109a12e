"""Ops that move or mask the elements of an array by their place."""

from typing import Literal

from flatgraph.compose.diagonals import matrix_shape
from flatgraph.compose.indexing import within
from flatgraph.compose.rearranging import from_depth, reversed_sequences, to_depth
from flatgraph.compose.shapes import blank, only_element, positions
from flatgraph.formats.onnx.rules.registry import op
from flatgraph.ir.types import INT64
from flatgraph.ops.primitive import normal_axis
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant


@op("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    return from_depth(x, blocksize, channels_last=False, channel_major=mode == "CRD")


@op("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    return to_depth(x, blocksize, channels_last=False, channel_major=mode == "CRD")


@op("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    longest = x.shape[normal_axis(time_axis, x.rank)]
    return reversed_sequences(x, within(lengths, longest + 1), time_axis, batch_axis)


@op("Trilu")
def trilu(x: Tensor, k: Tensor | None = None, *, upper: bool = True) -> Tensor:
    rows, across = matrix_shape(x)
    edge = constant(0, INT64) if k is None else only_element(k, "k").astype(INT64)
    bounds = positions(rows, 1) + fn.clip(edge, -rows, across)
    kept = positions(across) >= bounds if upper else positions(across) <= bounds
    return fn.where(kept, x, blank((), x.dtype))
