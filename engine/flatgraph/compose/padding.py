"""Arrays made wider or narrower at their edges."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from flatgraph.compose.indexing import wrapped
from flatgraph.compose.shapes import blank, only_element, positions
from flatgraph.ops.primitive import is_shape, require
from flatgraph.sizes import is_symbolic, larger
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import few_integers
from flatgraph.trace.tensor import Tensor

Extension: TypeAlias = Literal["edge", "wrap", "reflect", "symmetric"]


def width_pairs(operand: Tensor, count: int) -> list[tuple[int, int]]:
    numbers = few_integers(operand)
    require(
        len(numbers) == 2 * count and is_shape(numbers),
        f"{list(numbers)} is not a pair of widths for each of {count} axes",
    )
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def mirrored(x: Tensor, paddings: Tensor, mode: Extension) -> Tensor:
    """As in TensorFlow, no further than one copy of the axis reaches."""
    widths = width_pairs(paddings, x.rank)
    for size, pair in zip(x.shape, widths, strict=True):
        most = larger(*pair)
        fits = most <= size - (mode == "reflect") or not most
        require(fits, f"an axis of size {size} is too short to mirror {most} elements")
    return extended(x, widths, mode)


def extended(x: Tensor, widths: Sequence[tuple[int, int]], mode: Extension) -> Tensor:
    """Padded with its own elements. The modes are NumPy's."""
    for axis, (low, high) in enumerate(widths):
        size = x.shape[axis]
        if size and is_symbolic((low, high)):  # either may be 0, and no part can be empty
            x = fn.gather(x, _sources(positions(low + size + high) - low, size, mode), axis)
        elif low or high:
            require(size, f"an empty axis cannot be padded in mode {mode}")
            before, after = (
                fn.gather(x, _sources(outside, size, mode), axis)
                for outside in (positions(low) - low, positions(high) + size)
            )
            x = fn.concat([before, x, after], axis)
    return x


def _sources(outside: Tensor, size: int, mode: Extension) -> Tensor:
    if mode == "edge" or size == 1:
        return fn.clip(outside, 0, size - 1)
    if mode == "wrap":
        return wrapped(outside, size)
    repeats_edge = mode == "symmetric"
    period = 2 * (size - 1 + repeats_edge)
    phase = wrapped(outside, period)
    return fn.minimum(phase, period - repeats_edge - phase)


def padded(x: Tensor, widths: Sequence[tuple[int, int]], value: Tensor | None = None) -> Tensor:
    """With zeros or empty strings, if there is no value."""
    fill = blank((), x.dtype) if value is None else only_element(value, "the padding")
    return fn.pad(x, widths, fill)


def cropped(x: Tensor, widths: Sequence[tuple[int, int]]) -> Tensor:
    kept = []
    for size, (low, high) in zip(x.shape, widths, strict=False):
        require(low + high <= size, f"cannot crop {low + high} from an axis of size {size}")
        kept.append(slice(low, size - high))
    return fn.sliced(x, kept)
