"""Reductions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from flatgraph.formats.samediff.rules.registry import Arguments, custom, legacy
from flatgraph.ir.types import BOOL, INT64
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor

Axes = Sequence[int] | None
Reducer = Callable[[Tensor, Axes, bool], Tensor]

_ALL_AXES = (2**31 - 1,)


def axes_or_all(axes: Sequence[int]) -> Axes:
    return None if not axes or tuple(axes) == _ALL_AXES else axes


def _legacy_reduction(
    reducer: Reducer, a: Arguments, x: Tensor, axes: Tensor | None = None
) -> Tensor:
    if axes is None:
        return reducer(x, axes_or_all(a.node.dimensions), a.flag(0))
    return reducer(x, axes_or_all(axes.integers()) if axes.size else (), a.flag(0))


def _arg_reduction(
    reduction: Literal["max", "min"], a: Arguments, x: Tensor, axes: Tensor | None = None
) -> Tensor:
    chosen = a.integers if a.integers or axes is None else axes.integers()
    return fn.arg_reduce(reduction, x, axes_or_all(chosen), a.flag(0)).astype(a.dtype(INT64))


_LEGACY: list[tuple[str, int, str, Reducer]] = [
    ("FLOAT", 0, "reduce_mean", lambda x, *how: fn.reduce("mean", fn.floating(x), *how)),
    ("SAME", 0, "reduce_sum", partial(fn.reduce, "sum")),
    ("SAME", 1, "reduce_max", partial(fn.reduce, "max")),
    ("SAME", 2, "reduce_min", partial(fn.reduce, "min")),
    ("SAME", 3, "reduce_prod", partial(fn.reduce, "product")),
    ("BOOL", 0, "any", lambda x, *how: fn.reduce("max", x.astype(BOOL), *how)),
    ("BOOL", 1, "all", lambda x, *how: fn.reduce("min", x.astype(BOOL), *how)),
]

for _family, _number, _name, _reducer in _LEGACY:
    legacy(f"REDUCE_{_family}", _number, _name, partial(_legacy_reduction, _reducer))
custom("argmax")(partial(_arg_reduction, "max"))
custom("argmin")(partial(_arg_reduction, "min"))
