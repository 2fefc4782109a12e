"""Ops that copy an image's cells: into patches, back from them, and to a finer grid."""

import math
from functools import partial

import numpy as np

from flatgraph.formats.samediff.rules.convolutions import Layout, is_same, stated_window
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import INT64, ORDERED, Array
from flatgraph.ops.primitive import require, require_kind
from flatgraph.ops.windows import Window
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_CELL
from flatgraph.trace.tensor import Operand, Tensor, constant


def cells_seen(window: Window, axis: int, count: int) -> Array:
    """[position, tap]: where on the unpadded axis each tap falls. It may be outside."""
    fn.reserve((count + 1, window.sizes[axis]), INT64)
    fn.spend(PER_CELL * count * window.sizes[axis])
    starts = np.arange(count) * window.strides[axis] - window.pads[axis][0]
    return np.add.outer(starts, np.arange(window.sizes[axis]) * window.dilations[axis])


def patches(image: Tensor, window: Window, same: bool, fill: Operand = 0) -> Tensor:
    """[N, H, W, C] gives [N, rows, columns, kH, kW, C].

    `same` sets only the number of positions. The first is still where the window's pads put it.
    """
    require_kind(image.dtype, ORDERED, "taking patches")
    space = image.shape[1:-1]
    counts = (window.with_same_padding(space) if same else window).positions(space)
    # One more row and column stand for all of the padding.
    result = fn.pad(image, ((0, 0), (0, 1), (0, 1), (0, 0)), fill)
    for axis in (1, 0):
        cells = cells_seen(window, axis, counts[axis])
        cells[(cells < 0) | (cells > space[axis])] = space[axis]
        result = fn.gather(result, constant(cells), axis + 1)
    return fn.move_axis(result, 2, 3)


@custom("im2col")
def image_to_columns(a: Arguments, x: Tensor) -> Tensor:
    image = Layout(False, 2).inward(x)
    result = patches(image, stated_window(a, 2), is_same(a, 2), a.float(0, 0))
    return fn.transpose(result, (0, 5, 3, 4, 1, 2))


@custom("extract_image_patches")
def extract_image_patches(a: Arguments, x: Tensor) -> Tensor:
    image = Layout(True, 2).inward(x)
    sizes, strides, rates = (a.integer_span(start, 2) for start in (0, 2, 4))
    same = bool(a.integer(6))
    # Unlike TensorFlow, ND4J never starts more than one cell outside the image.
    pads = tuple((int(same and n * rate >= 3), 0) for n, rate in zip(sizes, rates, strict=True))
    result = patches(image, Window(sizes, strides, rates, pads), same)
    return fn.reshape(result, (*result.shape[:3], math.prod(result.shape[3:])))


def _overlap_add(x: Tensor, window: Window, axis: int, size: int) -> Tensor:
    """Sums the first two axes of x, which are taps and positions, into one of `size` cells."""
    taps, count, *rest = x.shape
    fn.reserve((taps, size), INT64)
    cells = cells_seen(window, axis, count)
    position, tap = np.nonzero((cells >= 0) & (cells < size))
    sources = np.full((taps, size), taps * count)
    sources[tap, cells[position, tap]] = tap * count + position
    with_zero = fn.pad(fn.reshape(x, (taps * count, *rest)), [(0, 1)] + [(0, 0)] * len(rest))
    return fn.reduce("sum", fn.gather(with_zero, constant(sources)), [0])


@custom("col2im")
def columns_to_image(a: Arguments, columns: Tensor) -> Tensor:
    require(columns.rank == 6, f"needs columns of rank 6, not {columns.type}")
    strides, pads, space, dilations = (a.integer_span(start, 2) for start in (0, 2, 4, 6))
    window = Window(columns.shape[2:4], strides, dilations, tuple((p, p) for p in pads))
    rows = _overlap_add(fn.transpose(columns, (2, 4, 3, 5, 0, 1)), window, 0, space[0])
    image = _overlap_add(fn.move_axis(rows, 0, 2), window, 1, space[1])
    return fn.transpose(image, (2, 3, 1, 0))


def _upsample(rank: int, a: Arguments, x: Tensor) -> Tensor:
    layout = Layout(not a.integer(rank, 0), rank)
    image = layout.inward(x)
    factors = a.integer_span(0, rank)
    require(min(factors) > 0, f"the factors {list(factors)} must be positive")
    batch, *space, channels = image.shape
    pairs = list(zip(space, factors, strict=True))
    spaced = fn.reshape(image, (batch, *(n for size in space for n in (size, 1)), channels))
    repeated = fn.broadcast_to(spaced, (batch, *(n for pair in pairs for n in pair), channels))
    return layout.outward(fn.reshape(repeated, (batch, *map(math.prod, pairs), channels)))


custom("upsampling2d", "upsampling")(partial(_upsample, 2))
custom("upsampling3d")(partial(_upsample, 3))
