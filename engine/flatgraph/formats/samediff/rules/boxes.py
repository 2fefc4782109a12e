"""Ops on boxes, which are [top, left, bottom, right]: cropping, drawing and suppression."""

import numpy as np

from flatgraph.compose import suppression
from flatgraph.compose.boxes import crop, draw
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import FLOAT32, FLOATS, INT32
from flatgraph.ops.elementwise import convert
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace.tensor import Tensor, constant


@custom("crop_and_resize")
def crop_and_resize(
    a: Arguments, images: Tensor, boxes: Tensor, owners: Tensor, size: Tensor
) -> Tensor:
    is_nearest = a.choice(0, (False, True), "crop method", 0)
    return crop(images, boxes, owners, size, is_nearest, a.float(0, 0.0))


@custom("draw_bounding_boxes", compiled=False)
def draw_bounding_boxes(
    a: Arguments, images: Tensor, boxes: Tensor, colours: Tensor | None = None
) -> Tensor:
    return draw(images, boxes, colours)


def _register_suppression(name: str, is_v3: bool) -> None:
    """At a threshold exactly, the first version keeps a box and the third drops it."""

    @custom(name, compiled=False)
    def suppress(
        a: Arguments,
        boxes: Tensor,
        scores: Tensor,
        most: Tensor | None = None,
        most_overlap: Tensor | None = None,
        least_score: Tensor | None = None,
    ) -> Tensor:
        count = a.integer(0) if most is None else most.integer()
        limit = suppression.threshold_of(most_overlap, a.float(0, 0.5))
        suppression.check_overlap_limit(limit)
        overlap = suppression.intersection_over_union(boxes)
        exceeds = np.greater_equal if is_v3 else np.greater
        threshold = suppression.threshold_of(least_score, a.float(1, -np.inf))
        candidates = suppression.ranked(scores, boxes.size // 4, threshold, inclusive=not is_v3)
        selected = suppression.select(
            candidates, count, lambda box, rest: exceeds(overlap(box, rest), limit)
        )
        return constant(np.array(selected, INT32))


_register_suppression("non_max_suppression", is_v3=False)
_register_suppression("non_max_suppression_v3", is_v3=True)


@custom("non_max_suppression_overlaps", compiled=False)
def non_max_suppression_overlaps(
    a: Arguments,
    overlaps: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    most_overlap: Tensor | None = None,
    least_score: Tensor | None = None,
) -> Tensor:
    count = a.integer(0) if most is None else most.integer()
    require_kind(overlaps.dtype, FLOATS, "an overlap")
    require(overlaps.shape == (scores.size,) * 2, f"{overlaps.type} does not match {scores.type}")
    table = convert(overlaps.value(), FLOAT32)
    limit = suppression.threshold_of(most_overlap, a.float(0, 0.5))
    threshold = suppression.threshold_of(least_score, a.float(1, -np.inf))
    candidates = suppression.ranked(scores, scores.size, threshold)
    selected = suppression.select(candidates, count, lambda box, rest: table[rest, box] >= limit)
    return constant(np.array(selected, INT32))
