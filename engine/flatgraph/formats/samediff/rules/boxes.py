"""Ops on boxes, which are [top, left, bottom, right]: cropping, drawing and suppression."""

from collections.abc import Callable

import numpy as np

from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import (
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT32,
    INT64,
    INTEGERS,
    NUMBERS,
    Array,
)
from flatgraph.ops.elementwise import convert
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import (
    PER_OBJECT,
    few_integers,
    spend_on_sorting,
    stoppable,
)
from flatgraph.trace.tensor import Tensor, constant, elementwise

# Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia, in halves.
_PALETTE = ("220", "002", "200", "020", "101", "110", "100", "001", "022", "202")


def _require_boxes(boxes: Tensor, rank: int) -> None:
    require_kind(boxes.dtype, NUMBERS, "a box")
    fits = boxes.rank == rank and boxes.shape[-1] == 4
    require(fits, f"boxes must have rank {rank} and 4 coordinates each, not {boxes.type}")


def _sample_positions(boxes: Tensor, side: int, old: int, new: int) -> Tensor:
    """[boxes, new]: where a crop's rows (side 0) or columns (side 1) lie in the image."""
    start, end = (fn.slice_axis(boxes, 1, index, index + 1) for index in (side, side + 2))
    if new == 1:
        return ((start + end) * 0.5 * (old - 1)).astype(FLOAT32)
    fn.reserve((new,), INT64)
    step = (end - start) * (old - 1) / (new - 1)
    return (start * (old - 1) + constant(np.arange(new), boxes.dtype) * step).astype(FLOAT32)


@custom("crop_and_resize")
def crop_and_resize(
    a: Arguments, images: Tensor, boxes: Tensor, owners: Tensor, size: Tensor
) -> Tensor:
    is_nearest = a.choice(0, (False, True), "crop method", 0)
    require(images.rank == 4, f"a batch of images has rank 4, not {images.type}")
    require_kind(images.dtype, NUMBERS, "cropping")
    require_kind(owners.dtype, INTEGERS, "indexing")
    _require_boxes(boxes, 2)
    count, (batch, height, width, channels) = boxes.shape[0], images.shape
    require(owners.size == count, f"{count} boxes cannot have {owners.size} image indices")
    require(
        size.size == 2 and min(few_integers(size)) > 0, "a crop needs a positive height and width"
    )
    require(height and width, f"{images.type} has no pixels to crop")
    new_height, new_width = few_integers(size)

    corners = boxes if boxes.dtype == FLOAT64 else boxes.astype(FLOAT32)
    y = fn.reshape(_sample_positions(corners, 0, height, new_height), (count, new_height, 1))
    x = fn.reshape(_sample_positions(corners, 1, width, new_width), (count, 1, new_width))
    y_inside, x_inside = (y >= 0) & (y <= height - 1), (x >= 0) & (x <= width - 1)
    y, x = fn.where(y_inside, y, 0), fn.where(x_inside, x, 0)

    # Looking the images up lets the gather refuse a bad index. A negative one must not wrap.
    indices = fn.reshape(owners.astype(INT64), (count, 1, 1))
    fn.reserve((batch,), INT64)
    first_rows = fn.gather(
        constant(np.arange(batch) * height), fn.where(indices < 0, indices - batch, indices)
    )
    pixels = fn.reshape(images, (batch * height * width, channels))

    def at(row: Tensor, column: Tensor) -> Tensor:
        return fn.gather(pixels, (first_rows + row.astype(INT64)) * width + column.astype(INT64))

    top, left = elementwise("floor", y), elementwise("floor", x)
    if is_nearest:
        crops = at(top + (y - top >= 0.5).astype(FLOAT32), left + (x - left >= 0.5).astype(FLOAT32))
    else:
        bottom, right = elementwise("ceil", y), elementwise("ceil", x)
        upper = _between(at(top, left), at(top, right), x - left)
        lower = _between(at(bottom, left), at(bottom, right), x - left)
        crops = _between(upper, lower, y - top).astype(images.dtype)
    return fn.where(fn.expand_dims(y_inside & x_inside, -1), crops, a.float(0, 0.0))


def _between(start: Tensor, end: Tensor, fraction: Tensor) -> Tensor:
    dtype = FLOAT64 if start.dtype == FLOAT64 else FLOAT32
    start, end = start.astype(dtype), end.astype(dtype)
    return start + (end - start) * fn.expand_dims(fraction, -1).astype(dtype)


def _palette(colours: Tensor | None, channels: int) -> Array:
    if colours is None or not colours.size:
        palette = np.array([[*map(int, colour), 2] for colour in _PALETTE]) / 2
        return np.ones((1, 1)) if channels == 1 else palette[:, :channels]
    require_kind(colours.dtype, NUMBERS, "a colour")
    fits = colours.rank == 2 and colours.shape[1] >= channels
    require(fits, f"{colours.type} is not a list of colours with {channels} channels")
    return convert(colours.value()[:, :channels], FLOAT32)


@custom("draw_bounding_boxes", compiled=False)
def draw_bounding_boxes(
    a: Arguments, images: Tensor, boxes: Tensor, colours: Tensor | None = None
) -> Tensor:
    fits = images.rank == 4 and images.shape[3] in (1, 3, 4)
    require(fits, f"{images.type} is not a batch of images with 1, 3 or 4 channels")
    require_kind(images.dtype, FLOATS, "drawing")
    _require_boxes(boxes, 3)
    batch, height, width, channels = images.shape
    require(boxes.shape[0] == batch, f"{batch} images cannot have {boxes.shape[0]} lists of boxes")
    palette = _palette(colours, channels)
    last_pixel = np.array([height - 1, width - 1] * 2, FLOAT32)
    corners = convert(convert(boxes.value(), FLOAT32) * last_pixel, INT32)

    drawn = images.value().copy()
    for image, number in stoppable(np.ndindex(corners.shape[:2])) if corners.size else ():
        top, left, bottom, right = corners[image, number].tolist()
        if max(top, 0) > bottom or max(left, 0) > right:
            continue
        colour = palette[number % len(palette)]
        rows = [row for row in (top, bottom) if 0 <= row < height]
        columns = [column for column in (left, right) if 0 <= column < width]
        drawn[image][rows, max(left, 0) : right + 1] = colour
        drawn[image][max(top, 0) : bottom + 1, columns] = colour
    return constant(drawn)


def _ranked(scores: Tensor, count: int, threshold: float, inclusive: bool = False) -> Array:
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


def _select(candidates: Array, most: int, suppresses: Callable[[int, Array], Array]) -> list[int]:
    require(most >= 0, f"cannot select {most} boxes")
    selected: list[int] = []
    while candidates.size and len(selected) < most:
        fn.spend(PER_OBJECT * candidates.size)
        best, rest = int(candidates[0]), candidates[1:]
        selected.append(best)
        candidates = rest[~suppresses(best, rest)]
    return selected


def _intersection_over_union(boxes: Tensor) -> Callable[[int, Array], Array]:
    if boxes.size:
        _require_boxes(boxes, 2)
    corners = convert(boxes.value(), FLOAT64 if boxes.dtype == FLOAT64 else FLOAT32)
    corners = corners.reshape(-1, 2, 2)
    low, high = corners.min(1), corners.max(1)
    areas = (high - low).prod(1)

    def overlap(box: int, others: Array) -> Array:
        sides = np.minimum(high[box], high[others]) - np.maximum(low[box], low[others])
        shared = np.maximum(sides, 0).prod(1)
        return np.where(shared > 0, shared / (areas[box] + areas[others] - shared), 0)

    return overlap


def _setting(given: Tensor | None, otherwise: float) -> float:
    if given is None:
        return otherwise
    require(given.size == 1, f"a threshold must be one number, not {given.type}")
    return float(given.astype(FLOAT64).value().item())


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
        limit = _setting(most_overlap, a.float(0, 0.5))
        require(0 <= limit <= 1, f"the overlap threshold {limit} is not between 0 and 1")
        overlap = _intersection_over_union(boxes)
        exceeds = np.greater_equal if is_v3 else np.greater
        threshold = _setting(least_score, a.float(1, -np.inf))
        candidates = _ranked(scores, boxes.size // 4, threshold, inclusive=not is_v3)
        count = a.integer(0) if most is None else most.integer()
        selected = _select(candidates, count, lambda box, rest: exceeds(overlap(box, rest), limit))
        if not is_v3:  # ND4J sizes this result before it suppresses anything
            selected += [0] * (min(count, len(candidates)) - len(selected))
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
    """ND4J accepts thresholds as inputs, but reads only those that are arguments."""
    require_kind(overlaps.dtype, FLOATS, "an overlap")
    require(overlaps.shape == (scores.size,) * 2, f"{overlaps.type} does not match {scores.type}")
    table = convert(overlaps.value(), FLOAT32)
    count = a.integer(0) if most is None else most.integer()

    def select(limit: float, threshold: float) -> list[int]:
        candidates = _ranked(scores, scores.size, threshold)
        return _select(candidates, count, lambda box, rest: table[rest, box] >= limit)

    selected = select(a.float(0, 0.5), a.float(1, -np.inf))
    # ND4J sizes the result by fixed thresholds. Where that is too small it overruns, and we grow.
    selected += [0] * (len(select(0.5, 0)) - len(selected))
    return constant(np.array(selected, INT32))
