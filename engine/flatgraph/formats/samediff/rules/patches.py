"""Ops that copy an image's cells: into patches, back from them, and to a finer grid."""

import math
from functools import partial

from flatgraph.compose.windows import Layout, overlap_add, patches
from flatgraph.formats.samediff.rules.convolutions import is_same, stated_window
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ops.primitive import require
from flatgraph.ops.windows import Window
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor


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


@custom("col2im")
def columns_to_image(a: Arguments, columns: Tensor) -> Tensor:
    strides, pads, space, dilations = (a.integer_span(start, 2) for start in (0, 2, 4, 6))
    require(columns.rank == 6, f"needs columns of rank 6, not {columns.type}")
    window = Window(columns.shape[2:4], strides, dilations, tuple((p, p) for p in pads))
    return overlap_add(columns, window, space)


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
