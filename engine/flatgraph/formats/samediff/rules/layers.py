"""Dense layers and softmax."""

from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.samediff.rules.formulas import promoted
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ops.primitive import normal_axis
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor


def _swapped(x: Tensor, swap: int) -> Tensor:
    return fn.move_axis(x, -1, -2) if swap and x.rank > 1 else x


def along(vector: Tensor, x: Tensor, axis: int) -> Tensor:
    """A vector with one number for each position on an axis of x, ready to broadcast."""
    axis = normal_axis(axis, x.rank)
    if vector.size != x.shape[axis]:
        raise InvalidArgumentError(f"{vector.type} does not fit axis {axis} of {x.type}")
    return fn.reshape(vector, (vector.size,) + (1,) * (x.rank - axis - 1)).astype(x.dtype)


@custom("matmul", "dot", "gemm", "gemv", "mMul", "mmul")
def matmul(a: Arguments, x: Tensor, y: Tensor) -> Tensor:
    x, y = promoted(x, y)
    product = fn.matmul(_swapped(x, a.integer(0, 0)), _swapped(y, a.integer(1, 0)))
    alpha = a.float(0, 1)
    return _swapped(product if alpha == 1 else product * alpha, a.integer(2, 0))


@custom("biasadd", "bias_add")
def bias_add(a: Arguments, x: Tensor, bias: Tensor) -> Tensor:
    return x + along(bias, x, 1 if a.flag(0) else -1)


@custom("xw_plus_b")
def xw_plus_b(a: Arguments, x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    product = fn.matmul(*promoted(x, _swapped(weights, a.integer(0, 0))))
    return product + along(bias, product, -1)


@custom("softmax")
def softmax(a: Arguments, x: Tensor) -> Tensor:
    return fn.softmax(x, a.integer(0, -1))


@custom("log_softmax")
def log_softmax(a: Arguments, x: Tensor) -> Tensor:
    return fn.log_softmax(x, a.integer(0, -1))
