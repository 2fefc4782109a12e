"""Reductions of two arrays to a distance or a similarity: the REDUCE_3 family."""

from collections.abc import Callable
from functools import partial

from flatgraph.compose.arithmetic import square
from flatgraph.compose.reductions import Axes
from flatgraph.formats.samediff.rules.reductions import (
    as_float_of,
    given_axes,
    legacy_keep_dims,
    reduced_count,
    sorted_axes,
    wide_float,
)
from flatgraph.formats.samediff.rules.registry import Arguments, legacy
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor

# Of x, y, and the function that sums over the chosen axes.
Measure = Callable[[Tensor, Tensor, fn.Unary], Tensor]


def _aligned(x: Tensor, y: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    """y may be a single slice, which is then compared with each of x's."""
    if x.size == y.size:
        return x, fn.reshape(y, x.shape)
    require(
        y.size == reduced_count(x, axes),
        f"{list(y.shape)} is neither the shape {list(x.shape)} nor a slice along its reduced axes",
    )
    chosen = sorted_axes(axes, x.rank)
    single = fn.reshape(y, (size if axis in chosen else 1 for axis, size in enumerate(x.shape)))
    return x, fn.broadcast_to(single, x.shape)


def _distance(
    measure: Measure, a: Arguments, x: Tensor, y: Tensor, axes: Tensor | None = None
) -> Tensor:
    is_all_pairs = a.property("isComplex", False)
    a.require(not is_all_pairs, "distances between all pairs of slices are not supported")
    chosen, first = given_axes(a.node.dimensions, axes), wide_float(x)
    total = partial(fn.reduce, "sum", axes=chosen, keep_dims=legacy_keep_dims(a))
    return as_float_of(x, measure(*_aligned(first, y.astype(first.dtype), chosen), total))


def _cosine(x: Tensor, y: Tensor, total: fn.Unary) -> Tensor:
    return total(x * y) / (fn.sqrt(total(square(x))) * fn.sqrt(total(square(y))))


def _hamming(x: Tensor, y: Tensor, total: fn.Unary) -> Tensor:
    differences = total(fn.not_equal(x, y).astype(x.dtype))
    return differences / (x.size // max(differences.size, 1))


def _equals_with_eps(a: Arguments, x: Tensor, y: Tensor, axes: Tensor | None = None) -> Tensor:
    """Despite its name, the number of elements that differ."""
    eps = a.float(2, 0)

    def measure(x: Tensor, y: Tensor, total: fn.Unary) -> Tensor:
        scale = fn.maximum(fn.maximum(abs(x), abs(y)), 1)
        is_close = fn.equal(x, y) | (abs(x - y) / scale <= eps)
        return total((~is_close).astype(x.dtype))

    return _distance(measure, a, x, y, axes)


_MEASURES: list[tuple[int, str, Measure]] = [
    (0, "manhattan", lambda x, y, total: total(abs(x - y))),
    (1, "euclidean", lambda x, y, total: fn.sqrt(total(square(x - y)))),
    (2, "cosinesimilarity", _cosine),
    (3, "dot", lambda x, y, total: total(x * y)),
    (5, "cosinedistance", lambda x, y, total: 1 - _cosine(x, y, total)),
    (
        6,
        "jaccarddistance",
        lambda x, y, total: 1 - total(fn.minimum(x, y)) / total(fn.maximum(x, y)),
    ),
    (7, "hammingdistance", _hamming),
]

for _number, _name, _measure in _MEASURES:
    legacy("REDUCE_3", _number, _name, partial(_distance, _measure))
legacy("REDUCE_3", 4, "equals_with_eps", _equals_with_eps)
