"""Matrix products."""

from flatgraph.formats.onnx.rules.registry import op
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor


@op("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return fn.matmul(a, b)


@op("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: bool = False,
    trans_b: bool = False,
) -> Tensor:
    require(a.rank == b.rank == 2, f"needs two matrices, not {a.type} and {b.type}")
    product = fn.matmul(
        *(fn.transpose(x, (1, 0)) if t else x for x, t in ((a, trans_a), (b, trans_b)))
    )
    product = product if alpha == 1 else product * alpha
    if c is None or beta == 0:
        return product
    return product + (c if beta == 1 else c * beta)
