"""Ops that pad an array, or move its elements along and between its axes."""

import math
from collections.abc import Sequence

from flatgraph.compose.indexing import flat_positions
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.formats.samediff.rules.shapes import positions, reshape_axes
from flatgraph.ir.types import INT64, ORDERED
from flatgraph.ops.primitive import normal_axis, require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor


def _widths(operand: Tensor, count: int) -> list[tuple[int, int]]:
    numbers = few_integers(operand)
    require(
        len(numbers) == 2 * count and min(numbers, default=0) >= 0,
        f"{list(numbers)} is not a pair of widths for each of {count} axes",
    )
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _flipped(x: Tensor, axis: int) -> Tensor:
    return fn.slice_axis(x, axis, None, None, -1)


def _mirrored(x: Tensor, paddings: Tensor, mode: str) -> Tensor:
    skipped = int(mode == "reflect")  # the edge is not repeated
    for axis, (low, high) in enumerate(_widths(paddings, x.rank)):
        if low or high:
            size = x.shape[axis]
            fits = max(low, high) <= size - skipped
            require(
                fits, f"an axis of size {size} is too short to mirror {max(low, high)} elements"
            )
            before = fn.slice_axis(x, axis, skipped, skipped + low)
            after = fn.slice_axis(x, axis, size - skipped - high, size - skipped)
            x = fn.concat([_flipped(before, axis), x, _flipped(after, axis)], axis)
    return x


@custom("pad")
def pad(a: Arguments, x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    mode = a.choice(0, ("constant", "reflect", "symmetric"), "padding mode")
    if mode != "constant":
        return _mirrored(x, paddings, mode)
    if value is None:
        require_kind(x.dtype, ORDERED, "padding with a number")
    fill = a.float(0, 0.0) if value is None else value.astype(x.dtype)
    return fn.pad(x, _widths(paddings, x.rank), fill)


@custom("mirror_pad")
def mirror_pad(a: Arguments, x: Tensor, paddings: Tensor) -> Tensor:
    return _mirrored(x, paddings, a.choice(0, ("reflect", "symmetric"), "padding mode"))


@custom("reverse", "reverse_v2")
def reverse(a: Arguments, x: Tensor, axes: Tensor | None = None) -> Tensor:
    named = {normal_axis(n, x.rank) for n in (a.integers if axes is None else few_integers(axes))}
    return fn.sliced(x, [slice(None, None, -1 if axis in named else 1) for axis in range(x.rank)])


@custom("reverse_sequence")
def reverse_sequence(a: Arguments, x: Tensor, lengths: Tensor) -> Tensor:
    time, batch = normal_axis(a.integer(0), x.rank), normal_axis(a.integer(1, 0), x.rank)
    require(time != batch, "the sequence axis cannot be the batch axis")
    count, size = x.shape[batch], x.shape[time]
    require(lengths.shape == (count,), f"{lengths.type} is not a length for each of {count} rows")
    ends, steps = fn.expand_dims(lengths.astype(INT64), 1), positions(size)
    sources = fn.where(steps < ends, ends - 1 - steps, steps)
    order = [batch, time, *(axis for axis in range(x.rank) if axis not in (batch, time))]
    rows = reshape_axes(fn.transpose(x, order), 0, 2, [count * size])
    moved = fn.gather(rows, flat_positions([positions(count, 1), sources], (count, size)))
    return fn.transpose(moved, map(order.index, range(x.rank)))


def _rolled(x: Tensor, shift: int, axis: int) -> Tensor:
    cut = -shift % max(x.shape[normal_axis(axis, x.rank)], 1)
    if not cut:
        return x
    return fn.concat([fn.slice_axis(x, axis, cut, None), fn.slice_axis(x, axis, 0, cut)], axis)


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
        return fn.reshape(_rolled(fn.reshape(x, [x.size]), shifts[0], 0), x.shape)
    for amount, along in zip(shifts, axes, strict=True):
        x = _rolled(x, amount, along)
    return x


def _divided(size: int, block: int) -> int:
    require(block > 0 and size % block == 0, f"{size} is not a whole number of blocks of {block}")
    return size // block


def _image_block(a: Arguments, x: Tensor) -> int:
    require(x.rank == 4, f"expected images of rank 4, not {x.type}")
    require(a.integer(0) > 0, f"{a.integer(0)} is not a valid block size")
    return a.integer(0)


@custom("space_to_depth")
def space_to_depth(a: Arguments, x: Tensor) -> Tensor:
    block, channels_last = _image_block(a, x), a.integer(1) == 1
    count, height, width, depth = x.shape if channels_last else (x.shape[n] for n in (0, 2, 3, 1))
    rows, columns, deep = _divided(height, block), _divided(width, block), depth * block**2
    if channels_last:
        blocks = fn.reshape(x, (count, rows, block, columns, block, depth))
        return fn.reshape(fn.transpose(blocks, (0, 1, 3, 2, 4, 5)), (count, rows, columns, deep))
    blocks = fn.reshape(x, (count, depth, rows, block, columns, block))
    return fn.reshape(fn.transpose(blocks, (0, 3, 5, 1, 2, 4)), (count, deep, rows, columns))


@custom("depth_to_space")
def depth_to_space(a: Arguments, x: Tensor) -> Tensor:
    block, channels_last = _image_block(a, x), a.integer(1) == 1
    count, rows, columns, deep = x.shape if channels_last else (x.shape[n] for n in (0, 2, 3, 1))
    height, width, depth = rows * block, columns * block, _divided(deep, block**2)
    if channels_last:
        blocks = fn.reshape(x, (count, rows, columns, block, block, depth))
        return fn.reshape(fn.transpose(blocks, (0, 1, 3, 2, 4, 5)), (count, height, width, depth))
    blocks = fn.reshape(x, (count, block, block, depth, rows, columns))
    return fn.reshape(fn.transpose(blocks, (0, 3, 4, 1, 5, 2)), (count, depth, height, width))


def _space_rank(x: Tensor, blocks: Sequence[int]) -> int:
    fits = len(blocks) < x.rank and min(blocks, default=1) > 0
    require(fits, f"{list(blocks)} is not a block shape for {x.type}")
    return len(blocks)


def _blocks_first(space_rank: int, other_rank: int) -> list[int]:
    """Takes [batch, cells, block, cells, block, ..., *others] to [*blocks, batch, *cells, ...]."""
    end = 1 + 2 * space_rank
    return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, end + other_rank)]


def _to_batch(x: Tensor, blocks: Sequence[int], paddings: Tensor) -> Tensor:
    rank = _space_rank(x, blocks)
    require_kind(x.dtype, ORDERED, "padding with a number")
    other_rank = x.rank - 1 - rank
    x = fn.pad(x, [(0, 0), *_widths(paddings, rank), *[(0, 0)] * other_rank])
    pairs = [(_divided(n, block), block) for n, block in zip(x.shape[1:], blocks, strict=False)]
    split = reshape_axes(x, 1, 1 + rank, [size for pair in pairs for size in pair])
    moved = fn.transpose(split, _blocks_first(rank, other_rank))
    return reshape_axes(moved, 0, 1 + rank, [math.prod(blocks) * x.shape[0]])


def _from_batch(x: Tensor, blocks: Sequence[int], crops: Tensor) -> Tensor:
    rank = _space_rank(x, blocks)
    split = reshape_axes(x, 0, 1, [*blocks, _divided(x.shape[0], math.prod(blocks))])
    moved = fn.transpose(
        split, map(_blocks_first(rank, x.rank - 1 - rank).index, range(split.rank))
    )
    sizes = [cells * block for cells, block in zip(x.shape[1:], blocks, strict=False)]
    kept = [slice(None)]
    for size, (low, high) in zip(sizes, _widths(crops, rank), strict=True):
        require(low + high <= size, f"cannot crop {low + high} from an axis of size {size}")
        kept.append(slice(low, size - high))
    return fn.sliced(reshape_axes(moved, 1, 1 + 2 * rank, sizes), kept)


@custom("space_to_batch")
def space_to_batch(a: Arguments, x: Tensor, paddings: Tensor) -> Tensor:
    return _to_batch(x, [_image_block(a, x)] * 2, paddings)


@custom("space_to_batch_nd")
def space_to_batch_nd(a: Arguments, x: Tensor, blocks: Tensor, paddings: Tensor) -> Tensor:
    return _to_batch(x, few_integers(blocks), paddings)


@custom("batch_to_space")
def batch_to_space(a: Arguments, x: Tensor, crops: Tensor) -> Tensor:
    return _from_batch(x, [_image_block(a, x)] * 2, crops)


@custom("batch_to_space_nd")
def batch_to_space_nd(a: Arguments, x: Tensor, blocks: Tensor, crops: Tensor) -> Tensor:
    return _from_batch(x, few_integers(blocks), crops)
