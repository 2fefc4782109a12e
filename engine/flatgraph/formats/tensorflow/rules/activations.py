"""Activation functions and clipping."""

from flatgraph.compose import activations
from flatgraph.compose.arithmetic import rounded_once
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor

op("Relu")(lambda x: fn.maximum(x, 0))
op("Relu6")(lambda x: fn.clip(x, 0, 6))
op("Elu")(lambda x: fn.where(x < 0, fn.expm1(x), x))
op("Selu")(lambda x: rounded_once(activations.selu, x))
op("Softplus")(lambda x: rounded_once(activations.softplus, x))
op("Softsign")(lambda x: rounded_once(activations.softsign, x))


@op("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.2) -> Tensor:
    return rounded_once(lambda x: activations.leaky_relu(x, alpha), x)


@op("ClipByValue")
def clip_by_value(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    for bound in (low, high):
        require(bound.shape in ((), x.shape), f"a bound of {bound.type} does not fit {x.type}")
    # In this order, the lower bound wins if the two cross.
    return fn.maximum(fn.minimum(x, high), low)
