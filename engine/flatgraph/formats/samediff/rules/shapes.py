"""Ops that rearrange an array."""

from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant

_C_ORDER, _F_ORDER = 99, 102


def _reversed_axes(x: Tensor) -> Tensor:
    return fn.transpose(x, reversed(range(x.rank)))


@custom("identity", "linear")
def identity(a: Arguments, x: Tensor) -> Tensor:
    return x


@custom("identity_n")
def identity_n(a: Arguments, *inputs: Tensor) -> tuple[Tensor, ...]:
    return inputs


@custom("reshape")
def reshape(a: Arguments, x: Tensor, shape: Tensor | None = None) -> Tensor:
    order = -a.integer(0, 0)
    has_order = order in (_C_ORDER, _F_ORDER)
    sizes = a.integers[has_order:] if shape is None else shape.integers()
    if order == _F_ORDER:
        return _reversed_axes(fn.reshape(_reversed_axes(x), reversed(sizes)))
    return fn.reshape(x, sizes)


@custom("permute")
@custom("transpose")
def transpose(a: Arguments, x: Tensor, order: Tensor | None = None) -> Tensor:
    axes = a.integers if order is None else order.integers()
    return fn.transpose(x, axes) if axes else _reversed_axes(x)


@custom("expand_dims")
def expand_dims(a: Arguments, x: Tensor, axis: Tensor | None = None) -> Tensor:
    return fn.expand_dims(x, a.integer(0) if a.integers or axis is None else axis.integer())


@custom("concat", "ParallelConcat", "concat_v2", "concatv2")
def concat(a: Arguments, first: Tensor, *rest: Tensor) -> Tensor:
    inputs = [first, *rest]
    axis = inputs.pop().integer() if a.flag(0) else a.integer(0)
    require(inputs, "there is nothing to join")
    parts = [x if x.rank else fn.reshape(x, (1,)) for x in inputs]
    return fn.concat([x for x in parts if x.size] or parts, axis)


@custom("gather")
def gather(
    a: Arguments, x: Tensor, indices: Tensor | None = None, axis: Tensor | None = None
) -> Tensor:
    if indices is None:
        indices = constant(a.integer(1) if len(a.integers) <= 2 else a.integers[1:])
    return fn.gather(x, indices, a.integer(0, 0) if axis is None else axis.integer())
