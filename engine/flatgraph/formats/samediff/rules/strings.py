"""Ops on text."""

import numpy as np

from flatgraph.formats.samediff.rules.registry import Arguments, custom, leave_out
from flatgraph.ir.types import INT64, STRING
from flatgraph.ops.primitive import require, require_kind
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_OBJECT
from flatgraph.trace.tensor import Tensor, constant

leave_out("ND4J declares it, but gives it no result", "split_string")


@custom("compat_string_split", compiled=False)
def compat_string_split(a: Arguments, x: Tensor, delimiter: Tensor) -> tuple[Tensor, Tensor]:
    """The pieces' coordinates, run together in one vector, and the pieces."""
    for operand in (x, delimiter):
        require_kind(operand.dtype, {"string"}, "splitting text")
    require(delimiter.size == 1, f"expected one delimiter, not {delimiter.type}")
    separator = delimiter.value().item()
    require(separator, "the delimiter cannot be empty")
    texts = x.value().reshape(-1).tolist()
    counts = np.array([text.count(separator) + 1 for text in texts], INT64)
    fn.reserve((int(counts.sum()), x.rank + 1), INT64)
    fn.spend(PER_OBJECT * int(counts.sum()))
    owners = np.repeat(np.arange(x.size), counts)
    places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    coordinates = np.stack([*(np.unravel_index(owners, x.shape) if x.rank else ()), places], 1)
    pieces = np.array([piece for text in texts for piece in text.split(separator)], STRING)
    return constant(coordinates.reshape(-1), INT64), constant(pieces)
