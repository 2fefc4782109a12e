"""Comparisons and logic: the ops that give booleans."""

import operator
from collections.abc import Callable

from flatgraph.formats.samediff.rules.formulas import promoted
from flatgraph.formats.samediff.rules.registry import Lowering, custom
from flatgraph.ir.types import BOOL
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor

Binary = Callable[[Tensor, Tensor], Tensor]

# The broadcasting op, and the one that compares first elements.
_RELATIONS: list[tuple[str, str, Binary]] = [
    ("equals equal", "eq_scalar Equals", fn.equal),
    ("not_equals", "neq_scalar NotEquals notequals", fn.not_equal),
    ("less", "lt_scalar", operator.lt),
    ("less_equal", "lte_scalar LessOrEquals lessorequals", operator.le),
    ("greater", "gt_scalar", operator.gt),
    ("greater_equal", "gte_scalar GreaterOrEquals greaterOrEquals", operator.ge),
]


def _first(x: Tensor) -> Tensor:
    require(x.size, "an empty array has no first element to compare")
    return fn.reshape(fn.slice_axis(fn.reshape(x, [x.size]), 0, 0, 1), ())


def _broadcasting(relation: Binary) -> Lowering:
    return lambda a, x, y: relation(*promoted(x, y))


def _of_first_elements(relation: Binary) -> Lowering:
    return lambda a, x, y: relation(*promoted(_first(x), _first(y)))


def _logical(connective: Binary) -> Lowering:
    return lambda a, x, y: connective(x.astype(BOOL), y.astype(BOOL))


for _names, _scalar_names, _relation in _RELATIONS:
    custom(*_names.split())(_broadcasting(_relation))
    custom(*_scalar_names.split())(_of_first_elements(_relation))
custom("boolean_and")(_logical(operator.and_))
custom("boolean_or")(_logical(operator.or_))
custom("boolean_xor")(_logical(operator.xor))
custom("boolean_not")(lambda a, x: ~x.astype(BOOL))
