"""Functions that run in SciPy, in double precision."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from flatgraph.ir.types import FLOAT64, Array
from flatgraph.ops.primitive import broadcast_shapes
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import stoppable
from flatgraph.trace.tensor import Tensor, constant

# An element can take a thousand times longer than the usual, so the work is done in pieces.
_PIECE = 2048


def special() -> Any:
    import scipy.special  # slow to import, and few graphs need it

    return scipy.special


def evaluate(function: Callable[..., Array], *operands: Tensor) -> Tensor:
    """The result has the last operand's type, if that is a float."""
    shape = broadcast_shapes(*(x.shape for x in operands))
    fn.reserve(shape, FLOAT64)
    values = np.broadcast_arrays(*(x.astype(FLOAT64).value() for x in operands))
    result = np.empty(math.prod(shape))
    for start in stoppable(range(0, result.size, _PIECE)):
        piece = slice(start, start + _PIECE)
        result[piece] = function(*(x.flat[piece] for x in values))
    return constant(result.reshape(shape), fn.floating(operands[-1]).dtype)
