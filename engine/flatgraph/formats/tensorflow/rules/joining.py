"""Ops that join arrays, or cut one into several."""

from flatgraph.compose.shapes import cut, split, split_evenly, squeezed
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ops.primitive import normal_axis, require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor


@op("Concat")
def concat(axis: Tensor, *parts: Tensor) -> Tensor:
    return fn.concat(parts, axis.integer())


@op("ConcatV2")
def concat_v2(first: Tensor, *rest: Tensor) -> Tensor:
    *parts, axis = first, *rest
    return fn.concat(parts, axis.integer())


@op("ParallelConcat", ignores=("shape",))
def parallel_concat(*parts: Tensor) -> Tensor:
    return fn.concat(parts, 0)


@op("Pack")
def pack(*parts: Tensor, axis: int = 0) -> Tensor:
    return fn.stack(parts, axis)


@op("Unpack", outputs="num")
def unpack(x: Tensor, *, num: int, axis: int = 0) -> list[Tensor]:
    size = x.shape[normal_axis(axis, x.rank)]
    require(size == num, f"cannot unpack an axis of size {size} into {num} arrays")
    return [squeezed(part, [axis]) for part in cut(x, axis, [1] * num)]


@op("Split", outputs="num_split")
def split_(axis: Tensor, x: Tensor, *, num_split: int) -> list[Tensor]:
    return split_evenly(x, axis.integer(), num_split)


@op("SplitV", outputs="num_split")
def split_v(x: Tensor, sizes: Tensor, axis: Tensor, *, num_split: int) -> list[Tensor]:
    along, widths = normal_axis(axis.integer(), x.rank), list(sizes.integers())
    if widths.count(-1) == 1:
        widths[widths.index(-1)] = x.shape[along] - sum(widths) - 1
    return split(x, along, widths, num_split)
