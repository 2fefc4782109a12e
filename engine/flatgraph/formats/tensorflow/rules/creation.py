"""Ops that make an array from a shape and a few numbers."""

from flatgraph.compose.indexing import one_hot
from flatgraph.compose.ranges import progression, range_length
from flatgraph.compose.shapes import blank, only_element
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import FLOATS, INT64, DType
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor


@op("Fill", ignores=("index_type",))
def fill(shape: Tensor, value: Tensor) -> Tensor:
    return fn.broadcast_to(only_element(value, "the value"), few_integers(shape))


@op("ZerosLike", outputs=("y",))
def zeros_like(x: Tensor) -> Tensor:
    return blank(x.shape, x.dtype)


@op("OnesLike", outputs=("y",))
def ones_like(x: Tensor) -> Tensor:
    return fn.full(x.shape, 1, x.dtype)


@op("Empty", ignores=("init",))
def empty(shape: Tensor, *, dtype: DType) -> Tensor:
    """Zeros, even where TensorFlow would leave the memory as it finds it."""
    return blank(few_integers(shape), dtype)


@op("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    count = range_length(start, limit, delta)
    if count <= 0:
        first, end = (
            x.value().item() if x.kind == "float" else x.integer() for x in (start, limit)
        )
        require(first == end, f"steps of {delta.value()} from {first} never reach {end}")
    return progression(start, delta, count)


@op("LinSpace")
def lin_space(start: Tensor, stop: Tensor, num: Tensor) -> Tensor:
    require_kind(start.dtype, FLOATS, "LinSpace")
    count = num.integer()
    require(count > 0, f"cannot make {count} numbers")
    first, last = (fn.reshape(only_element(x, "an end"), [1]) for x in (start, stop))
    if count == 1:
        return first
    return fn.concat([progression(first, (last - first) / (count - 1), count - 1), last], 0)


@op("OneHot")
def one_hot_(indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, axis: int = -1) -> Tensor:
    hot, cold = only_element(on, "on_value"), only_element(off, "off_value")
    return one_hot(indices.astype(INT64), depth.integer(), axis, hot, cold)
