"""Matrix products."""

from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor


@op("MatMul", ignores=("grad_a", "grad_b"))
def matmul(a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    require(a.rank == b.rank == 2, f"needs two matrices, not {a.type} and {b.type}")
    return fn.matmul(_flipped(a, transpose_a), _flipped(b, transpose_b))


def _flipped(x: Tensor, is_flipped: bool) -> Tensor:
    return fn.move_axis(x, -1, -2) if is_flipped else x
