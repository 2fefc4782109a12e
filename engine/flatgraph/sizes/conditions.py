"""Checks an algebra's guards, and works out its sizes, in Python. Plans do so natively."""

import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

from flatgraph.sizes.algebra import Algebra
from flatgraph.sizes.operators import EVALUATE, Operator
from flatgraph.sizes.polynomials import Polynomial
from flatgraph.sizes.symbolic import Size

Evaluator: TypeAlias = Callable[[int], int]


class Conditions:
    """Those that the algebra has now. It may be closed afterwards."""

    def __init__(self, algebra: Algebra) -> None:
        self._variables, self._guards = list(algebra.variables), dict(algebra.guards)

    def bind(self, readings: Mapping[tuple[int, int], int]) -> Evaluator | None:
        """`readings` has what `Algebra.read` stood for. None if a guard fails."""
        values: list[int] = []

        def total(terms: Polynomial) -> int:
            return sum(c * math.prod([values[number] for number in m]) for m, c in terms)

        def value(size: int) -> int:
            return total(size.terms) if isinstance(size, Size) else size

        try:
            for variable in self._variables:
                if variable.operator <= Operator.ELEMENT:
                    values.append(readings[variable.operands])
                else:
                    values.append(EVALUATE[variable.operator](*map(value, variable.operands)))
        except (ArithmeticError, ValueError):
            return None
        for variable, found in zip(self._variables, values, strict=True):
            if variable.replacement is not None and value(variable.replacement) != found:
                return None
        for part, guard in self._guards.items():
            if not guard.low <= (found := total(part)) <= guard.high or found in guard.excluded:
                return None
        return value
