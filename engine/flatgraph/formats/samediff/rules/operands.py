"""How each legacy family lines up its second operand with its first."""

import math
from collections.abc import Callable, Sequence

from flatgraph.compose.shapes import only_element
from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.samediff.rules.registry import Arguments, Lowering
from flatgraph.ops.primitive import broadcast_shapes, normal_axis, require
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import require_few
from flatgraph.trace.tensor import Tensor, constant

# Its operands have one type, and y broadcasts to x.
Formula = Callable[[Arguments, Tensor, Tensor], Tensor]


def without_parameters(formula: Callable[[Tensor, Tensor], Tensor]) -> Formula:
    return lambda a, x, y: formula(x, y)


def with_scalar(formula: Formula) -> Lowering:
    def lower(a: Arguments, x: Tensor, y: Tensor | None = None) -> Tensor:
        if y is None:
            y = constant(a.float(0) if a.node.scalar is None else a.node.scalar)
        return formula(a, x, only_element(y, "the second operand").astype(x.dtype))

    return lower


def pairwise(formula: Formula) -> Lowering:
    """Elements are paired in C order, whatever the shapes."""

    def lower(a: Arguments, x: Tensor, y: Tensor) -> Tensor:
        require(y.size in (x.size, 1), f"{x.type} and {y.type} differ in length")
        return formula(a, x, fn.reshape(y, x.shape if y.size == x.size else ()).astype(x.dtype))

    return lower


def along_axes(formula: Formula) -> Lowering:
    def lower(a: Arguments, x: Tensor, y: Tensor) -> Tensor:
        axes = a.node.dimensions or a.node.properties.get("dimension", ())
        return formula(a, x, _laid_along(y, x, axes).astype(x.dtype))

    return lower


def _laid_along(y: Tensor, x: Tensor, axes: Sequence[object]) -> Tensor:
    if not axes:
        require(broadcast_shapes(x.shape, y.shape) == x.shape, f"{y.type} does not fit {x.type}")
        return y
    require_few(axes, "axes")
    chosen = set()
    for axis in axes:
        if not isinstance(axis, int):
            raise InvalidArgumentError("the axes must be integers")
        chosen.add(normal_axis(axis, x.rank))
    shape = [size if axis in chosen else 1 for axis, size in enumerate(x.shape)]
    require(y.size == math.prod(shape), f"{y.type} does not fit axes {sorted(chosen)} of {x.type}")
    return fn.reshape(y, shape)
