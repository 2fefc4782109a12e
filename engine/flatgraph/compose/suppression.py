"""Non-maximum suppression: the best boxes, less those that overlap a better one."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from flatgraph.compose.boxes import require_boxes
from flatgraph.ir.types import FLOAT32, FLOAT64, NUMBERS, Array
from flatgraph.ops.elementwise import convert
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_OBJECT, spend_on_sorting
from flatgraph.trace.tensor import Tensor

# Of one box with each of several others.
Overlap: TypeAlias = Callable[[int, Array], Array]


def threshold_of(given: Tensor | None, otherwise: float) -> float:
    if given is None:
        return otherwise
    require(given.size == 1, f"a threshold must be one number, not {given.type}")
    return float(given.astype(FLOAT64).value().item())


def check_overlap_limit(limit: float) -> None:
    require(0 <= limit <= 1, f"the overlap threshold {limit} is not between 0 and 1")


def ranked(scores: Tensor, count: int, threshold: float, inclusive: bool = False) -> Array:
    """The indices of the scores that pass, best first. Of equals, the earlier comes first."""
    require_kind(scores.dtype, NUMBERS, "a score")
    require(scores.size == count, f"{count} boxes cannot have the scores {scores.type}")
    values = convert(scores.value().reshape(-1), FLOAT64)
    passes = (np.greater_equal if inclusive else np.greater)(
        values.astype(FLOAT32), np.float32(threshold)
    )
    spend_on_sorting(count)
    order = np.argsort(-values, kind="stable")
    return np.asarray(order[passes[order]])


def select(candidates: Array, most: int, suppresses: Callable[[int, Array], Array]) -> list[int]:
    require(most >= 0, f"cannot select {most} boxes")
    selected: list[int] = []
    while candidates.size and len(selected) < most:
        fn.spend(PER_OBJECT * candidates.size)
        best, rest = int(candidates[0]), candidates[1:]
        selected.append(best)
        candidates = rest[~suppresses(best, rest)]
    return selected


def intersection_over_union(boxes: Tensor) -> Overlap:
    if boxes.size:
        require_boxes(boxes, 2)
    corners = convert(boxes.value(), FLOAT64 if boxes.dtype == FLOAT64 else FLOAT32)
    corners = corners.reshape(-1, 2, 2)
    low, high = corners.min(1), corners.max(1)
    areas = (high - low).prod(1)

    def overlap(box: int, others: Array) -> Array:
        sides = np.minimum(high[box], high[others]) - np.maximum(low[box], low[others])
        shared = np.maximum(sides, 0).prod(1)
        return np.where(shared > 0, shared / (areas[box] + areas[others] - shared), 0)

    return overlap


def select_apart(candidates: Array, most: int, overlap: Overlap, limit: float) -> list[int]:
    """A box whose overlap is just at the limit stays."""
    return select(candidates, most, lambda box, rest: overlap(box, rest) > limit)
