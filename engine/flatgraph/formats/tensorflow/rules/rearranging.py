"""Ops that pad an array, or move its elements along and between its axes."""

from typing import Literal, TypeAlias

from flatgraph.compose.indexing import within
from flatgraph.compose.padding import mirrored, padded, width_pairs
from flatgraph.compose.rearranging import (
    flipped,
    from_batch,
    from_depth,
    image_block,
    reversed_sequences,
    rolled,
    to_batch,
    to_depth,
)
from flatgraph.compose.shapes import distinct_axes
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import INT64
from flatgraph.ops.primitive import normal_axis, require
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers, require_few
from flatgraph.trace.result_shapes import like_first
from flatgraph.trace.tensor import Tensor, constant

_Layout: TypeAlias = Literal["NHWC", "NCHW"]


@op("Pad", "PadV2")
def pad(x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    return padded(x, width_pairs(paddings, x.rank), value)


@op("MirrorPad")
def mirror_pad(x: Tensor, paddings: Tensor, *, mode: Literal["REFLECT", "SYMMETRIC"]) -> Tensor:
    return mirrored(x, paddings, "reflect" if mode == "REFLECT" else "symmetric")


@op("Reverse")
def reverse(x: Tensor, flags: Tensor) -> Tensor:
    require(flags.shape == (x.rank,), f"{flags.type} is not a flag for each axis of {x.type}")
    return flipped(x, [axis for axis, flag in enumerate(few_integers(flags)) if flag])


@op("ReverseV2")
def reverse_v2(x: Tensor, axes: Tensor) -> Tensor:
    return flipped(x, distinct_axes(few_integers(axes), x.rank)) if x.rank else x


@op("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int = 0) -> Tensor:
    longest = x.shape[normal_axis(seq_dim, x.rank)]
    return reversed_sequences(x, within(lengths, longest + 1), seq_dim, batch_dim)


@op("Roll", result_shape=like_first)
def roll(x: Tensor, shift: Tensor, axis: Tensor) -> Tensor:
    require(shift.size == axis.size, f"{shift.size} shifts do not fit {axis.size} axes")
    for amount, along in zip(few_integers(shift), few_integers(axis), strict=True):
        x = rolled(x, amount, along)
    return x


@op("SpaceToDepth")
def space_to_depth(x: Tensor, *, block_size: int, data_format: _Layout = "NHWC") -> Tensor:
    return to_depth(x, block_size, channels_last=data_format == "NHWC")


@op("DepthToSpace")
def depth_to_space(x: Tensor, *, block_size: int, data_format: _Layout = "NHWC") -> Tensor:
    return from_depth(x, block_size, channels_last=data_format == "NHWC")


@op("SpaceToBatch")
def space_to_batch(x: Tensor, paddings: Tensor, *, block_size: int) -> Tensor:
    return to_batch(x, [image_block(x, block_size)] * 2, paddings)


@op("SpaceToBatchND")
def space_to_batch_nd(x: Tensor, blocks: Tensor, paddings: Tensor) -> Tensor:
    return to_batch(x, few_integers(blocks), paddings)


@op("BatchToSpace")
def batch_to_space(x: Tensor, crops: Tensor, *, block_size: int) -> Tensor:
    return from_batch(x, [image_block(x, block_size)] * 2, crops)


@op("BatchToSpaceND")
def batch_to_space_nd(x: Tensor, blocks: Tensor, crops: Tensor) -> Tensor:
    return from_batch(x, few_integers(blocks), crops)


def _places_of(letters: str, layout: str) -> Tensor:
    require_few(letters, "axes")
    fits = sorted(letters) == sorted(layout) and len(set(layout)) == len(layout)
    require(fits, "src_format and dst_format must have the same axes, once each")
    return constant([layout.index(letter) for letter in letters], INT64)


@op("DataFormatDimMap", outputs=("y",))
def data_format_dim_map(x: Tensor, *, src_format: str = "NHWC", dst_format: str = "NCHW") -> Tensor:
    return fn.gather(_places_of(src_format, dst_format).astype(x.dtype), x)


@op("DataFormatVecPermute", outputs=("y",))
def data_format_vec_permute(
    x: Tensor, *, src_format: str = "NHWC", dst_format: str = "NCHW"
) -> Tensor:
    if x.shape[:1] == (len(src_format) - 2,):  # the spatial axes alone
        src_format, dst_format = (
            s.replace("N", "").replace("C", "") for s in (src_format, dst_format)
        )
    require(x.shape[:1] == (len(src_format),), f"{x.type} does not have a row for each axis")
    return fn.gather(x, _places_of(dst_format, src_format))
