"""Ops that read an array's shape, or give its elements another."""

import numpy as np

from flatgraph.compose.shapes import reshaped, squeezed, tiled
from flatgraph.formats.tensorflow.rules.registry import leave_out, op
from flatgraph.ir.types import INT32, INTEGERS, DType, Shape
from flatgraph.ops.primitive import broadcast_shapes, require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor, constant


def _counts(numbers: int | Shape, dtype: DType) -> Tensor:
    require_kind(dtype, INTEGERS, "a size")
    for number in numbers if isinstance(numbers, tuple) else [numbers]:
        require(number <= np.iinfo(dtype).max, f"{number} is out of bounds for {dtype}")
    return constant(numbers, dtype)


@op("Shape")
def shape_of(x: Tensor, *, out_type: DType = INT32) -> Tensor:
    return _counts(x.shape, out_type)


@op("ShapeN", outputs="N")
def shapes_of(*inputs: Tensor, out_type: DType = INT32) -> list[Tensor]:
    return [_counts(x.shape, out_type) for x in inputs]


@op("Size")
def size_of(x: Tensor, *, out_type: DType = INT32) -> Tensor:
    return _counts(x.size, out_type)


@op("Rank")
def rank_of(x: Tensor) -> Tensor:
    return _counts(x.rank, INT32)


@op("Reshape")
def reshape(x: Tensor, shape: Tensor) -> Tensor:
    return reshaped(x, few_integers(shape))


@op("Squeeze")
def squeeze(x: Tensor, *, squeeze_dims: tuple[int, ...] = ()) -> Tensor:
    return squeezed(x, squeeze_dims or None)


@op("ExpandDims")
def expand_dims(x: Tensor, axis: Tensor) -> Tensor:
    return fn.expand_dims(x, axis.integer())


@op("Transpose", "ConjugateTranspose", outputs=("y",))
def transpose(x: Tensor, order: Tensor) -> Tensor:
    return fn.transpose(x, few_integers(order))


@op("BroadcastTo")
def broadcast_to(x: Tensor, shape: Tensor) -> Tensor:
    return fn.broadcast_to(x, few_integers(shape))


@op("BroadcastArgs", outputs=("r0",))
def broadcast_args(first: Tensor, second: Tensor) -> Tensor:
    return _counts(broadcast_shapes(few_integers(first), few_integers(second)), first.dtype)


@op("Tile")
def tile(x: Tensor, multiples: Tensor) -> Tensor:
    return tiled(x, few_integers(multiples))


@op("EnsureShape")
def ensure_shape(x: Tensor, *, shape: tuple[int, ...] | None) -> Tensor:
    if shape is not None:
        fits = len(shape) == x.rank and all(
            wanted in (-1, size) for wanted, size in zip(shape, x.shape, strict=True)
        )
        require(fits, f"{x.type} does not have the shape {list(shape[:32])}")
    return x


leave_out("it is for gradients", "BroadcastGradientArgs", "ConcatOffset")
