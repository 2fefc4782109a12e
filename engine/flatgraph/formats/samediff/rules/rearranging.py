"""Ops that pad an array, or move its elements along and between its axes."""

from flatgraph.compose.padding import Extension, mirrored, width_pairs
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
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import ORDERED
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor

_MIRRORS: tuple[Extension, ...] = ("reflect", "symmetric")


@custom("pad")
def pad(a: Arguments, x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    mode = a.choice(0, ("constant", "reflect", "symmetric"), "padding mode")
    if mode != "constant":
        return mirrored(x, paddings, _MIRRORS[mode == "symmetric"])
    if value is None:
        require_kind(x.dtype, ORDERED, "padding with a number")
    fill = a.float(0, 0.0) if value is None else value.astype(x.dtype)
    return fn.pad(x, width_pairs(paddings, x.rank), fill)


@custom("mirror_pad")
def mirror_pad(a: Arguments, x: Tensor, paddings: Tensor) -> Tensor:
    return mirrored(x, paddings, a.choice(0, _MIRRORS, "padding mode"))


@custom("reverse", "reverse_v2")
def reverse(a: Arguments, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return flipped(x, a.integers if axes is None else few_integers(axes))


@custom("reverse_sequence")
def reverse_sequence(a: Arguments, x: Tensor, lengths: Tensor) -> Tensor:
    return reversed_sequences(x, lengths, a.integer(0), a.integer(1, 0))


@custom("roll")
def roll(
    a: Arguments, x: Tensor, shift: Tensor | None = None, axis: Tensor | None = None
) -> Tensor:
    if shift is None:
        axes = a.integers[1:]
        shifts = (a.integer(0),) * max(len(axes), 1)
    else:
        shifts, axes = few_integers(shift), () if axis is None else few_integers(axis)
    require(len(shifts) == max(len(axes), 1), f"{len(shifts)} shifts do not fit {len(axes)} axes")
    if not axes:
        return fn.reshape(rolled(fn.reshape(x, [x.size]), shifts[0], 0), x.shape)
    for amount, along in zip(shifts, axes, strict=True):
        x = rolled(x, amount, along)
    return x


@custom("space_to_depth")
def space_to_depth(a: Arguments, x: Tensor) -> Tensor:
    return to_depth(x, a.integer(0), channels_last=a.integer(1) == 1)


@custom("depth_to_space")
def depth_to_space(a: Arguments, x: Tensor) -> Tensor:
    return from_depth(x, a.integer(0), channels_last=a.integer(1) == 1)


@custom("space_to_batch")
def space_to_batch(a: Arguments, x: Tensor, paddings: Tensor) -> Tensor:
    return to_batch(x, [image_block(x, a.integer(0))] * 2, paddings)


@custom("space_to_batch_nd")
def space_to_batch_nd(a: Arguments, x: Tensor, blocks: Tensor, paddings: Tensor) -> Tensor:
    return to_batch(x, few_integers(blocks), paddings)


@custom("batch_to_space")
def batch_to_space(a: Arguments, x: Tensor, crops: Tensor) -> Tensor:
    return from_batch(x, [image_block(x, a.integer(0))] * 2, crops)


@custom("batch_to_space_nd")
def batch_to_space_nd(a: Arguments, x: Tensor, blocks: Tensor, crops: Tensor) -> Tensor:
    return from_batch(x, few_integers(blocks), crops)
