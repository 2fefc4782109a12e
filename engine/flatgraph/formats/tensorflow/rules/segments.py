"""Reductions over the rows that share a segment id."""

from functools import partial

import numpy as np

from flatgraph.compose.segments import largest_finite, reduce_segments
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import INT64, INTEGERS, NUMBERS, Array
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant, elementwise


def rows_and_ids(x: Tensor, ids: Tensor) -> tuple[Tensor, Array]:
    """With the axes that the ids cover made one."""
    require_kind(ids.dtype, INTEGERS, "a segment id")
    require(
        x.shape[: ids.rank] == ids.shape,
        f"there must be a segment id for each row, not {ids.type} for {x.type}",
    )
    return fn.reshape(x, (ids.size, *x.shape[ids.rank :])), ids.value().reshape(-1).astype(INT64)


def segment_count(ids: Array, stated: Tensor | None) -> int:
    highest = int(ids.max(initial=-1))
    count = highest + 1 if stated is None else stated.integer()
    require(count >= 0, f"there cannot be {count} segments")
    require(highest < count, f"segment {highest} is not among {count} segments")
    return count


def _identity(kind: str, x: Tensor) -> float:
    if kind == "max":
        return -largest_finite(x) if x.kind == "float" else np.iinfo(x.dtype).min
    return largest_finite(x) if kind == "min" else int(kind == "prod")


def _sorted(kind: str, x: Tensor, ids: Tensor, segments: Tensor | None = None) -> Tensor:
    require_kind(x.dtype, NUMBERS, "a segment reduction")
    require(ids.rank == 1, f"the segment ids must be a vector, not {ids.type}")
    x, numbers = rows_and_ids(x, ids)
    require(numbers.min(initial=0) >= 0, "a segment id cannot be negative")
    require((np.diff(numbers) >= 0).all(), "the segment ids must be sorted")
    vacant = int(kind == "prod") if segments is None else _identity(kind, x)
    return reduce_segments(kind, x, numbers, segment_count(numbers, segments), vacant)


def _unsorted(kind: str, x: Tensor, ids: Tensor, segments: Tensor) -> Tensor:
    """Rows with a negative id are dropped."""
    require_kind(x.dtype, NUMBERS, "a segment reduction")
    x, numbers = rows_and_ids(x, ids)
    if not (is_kept := numbers >= 0).all():
        x, numbers = constant(x.value()[is_kept]), numbers[is_kept]
    start = _identity(kind, x)
    result = reduce_segments(kind, x, numbers, segment_count(numbers, segments), start)
    # Every segment starts from that finite number, so an infinity on its far side is lost.
    return elementwise(f"{kind}imum", result, start) if kind in ("max", "min") else result


def _sparse(
    kind: str, x: Tensor, indices: Tensor, ids: Tensor, segments: Tensor | None = None
) -> Tensor:
    require(indices.rank == 1, f"the indices must be a vector, not {indices.type}")
    rows = fn.gather(x, indices)
    require(indices.value().min(initial=0) >= 0, "an index cannot be negative")
    return _sorted(kind, rows, ids, segments)


_numpy_op = partial(op, compiled=False)

for _name in ("Sum", "Prod", "Max", "Min", "Mean"):
    _kind = _name.lower()
    _numpy_op(f"Segment{_name}", shape_operands=(1,))(partial(_sorted, _kind))
    if _name != "Mean":
        _numpy_op(f"Segment{_name}V2", shape_operands=(2,))(partial(_sorted, _kind))
        _numpy_op(f"UnsortedSegment{_name}", shape_operands=(2,))(partial(_unsorted, _kind))

for _name, _kind in (("Sum", "sum"), ("Mean", "mean"), ("SqrtN", "sqrt_n")):
    for _suffix, _shaping in (("", 2), ("WithNumSegments", 3)):
        _numpy_op(
            f"SparseSegment{_name}{_suffix}",
            shape_operands=(_shaping,),
            ignores=("sparse_gradient",),
        )(partial(_sparse, _kind))
