"""Gives a table or a list the rank that its input declares, where that can mean only one thing."""

import math
import operator
from itertools import accumulate

from flatgraph.ir.types import Array, Shape


def row_width(declared: Shape | None) -> int | None:
    """How many values each of an input's rows has, if that is fixed."""
    if declared is None or min(declared[1:], default=1) <= 0:
        return None
    return math.prod(declared[1:]) if not declared or declared[0] in (-1, 1) else None


def shaped(array: Array, declared: Shape | None) -> Array:
    """An array that does not fit is left as it is, for the graph to refuse."""
    if declared is None or len(declared) == array.ndim or 0 in declared or declared.count(-1) > 1:
        return array
    item = tuple(map(abs, declared))
    is_a_list = math.prod(item) == 1 and -1 in declared and _merges(array.shape, (array.size,))
    if is_a_list or _merges(array.shape, item):
        return array.reshape(declared)
    if array.ndim > 1 and declared and row_width(declared) and _merges(array.shape[1:], item[1:]):
        return array.reshape(len(array), *item[1:])
    return array


def _merges(given: Shape, wanted: Shape) -> bool:
    """Whether `given` is `wanted` with neighbouring axes joined, ignoring those of size 1.

    So 64 is 8x8, and 8x24 is 8x8x3. But 8x8x3 is not 3x8x8, though it has as many values.
    """
    ends = {1, *accumulate(wanted, operator.mul)}
    return math.prod(given) == math.prod(wanted) and ends >= set(accumulate(given, operator.mul))
