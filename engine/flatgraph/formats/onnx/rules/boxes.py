"""Pooling over regions, which are [left, top, right, bottom], and suppression of boxes."""

import math
from typing import Literal

import numpy as np

from flatgraph.compose import suppression
from flatgraph.compose.boxes import require_boxes
from flatgraph.formats.onnx.rules.registry import op
from flatgraph.ir.types import FLOAT32, FLOAT64, FLOATS, INT64, Array, widened
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_CELL, stoppable
from flatgraph.trace.tensor import Tensor, constant


def _pooling_operands(
    x: Tensor, owners: Array, corners: Array, bins: tuple[int, ...]
) -> tuple[Array, Array]:
    """The images, and zeros for the result. Both have their channels last."""
    require(x.rank == 4 and all(x.shape[2:]), f"{x.type} is not a batch of images")
    require_kind(x.dtype, FLOATS, "pooling")
    require(len(bins) == 2 and min(bins) > 0, "pooling needs a positive height and width")
    require(np.isfinite(corners).all(), "a region's corner is NaN or infinity")
    is_known = (owners >= 0) & (owners < x.shape[0])
    require(is_known.all(), f"a region's image is outside a batch of {x.shape[0]}")
    images = np.ascontiguousarray(np.moveaxis(widened(x.value()), 1, -1))
    shape = (len(corners), *bins, x.shape[1])
    fn.reserve(shape, images.dtype)
    return images, np.zeros(shape, images.dtype)


def _sampled(start: float, length: float, bins: int, count: int, size: int) -> tuple[Array, Array]:
    """The pixels on both sides of `count` points in each bin, and their weights."""
    step = length / bins
    positions = start + (np.arange(bins)[:, None] + (np.arange(count) + 0.5) / count) * step
    is_near = (positions >= -1) & (positions <= size)
    fraction, below = np.modf(np.clip(positions, 0, size - 1))
    pixels = np.hstack([below, np.minimum(below + 1, size - 1)]).astype(INT64)
    return pixels, np.hstack([(1 - fraction) * is_near, fraction * is_near])


@op("RoiAlign", since=16, compiled=False, shape_operands=())
def roi_align(
    x: Tensor,
    rois: Tensor,
    owners: Tensor,
    *,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
) -> Tensor:
    require_boxes(rois, 2)
    require(owners.shape == rois.shape[:1], f"{owners.type} does not match {rois.type}")
    require(sampling_ratio >= 0, f"the sampling ratio {sampling_ratio} is negative")
    is_shifted, bins = coordinate_transformation_mode == "half_pixel", (output_height, output_width)
    corners = widened(rois.value()) * spatial_scale - 0.5 * is_shifted
    indices = owners.astype(INT64).value()
    starts, lengths = corners[:, 1::-1], (corners[:, 2:] - corners[:, :2])[:, ::-1]
    images, pooled = _pooling_operands(x, indices, lengths, bins)
    lengths = lengths if is_shifted else np.maximum(lengths, 1)
    for region in stoppable(range(len(corners) if pooled.size else 0)):
        counts = [sampling_ratio or math.ceil(lengths[region, i] / bins[i]) for i in range(2)]
        if min(counts) <= 0:
            continue
        fn.reserve((*pooled.shape[1:], *counts, 4), FLOAT64)
        fn.spend(PER_CELL * 4 * pooled[region].size * math.prod(counts))
        (rows, down), (columns, across) = (
            _sampled(starts[region, i], lengths[region, i], bins[i], counts[i], x.shape[2 + i])
            for i in range(2)
        )
        # These are [height, width, samples down, samples across], and then the channels.
        weights = (down[:, None, :, None] * across[:, None]).astype(images.dtype)
        found = images[indices[region]][rows[:, None, :, None], columns[:, None]]
        found[weights == 0] = 0  # since zero times a NaN is NaN
        if mode == "max":  # of the weighted pixels, not of the points between them
            pooled[region] = (found * weights[..., None]).max((2, 3))
        else:
            totals = weights.reshape(*bins, 1, -1) @ found.reshape(*bins, -1, x.shape[1])
            pooled[region] = totals[:, :, 0] / math.prod(counts)
    return fn.move_axis(constant(pooled, x.dtype), -1, 1)


@op("RoiAlign", since=10, compiled=False, shape_operands=())
def roi_align_unshifted(
    x: Tensor,
    rois: Tensor,
    owners: Tensor,
    *,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    return roi_align(
        x,
        rois,
        owners,
        mode=mode,
        output_height=output_height,
        output_width=output_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
        coordinate_transformation_mode="output_half_pixel",
    )


def _spans(first: float, last: float, bins: int, size: int) -> list[slice]:
    edges = np.arange(bins + 1, dtype=FLOAT32) * (np.float32(max(last - first + 1, 1)) / bins)
    starts, stops = (
        np.clip(side + first, 0, size).astype(INT64).tolist()
        for side in (np.floor(edges[:-1]), np.ceil(edges[1:]))
    )
    return list(map(slice, starts, stops))


@op("MaxRoiPool", compiled=False, shape_operands=())
def max_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: tuple[int, ...], spatial_scale: float = 1.0
) -> Tensor:
    require(rois.shape[1:] == (5,), f"a region is an image and 4 coordinates, not {rois.type}")
    table = rois.astype(FLOAT32).value()
    owners, scaled = table[:, 0], table[:, 1:] * spatial_scale
    corners = np.trunc(scaled + np.copysign(0.5, scaled.astype(FLOAT64)))
    images, pooled = _pooling_operands(x, owners, corners, pooled_shape)
    for region, (left, top, right, bottom) in stoppable(enumerate(corners)) if pooled.size else ():
        columns = _spans(left, right, pooled_shape[1], x.shape[3])
        for i, row in enumerate(_spans(top, bottom, pooled_shape[0], x.shape[2])):
            for j, column in stoppable(enumerate(columns)):
                window = images[int(owners[region]), row, column]
                if window.size:
                    pooled[region, i, j] = window.max((0, 1))
    return fn.move_axis(constant(pooled, x.dtype), -1, 1)


@op("NonMaxSuppression", since=10, compiled=False)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    most_overlap: Tensor | None = None,
    least_score: Tensor | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Tensor:
    """A row of [image, class, box] for each box that stays."""
    require_boxes(boxes, 3)
    fits = scores.rank == 3 and scores.shape[::2] == boxes.shape[:2]
    require(fits, f"the scores {scores.type} do not match the boxes {boxes.type}")
    count = 0 if most is None else max(most.integer(), 0)
    limit = suppression.threshold_of(most_overlap, 0)
    suppression.check_overlap_limit(limit)
    threshold = suppression.threshold_of(least_score, -np.inf)
    if center_point_box:
        centres, halves = fn.slice_axis(boxes, 2, 0, 2), fn.slice_axis(boxes, 2, 2, 4) / 2
        boxes = fn.concat([centres - halves, centres + halves], 2)
    rows: list[tuple[int, int, int]] = []
    for image in range(boxes.shape[0] if scores.size else 0):
        overlap = suppression.intersection_over_union(constant(boxes.value()[image]))
        for label, row in stoppable(enumerate(scores.value()[image])):
            candidates = suppression.ranked(constant(row), len(row), threshold, least_score is None)
            selected = suppression.select_apart(candidates, count, overlap, limit)
            rows += [(image, label, box) for box in selected]
    return constant(np.array(rows, INT64).reshape(-1, 3))
