"""Ops on boxes, which are [top, left, bottom, right]: cropping, drawing and suppression."""

import numpy as np

from flatgraph.compose import suppression
from flatgraph.compose.boxes import crop, draw
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import FLOATS
from flatgraph.ops.primitive import require_kind
from flatgraph.trace.tensor import Tensor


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

    @custom(name)
    def suppress(
        a: Arguments,
        boxes: Tensor,
        scores: Tensor,
        most: Tensor | None = None,
        most_overlap: Tensor | None = None,
        least_score: Tensor | None = None,
    ) -> Tensor:
        count = a.integer(0) if most is None else most.integer()
        limit = suppression.overlap_limit_of(most_overlap, a.float(0, 0.5))
        threshold = suppression.threshold_of(least_score, a.float(1, -np.inf))
        edges = {"keeps_at_threshold": not is_v3, "keeps_at_limit": not is_v3}
        return suppression.selected(boxes, scores, count, limit, threshold, **edges)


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
    limit = suppression.threshold_of(most_overlap, a.float(0, 0.5))
    threshold = suppression.threshold_of(least_score, a.float(1, -np.inf))
    return suppression.selected_by_table(
        overlaps, scores, count, limit, threshold, np.greater_equal
    )
