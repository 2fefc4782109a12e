"""Scales arrays down until their Euclidean norm is within a limit."""

from functools import partial

from flatgraph.compose.arithmetic import square
from flatgraph.formats.samediff.rules.reductions import (
    as_float_of,
    given_axes,
    norm2,
    reduced_count,
    wide_float,
)
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Operand, Tensor


def _within(x: Tensor, norm: Tensor, limit: Operand) -> Tensor:
    wide = wide_float(x)
    return as_float_of(x, wide * fn.where(norm > limit, limit / norm, 1).astype(wide.dtype))


def _clip_by_norm(
    averaged: bool, a: Arguments, x: Tensor, limit: Tensor | None = None, axes: Tensor | None = None
) -> Tensor:
    chosen = given_axes(a.integers, axes)
    norm = norm2(wide_float(x), chosen, True)
    if averaged:
        norm = norm / reduced_count(x, chosen)
    if a.floats or limit is None:
        return _within(x, norm, a.float(0))
    return _within(x, norm, fn.reshape(limit, ()).astype(norm.dtype))


custom("clipbynorm")(partial(_clip_by_norm, False))
custom("clipbyavgnorm")(partial(_clip_by_norm, True))


@custom("clip_by_global_norm")
def clip_by_global_norm(a: Arguments, first: Tensor, *others: Tensor) -> list[Tensor]:
    total = fn.reduce("sum", square(wide_float(first)))
    for x in others:
        total = total + fn.reduce("sum", square(x.astype(total.dtype)))
    norm = fn.sqrt(total)
    return [*(_within(x, norm, a.float(0)) for x in (first, *others)), as_float_of(first, norm)]
