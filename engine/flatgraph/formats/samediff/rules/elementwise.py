"""Transforms, scalar ops and broadcasting arithmetic."""

import operator
from collections.abc import Callable
from functools import partial

from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.samediff.arrays import dtype_of
from flatgraph.formats.samediff.rules import formulas
from flatgraph.formats.samediff.rules.registry import Arguments, Lowering, custom, legacy
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant, elementwise

Binary = Callable[[Tensor, Tensor], Tensor]

_TRANSFORMS: list[tuple[str, int, str, fn.Unary]] = [
    ("FLOAT", 1, "sqrt", lambda x: fn.sqrt(fn.floating(x))),
    ("FLOAT", 3, "rsqrt", lambda x: 1 / fn.sqrt(fn.floating(x))),
    ("SAME", 0, "abs", abs),
    ("SAME", 3, "neg", operator.neg),
    ("SAME", 12, "square", formulas.square),
    ("STRICT", 22, "cos", partial(elementwise, "cos")),
    ("STRICT", 23, "exp", fn.exp),
    ("STRICT", 24, "log", fn.log),
    ("STRICT", 26, "sigmoid", fn.sigmoid),
    ("STRICT", 27, "sin", partial(elementwise, "sin")),
    ("STRICT", 28, "softplus", formulas.softplus),
    ("STRICT", 29, "tanh", fn.tanh),
    ("STRICT", 34, "softsign", formulas.softsign),
    ("STRICT", 36, "hard_sigmoid", formulas.hard_sigmoid),
    ("STRICT", 42, "selu", formulas.selu),
    ("STRICT", 43, "swish", lambda x: x * fn.sigmoid(x)),
    ("STRICT", 45, "erf", partial(elementwise, "erf")),
    ("STRICT", 53, "gelu", lambda x: x * fn.sigmoid(1.702 * x)),
]

_SCALAR_OPS: list[tuple[int, str, Binary]] = [
    (0, "add_scalar", operator.add),
    (1, "sub_scalar", operator.sub),
    (2, "mul_scalar", operator.mul),
    (3, "div_scalar", operator.truediv),
    (4, "rdiv_scalar", lambda x, y: y / x),
    (5, "rsub_scalar", lambda x, y: y - x),
    (31, "pow", operator.pow),
    (35, "leakyrelu", formulas.leaky_relu),
    (39, "relu", fn.maximum),
    (40, "relu6", lambda x, y: fn.clip(x, y, 6)),
]

_ARITHMETIC: list[tuple[str, Binary]] = [
    ("add", operator.add),
    ("subtract Sub sub", operator.sub),
    ("multiply Mul", operator.mul),
    ("divide Div", operator.truediv),
    ("realdiv RealDiv", operator.truediv),
    ("maximum", fn.maximum),
    ("minimum", fn.minimum),
    ("squaredsubtract squareddifference", lambda x, y: formulas.square(x - y)),
]


def _transform(formula: fn.Unary) -> Lowering:
    return lambda a, x: formula(x)


def _scalar_op(formula: Binary) -> Lowering:
    def lower(a: Arguments, x: Tensor, y: Tensor | None = None) -> Tensor:
        if y is None:
            y = constant(a.float(0) if a.node.scalar is None else a.node.scalar)
        if y.size != 1:
            raise InvalidArgumentError(f"the second operand must be a scalar, not {y.type}")
        return formula(x, fn.reshape(y, ()).astype(x.dtype))

    return lower


def _arithmetic(formula: Binary) -> Lowering:
    return lambda a, x, y: formula(*formulas.promoted(x, y)).astype(x.dtype)


for _family, _number, _name, _unary in _TRANSFORMS:
    legacy(f"TRANSFORM_{_family}", _number, _name, _transform(_unary))
for _number, _name, _binary in _SCALAR_OPS:
    legacy("SCALAR", _number, _name, _scalar_op(_binary))
for _name, _binary in _ARITHMETIC:
    custom(*_name.split())(_arithmetic(_binary))
custom("tanh")(_transform(fn.tanh))
custom("sigmoid")(_transform(fn.sigmoid))


@custom("relu")
def relu(a: Arguments, x: Tensor) -> Tensor:
    return fn.maximum(x, a.float(0, 0))


@custom("cast", "Cast")
def cast(a: Arguments, x: Tensor) -> Tensor:
    return x.astype(dtype_of(a.integer(0)))
