"""Runs of neighbouring words, joined."""

import itertools

import numpy as np

from flatgraph.compose import strings
from flatgraph.formats.tensorflow.rules.ragged import row_lengths, splits_of
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import INT64, STRING
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_OBJECT, require_few
from flatgraph.trace.tensor import Tensor, constant

_BYTES_BETWEEN_LOOKS = 2**18


@op("StringNGrams", outputs=("ngrams", "ngrams_splits"), compiled=False)
def ngrams(
    data: Tensor,
    splits: Tensor,
    *,
    separator: str,
    ngram_widths: tuple[int, ...],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Tensor]:
    """A row's are in the order of the widths. A negative `pad_width` pads as far as can be."""
    require_few(ngram_widths, "widths")
    require(min(ngram_widths, default=1) > 0, "the widths must be positive")
    lengths = row_lengths(splits)
    require(data.shape == (lengths.sum(),), f"the row splits do not fit {data.type}")
    words = itertools.chain.from_iterable(strings.chunks(data))
    if not data.size:  # not even those that are all padding
        return [data, splits]
    pads = [width - 1 if pad_width < 0 else min(pad_width, width - 1) for width in ngram_widths]
    padding = len(left_pad) + len(right_pad) + 2 * (len(separator) + strings.OBJECT_BYTES)
    made: list[str] = []
    counts, held, checked = [], 0, 0

    def add(row: list[str], size: int, width: int, pad: int) -> None:
        """`size` bounds the bytes of the row's words, joined."""
        nonlocal held, checked
        if (count := len(row) + 2 * pad - width + 1) <= 0:
            return
        held += min(width, count) * (size + pad * padding) + strings.OBJECT_BYTES * count
        if held - checked > _BYTES_BETWEEN_LOOKS:
            strings.reserve_bytes(held)
            fn.spend(held - checked + PER_OBJECT * count)
            checked = held
        if pad:
            row = [left_pad] * pad + row + [right_pad] * pad
        runs = zip(*[row[i : i + count] for i in range(width)], strict=True)
        made.extend(row if width == 1 else map(separator.join, runs))

    for length in lengths.tolist():
        row, before = list(itertools.islice(words, length)), len(made)
        size = sum(map(len, row)) + (len(separator) + INT64.itemsize) * length
        for width, pad in zip(ngram_widths, pads, strict=True):
            add(row, size, width, pad)
        if preserve_short_sequences and row and len(made) == before:
            require(pad_width >= 0, "a short row cannot be kept without a width of padding")
            add(row, size, length + 2 * pad_width, pad_width)
        counts.append(len(made) - before)
        if len(counts) % 1024 == 0:
            fn.spend()
    values = constant(np.fromiter(made, STRING, len(made)))
    if not (separator and separator.isascii()):  # the halves of a character may have met
        values = strings.mapped(bytes, values)
    return [values, splits_of(np.array(counts, INT64), splits.dtype)]
