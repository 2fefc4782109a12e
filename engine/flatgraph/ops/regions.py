"""The primitive that pools regions of images into bins, between their pixels."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from flatgraph.errors import LimitExceededError
from flatgraph.ir.types import FLOAT32, FLOAT64, INT64, Array, TensorType
from flatgraph.ops import interruptible
from flatgraph.ops.primitive import Primitive, require, require_one_dtype

MOST_SAMPLES = 2**24  # in one bin


def check_regions(owners: Array, corners: Array, images: int) -> None:
    require(np.isfinite(corners).all(), "a region's corner is NaN or infinity")
    is_known = (owners >= 0) & (owners < images)
    require(is_known.all(), f"a region's image is outside a batch of {images}")


@dataclass(frozen=True)
class RoiAlign(Primitive):
    """Gives [regions, *bins, channels], from evenly spaced bilinear samples in each bin.

    Operands: images [N, H, W, C]; regions [R, 4], as left, top, width and height in pixels; and the
    image of each region. "max" is that of the weighted pixels, not of the points between them.
    """

    kind: Literal["avg", "max"]
    bins: tuple[int, int]
    samples: int  # along each side of a bin. With 0, one for each pixel that the side spans

    def infer(self, *operands: TensorType) -> TensorType:
        x, regions, owners = operands
        dtype = require_one_dtype(x, regions)
        fits = dtype in (FLOAT32, FLOAT64) and x.rank == 4 and all(x.shape[1:3])
        require(fits, f"{x} is not a batch of images")
        fits = owners.rank == 1 and owners.dtype == INT64 and regions.shape == (*owners.shape, 4)
        require(fits, f"{owners} does not match {regions}")
        require(min(self.bins) > 0, "pooling needs a positive height and width")
        require(self.samples >= 0, f"the sampling ratio {self.samples} is negative")
        return TensorType(dtype, (owners.size, *self.bins, x.shape[3]))

    def evaluate(self, *operands: Array) -> Array:
        x, regions, owners = operands
        interruptible.spend(interruptible.CELL_COST * regions.size)
        check_regions(owners, regions, len(x))
        pooled = np.zeros((len(regions), *self.bins, x.shape[3]), x.dtype)
        for region, owner, result in zip(regions, owners, pooled, strict=True):
            interruptible.spend()
            starts, lengths = region[1::-1].tolist(), region[:1:-1]
            steps = (lengths / np.array(self.bins, x.dtype)).tolist()
            counts = [self.samples or math.ceil(step) for step in steps]
            if min(counts) > 0:
                self._pool(x[owner], starts, steps, counts, result)
        return pooled

    def _pool(
        self, image: Array, starts: list[float], steps: list[float], counts: list[int], into: Array
    ) -> None:
        if math.prod(counts) > MOST_SAMPLES:
            raise LimitExceededError(f"a region's bin is above the limit of {MOST_SAMPLES} samples")
        into[...] = -np.inf if self.kind == "max" else 0
        grid = (self.bins[0], counts[0], self.bins[1], counts[1])
        for box in interruptible.boxes(grid, 8 * interruptible.CELL_COST * image.shape[2]):
            spans = [np.arange(*part.indices(size)) for part, size in zip(box, grid, strict=True)]
            (rows, down), (columns, across) = (
                _sampled(starts[i], steps[i], spans[2 * i], (spans[2 * i + 1] + 0.5) / counts[i], n)
                for i, n in enumerate(image.shape[:2])
            )
            # These are [height, width, samples down, samples across], and then the channels.
            weights = (down[:, None, :, None] * across[:, None]).astype(image.dtype)
            found = image[rows[:, None, :, None], columns[:, None]]
            found[weights == 0] = 0  # since zero times a NaN is NaN
            terms, bins = found * weights[..., None], into[box[::2]]
            if self.kind == "max":
                np.maximum(bins, terms.max((2, 3)), out=bins)
            else:
                bins += terms.sum((2, 3)) / math.prod(counts)


def _sampled(
    start: float, step: float, bins: Array, parts: Array, size: int
) -> tuple[Array, Array]:
    """The pixels on both sides of some points in each bin, and their weights."""
    positions = start + (bins[:, None] + parts) * step
    is_near = (positions >= -1) & (positions <= size)
    fraction, below = np.modf(np.clip(positions, 0, size - 1))
    pixels = np.hstack([below, np.minimum(below + 1, size - 1)]).astype(INT64)
    return pixels, np.hstack([(1 - fraction) * is_near, fraction * is_near])
