"""Ops on boxes, which are [top, left, bottom, right]: cropping, drawing and suppression."""

import heapq
from functools import partial
from typing import Literal

import numpy as np

from flatgraph.compose import suppression
from flatgraph.compose.boxes import crop, draw, require_boxes
from flatgraph.compose.suppression import Overlap, threshold_of
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import FLOAT32, INT32, Array
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_OBJECT, stoppable
from flatgraph.trace.tensor import Tensor, constant

selection_op = partial(op, compiled=False, outputs=("selected_indices",))


@op("CropAndResize", outputs=("crops",))
def crop_and_resize(
    images: Tensor,
    boxes: Tensor,
    owners: Tensor,
    size: Tensor,
    *,
    method: Literal["bilinear", "nearest"] = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    if not boxes.size and not owners.size:
        boxes = fn.reshape(boxes, (0, 4))
    return crop(
        images.astype(FLOAT32), boxes, owners, size, method == "nearest", extrapolation_value
    )


@op("DrawBoundingBoxes", "DrawBoundingBoxesV2", compiled=False, shape_operands=())
def draw_bounding_boxes(images: Tensor, boxes: Tensor, colours: Tensor | None = None) -> Tensor:
    return draw(images, boxes, colours)


def _select_softly(
    candidates: Array, scores: Array, most: int, overlap: Overlap, threshold: float, sigma: float
) -> tuple[list[int], list[float]]:
    """An overlap with a selected box lowers a score, which is brought up to date when it leads."""
    require(most >= 0, f"cannot select {most} boxes")
    # Each also has the number of selected boxes that its score allows for. Sorted, it is a heap.
    waiting = [(-scores[box], box, 0) for box in candidates.tolist()]
    selected: list[int] = []
    final_scores = []
    while waiting and len(selected) < most:
        negated, box, seen = heapq.heappop(waiting)
        fn.spend(PER_OBJECT * (len(selected) - seen))
        overlaps = overlap(box, np.array(selected[seen:], INT32))
        score = -negated * np.exp(-0.5 / sigma * overlaps**2).prod()
        if score == -negated:
            selected.append(box)
            final_scores.append(score)
        elif score > threshold:
            heapq.heappush(waiting, (-score, box, len(selected)))
    return selected, final_scores


@selection_op(
    "NonMaxSuppressionV5", outputs=("selected_indices", "selected_scores", "valid_outputs")
)
def suppress_v5(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor,
    most_overlap: Tensor,
    least_score: Tensor | None = None,
    softness: Tensor | None = None,
    *,
    pad_to_max_output_size: bool = False,
) -> list[Tensor]:
    require_boxes(boxes, 2)
    count, limit, sigma = most.integer(), threshold_of(most_overlap, 0), threshold_of(softness, 0)
    suppression.check_overlap_limit(limit)
    require(sigma >= 0, f"soft suppression cannot have a sigma of {sigma}")
    threshold = threshold_of(least_score, -np.inf)
    candidates = suppression.ranked(scores, boxes.shape[0], threshold)
    overlap = suppression.intersection_over_union(boxes)
    values = scores.astype(FLOAT32).value().reshape(-1)
    if sigma:
        selected, kept = _select_softly(candidates, values, count, overlap, threshold, sigma)
    else:
        selected = suppression.select_apart(candidates, count, overlap, limit)
        kept = values[selected].tolist()
    padding = [(0, count - len(selected) if pad_to_max_output_size else 0)]
    results = constant(np.array(selected, INT32)), constant(kept, scores.dtype)
    return [*(fn.pad(result, padding) for result in results), constant(len(selected), INT32)]


@selection_op("NonMaxSuppressionV4", outputs=("selected_indices", "valid_outputs"))
def suppress_v4(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor,
    most_overlap: Tensor,
    least_score: Tensor,
    *,
    pad_to_max_output_size: bool = False,
) -> list[Tensor]:
    operands = boxes, scores, most, most_overlap, least_score
    return suppress_v5(*operands, pad_to_max_output_size=pad_to_max_output_size)[::2]


@selection_op("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def suppress_v3(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor,
    most_overlap: Tensor,
    least_score: Tensor | None = None,
) -> Tensor:
    return suppress_v5(boxes, scores, most, most_overlap, least_score)[0]


@selection_op("NonMaxSuppression")
def suppress(boxes: Tensor, scores: Tensor, most: Tensor, *, iou_threshold: float = 0.5) -> Tensor:
    return suppress_v3(boxes, scores, most, constant(iou_threshold))


@selection_op("NonMaxSuppressionWithOverlaps")
def suppress_with_overlaps(
    overlaps: Tensor, scores: Tensor, most: Tensor, most_overlap: Tensor, least_score: Tensor
) -> Tensor:
    require(overlaps.shape == (scores.size,) * 2, f"{overlaps.type} does not match {scores.type}")
    table, limit = overlaps.astype(FLOAT32).value(), threshold_of(most_overlap, 0)
    candidates = suppression.ranked(scores, scores.size, threshold_of(least_score, 0))
    selected = suppression.select(
        candidates, most.integer(), lambda box, rest: table[rest, box] > limit
    )
    return constant(np.array(selected, INT32))


@op(
    "CombinedNonMaxSuppression",
    compiled=False,
    shape_operands=(2, 3),
    outputs=("nmsed_boxes", "nmsed_scores", "nmsed_classes", "valid_detections"),
)
def suppress_by_class(
    boxes: Tensor,
    scores: Tensor,
    most_of_a_class: Tensor,
    most_in_all: Tensor,
    most_overlap: Tensor,
    least_score: Tensor,
    *,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> list[Tensor]:
    """Boxes are [batch, boxes, classes or 1, 4], and scores [batch, boxes, classes]."""
    require_boxes(boxes, 4)
    fits = scores.rank == 3 and boxes.shape[:3] in (scores.shape, (*scores.shape[:2], 1))
    require(fits, f"the scores {scores.type} do not match the boxes {boxes.type}")
    batch, count, classes = scores.shape
    each, total = most_of_a_class.integer(), most_in_all.integer()
    require(each > 0 and total > 0, "the numbers of boxes to select must be positive")
    total = min(total, each * classes) if pad_per_class else total
    limit, threshold = threshold_of(most_overlap, 0), threshold_of(least_score, 0)
    suppression.check_overlap_limit(limit)
    corners = np.broadcast_to(boxes.astype(FLOAT32).value(), (*scores.shape, 4))
    values = scores.astype(FLOAT32).value()
    fn.reserve((batch, total, 6), FLOAT32)
    found, valid = np.zeros((batch, total, 6), FLOAT32), np.zeros(batch, INT32)
    for image in range(batch if scores.size else 0):
        picks: list[tuple[int, int]] = []
        for label in stoppable(range(classes)):
            candidates = suppression.ranked(constant(values[image, :, label]), count, threshold)
            overlap = suppression.intersection_over_union(
                constant(corners[image, candidates, label])
            )
            kept = suppression.select_apart(np.arange(len(candidates)), each, overlap, limit)
            picks += [(box, label) for box in candidates[kept]]
        box, labels = np.array(picks, INT32).reshape(-1, 2).T
        rows = np.column_stack([corners[image, box, labels], values[image, box, labels], labels])
        valid[image] = min(len(rows), total)
        found[image, : valid[image]] = rows[np.argsort(-rows[:, 4], kind="stable")[:total]]
    places = np.clip(found[..., :4], 0, 1) if clip_boxes else found[..., :4]
    return [constant(result.copy()) for result in (places, found[..., 4], found[..., 5], valid)]
