"""Running sums and products. Several axes count as one, flattened in C order."""

from functools import partial

import numpy as np

from flatgraph.formats.samediff.rules.reductions import as_rows, given_axes
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import FLOAT64, NUMBERS, widened
from flatgraph.ops.primitive import require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant


def _delayed(rows: Tensor, steps: int, fill: int) -> Tensor:
    widths = [(0, 0)] * (rows.rank - 1) + [(steps, 0)]
    return fn.pad(fn.slice_axis(rows, -1, 0, -steps), widths, fill)


def _running_sums(rows: Tensor) -> Tensor:
    """By doubling, which takes log2(n) passes. In float64, so that the order hardly shows."""
    sums = rows.astype(FLOAT64) if rows.kind == "float" else rows
    for level in range((rows.shape[-1] - 1).bit_length()):
        sums = sums + _delayed(sums, 2**level, 0)
    return sums.astype(rows.dtype)


def _running_products(rows: Tensor) -> Tensor:
    """In order: doubling could overflow in a stretch that an earlier zero should cancel."""
    return constant(np.cumprod(widened(rows.value()), -1), rows.dtype)


def _scan(
    accumulate: fn.Unary, start: int, a: Arguments, x: Tensor, axes: Tensor | None = None
) -> Tensor:
    require_kind(x.dtype, NUMBERS, "a running total")
    is_exclusive, step = a.integer(0) == 1, -1 if a.integer(1) == 1 else 1
    rows, restore = as_rows(x, given_axes(a.integers[2:], axes))
    if not x.size:
        return x
    rows = fn.slice_axis(rows, -1, None, None, step)
    totals = accumulate(_delayed(rows, 1, start) if is_exclusive else rows)
    return restore(fn.slice_axis(totals, -1, None, None, step))


custom("cumsum")(partial(_scan, _running_sums, 0))
custom("cumprod", compiled=False)(partial(_scan, _running_products, 1))
