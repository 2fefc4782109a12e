"""Reads images at positions that are data. Pixel centres lie at whole numbers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from flatgraph.compose.shapes import positions
from flatgraph.errors import LimitExceededError
from flatgraph.ir.types import INT64
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Operand, Tensor, elementwise

_MOST_NEIGHBOURS = 256


class Neighbour(NamedTuple):
    """A pixel along one axis, as a float. One that has no weight is copied."""

    pixel: Tensor
    weight: Tensor | None = None


def linear(position: Tensor) -> list[Neighbour]:
    below = elementwise("floor", position)
    fraction = position - below
    return [Neighbour(below, 1 - fraction), Neighbour(below + 1, fraction)]


def cubic(position: Tensor, slope: float) -> list[Neighbour]:
    below = elementwise("floor", position)
    after, before = position - below, below + 1 - position
    weights = (
        slope * after * before * before,
        1 + after * after * ((slope + 2) * after - (slope + 3)),
        1 + before * before * ((slope + 2) * before - (slope + 3)),
        slope * before * after * after,
    )
    return [Neighbour(below + step, weight) for step, weight in enumerate(weights, -1)]


def mirrored(position: Tensor, low: float, high: float) -> Tensor:
    """Reflected at both bounds until it is between them."""
    span = high - low
    if not span:
        return fn.clip(position, low, high)
    return high - abs(elementwise("fmod", abs(position - low), 2 * span) - span)


def sample(images: Tensor, axes: Sequence[Sequence[Neighbour]], fill: Operand | None) -> Tensor:
    """[batch, *space, channels] at neighbours of [batch, points] gives [batch, points, channels].

    Beyond the edge lies `fill`, or with None the edge itself.
    """
    batch, *space, channels = images.shape
    require(all(space), f"{images.type} has no pixels to sample")
    count = math.prod(map(len, axes))
    if count > _MOST_NEIGHBOURS:
        raise LimitExceededError(f"{count} neighbours are above the limit of {_MOST_NEIGHBOURS}")
    pixels = fn.reshape(images, (batch * math.prod(space), channels))

    def blend(axis: int, offset: Tensor, inside: Tensor | None) -> Tensor:
        if axis == len(axes):
            found = fn.gather(pixels, offset)
            if inside is None or fill is None:
                return found
            return fn.where(fn.expand_dims(inside, -1), found, fill)
        size, terms = space[axis], []
        for pixel, weight in axes[axis]:
            index = fn.clip(pixel.astype(INT64), 0, size - 1)
            here = None if fill is None else (pixel >= 0) & (pixel <= size - 1)
            both = here if inside is None or here is None else inside & here
            term = blend(axis + 1, offset * size + index, both)
            terms.append(term if weight is None else _weighted(term, fn.expand_dims(weight, -1)))
        return sum(terms[1:], terms[0])

    return blend(0, positions(batch, 1), None)


def _weighted(pixels: Tensor, weights: Tensor) -> Tensor:
    """A pixel that has no weight is left out, since zero times a NaN is NaN."""
    return fn.where(fn.equal(weights, 0), 0, pixels) * weights
