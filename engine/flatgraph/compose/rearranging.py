"""Elements moved along and between the axes of an array."""

import math
from collections.abc import Iterable, Sequence

from flatgraph.compose.indexing import flat_positions
from flatgraph.compose.padding import cropped, width_pairs
from flatgraph.compose.shapes import positions, reshape_axes
from flatgraph.ir.types import INT64, ORDERED, Shape
from flatgraph.ops.primitive import normal_axis, require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor


def flipped(x: Tensor, axes: Iterable[int]) -> Tensor:
    named = {normal_axis(axis, x.rank) for axis in axes}
    return fn.sliced(x, [slice(None, None, -1 if axis in named else 1) for axis in range(x.rank)])


def reversed_sequences(x: Tensor, lengths: Tensor, time: int, batch: int) -> Tensor:
    time, batch = normal_axis(time, x.rank), normal_axis(batch, x.rank)
    require(time != batch, "the sequence axis cannot be the batch axis")
    count, size = x.shape[batch], x.shape[time]
    require(lengths.shape == (count,), f"{lengths.type} is not a length for each of {count} rows")
    ends, steps = fn.expand_dims(lengths.astype(INT64), 1), positions(size)
    sources = fn.where(steps < ends, ends - 1 - steps, steps)
    order = [batch, time, *(axis for axis in range(x.rank) if axis not in (batch, time))]
    rows = reshape_axes(fn.transpose(x, order), 0, 2, [count * size])
    moved = fn.gather(rows, flat_positions([positions(count, 1), sources], (count, size)))
    return fn.transpose(moved, map(order.index, range(x.rank)))


def rolled(x: Tensor, shift: int, axis: int) -> Tensor:
    cut = -shift % max(x.shape[normal_axis(axis, x.rank)], 1)
    if not cut:
        return x
    return fn.concat([fn.slice_axis(x, axis, cut, None), fn.slice_axis(x, axis, 0, cut)], axis)


def _divided(size: int, block: int) -> int:
    require(block > 0 and size % block == 0, f"{size} is not a whole number of blocks of {block}")
    return size // block


def _space_rank(x: Tensor, blocks: Sequence[int]) -> int:
    fits = len(blocks) < x.rank and min(blocks, default=1) > 0
    require(fits, f"{list(blocks)} is not a block shape for {x.type}")
    return len(blocks)


def _blocks_first(space_rank: int, other_rank: int) -> list[int]:
    """Takes [batch, cells, block, cells, block, ..., *others] to [*blocks, batch, *cells, ...]."""
    end = 1 + 2 * space_rank
    return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, end + other_rank)]


def to_batch(x: Tensor, blocks: Sequence[int], paddings: Tensor) -> Tensor:
    rank = _space_rank(x, blocks)
    require_kind(x.dtype, ORDERED, "padding with a number")
    other_rank = x.rank - 1 - rank
    x = fn.pad(x, [(0, 0), *width_pairs(paddings, rank), *[(0, 0)] * other_rank])
    pairs = [(_divided(n, block), block) for n, block in zip(x.shape[1:], blocks, strict=False)]
    split = reshape_axes(x, 1, 1 + rank, [size for pair in pairs for size in pair])
    moved = fn.transpose(split, _blocks_first(rank, other_rank))
    return reshape_axes(moved, 0, 1 + rank, [math.prod(blocks) * x.shape[0]])


def from_batch(x: Tensor, blocks: Sequence[int], crops: Tensor) -> Tensor:
    rank = _space_rank(x, blocks)
    split = reshape_axes(x, 0, 1, [*blocks, _divided(x.shape[0], math.prod(blocks))])
    moved = fn.transpose(
        split, map(_blocks_first(rank, x.rank - 1 - rank).index, range(split.rank))
    )
    sizes = [cells * block for cells, block in zip(x.shape[1:], blocks, strict=False)]
    return cropped(reshape_axes(moved, 1, 1 + 2 * rank, sizes), [(0, 0), *width_pairs(crops, rank)])


def image_block(x: Tensor, block: int) -> int:
    require(x.rank == 4, f"expected images of rank 4, not {x.type}")
    require(block > 0, f"{block} is not a valid block size")
    return block


def _depth_order(channels_last: bool, channel_major: bool) -> tuple[int, ...]:
    """Takes images with their rows and columns cut into blocks to images with deep pixels."""
    if channels_last:
        return 0, 1, 3, 2, 4, 5
    return (0, 1, 3, 5, 2, 4) if channel_major else (0, 3, 5, 1, 2, 4)


def _image_shape(count: int, space: Shape, depth: int, channels_last: bool) -> Shape:
    return (count, *space, depth) if channels_last else (count, depth, *space)


def _image_sizes(x: Tensor, block: int, channels_last: bool) -> Shape:
    """The count, height, width and depth."""
    image_block(x, block)
    return x.shape if channels_last else (x.shape[0], *x.shape[2:], x.shape[1])


def to_depth(x: Tensor, block: int, channels_last: bool, channel_major: bool = False) -> Tensor:
    """`channel_major`, for channels first, keeps together what comes from one channel."""
    count, height, width, depth = _image_sizes(x, block, channels_last)
    rows, across = _divided(height, block), _divided(width, block)
    blocks = fn.reshape(x, _image_shape(count, (rows, block, across, block), depth, channels_last))
    moved = fn.transpose(blocks, _depth_order(channels_last, channel_major))
    return fn.reshape(moved, _image_shape(count, (rows, across), depth * block**2, channels_last))


def from_depth(x: Tensor, block: int, channels_last: bool, channel_major: bool = False) -> Tensor:
    count, rows, across, deep = _image_sizes(x, block, channels_last)
    depth, order = _divided(deep, block**2), _depth_order(channels_last, channel_major)
    sizes = _image_shape(count, (rows, block, across, block), depth, channels_last)
    blocks = fn.transpose(fn.reshape(x, [sizes[n] for n in order]), map(order.index, range(6)))
    return fn.reshape(
        blocks, _image_shape(count, (rows * block, across * block), depth, channels_last)
    )
