"""The sizes of one plan: how each follows from a request, and what has been assumed of them.

A size is a polynomial in *variables*. A variable is read from the request, or is the result of an
operator that polynomials cannot express, such as a division that leaves a remainder.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from flatgraph.sizes import polynomials
from flatgraph.sizes.operators import EVALUATE, Operator
from flatgraph.sizes.polynomials import Polynomial
from flatgraph.sizes.symbolic import Bounds, Size

# What choices that must not depend on the example take an open size to be. It is an image's side.
_TYPICAL_SIZE = 224
_MOST_TERMS = 64  # past this, a sum or a product becomes a variable
_UNBOUNDED: Bounds = -math.inf, math.inf


@dataclass(eq=False, slots=True)
class Variable:
    operator: Operator
    operands: tuple[int, int]
    example: int
    typical: int
    bounds: Bounds
    depends_on: int  # a bit for itself, and for each variable behind it
    replacement: int | None = None  # what a guard has made it equal to


@dataclass(slots=True)
class Guard:
    """What the value of one polynomial must be."""

    low: float = -math.inf
    high: float = math.inf
    excluded: set[int] = field(default_factory=set)


def _allow(size: Size) -> None:
    pass


class Algebra:
    def __init__(self, on_pin: Callable[[Size], None] = _allow) -> None:
        """`on_pin` is told of a size before it is pinned, and may refuse by raising."""
        self.variables: list[Variable] = []
        self.guards: dict[Polynomial, Guard] = {}
        # Guards too: each variable here must equal its replacement.
        self.replaced = 0
        self.counts = 0  # a bit for each variable that `as_count` has marked
        self.on_pin = on_pin
        self._sizes: dict[Polynomial, Size] = {}
        self._results: dict[tuple[Operator, Polynomial, Polynomial], int] = {}

    def read(self, operator: Operator, array: int, index: int, example: int) -> int:
        """A size or an element of one of the request's arrays."""
        key = operator, _terms(array), _terms(index)
        if key not in self._results:
            bounds = (0, math.inf) if operator is Operator.AXIS else _UNBOUNDED
            self._results[key] = self._add(operator, array, index, example, _TYPICAL_SIZE, bounds)
        return normal(self._results[key])

    def size(self, terms: Polynomial) -> int:
        if not terms or not terms[-1][0]:
            return terms[0][1] if terms else 0
        if (found := self._sizes.get(terms)) is None:
            example = depends_on = 0
            for monomial, coefficient in terms:
                for number in monomial:
                    coefficient *= self.variables[number].example
                    depends_on |= self.variables[number].depends_on
                example += coefficient
            found = self._sizes[terms] = Size(self, terms, example, depends_on, len(self._sizes))
        return found

    def close(self) -> None:
        """Frees what only planning needs. Its sizes can then be told apart, and no more."""
        for size in self._sizes.values():
            size.results.clear()
        self.variables, self.guards, self._sizes, self._results = [], {}, {}, {}
        self.on_pin = _allow

    def typical(self, a: int) -> int:
        return sum(
            coefficient * math.prod(self.variables[number].typical for number in monomial)
            for monomial, coefficient in _terms(normal(a))
        )

    # Arithmetic. The operands are in normal form.

    def add(self, a: int, b: int) -> int:
        terms = polynomials.collected(_terms(a) + _terms(b))
        return self.size(terms) if len(terms) <= _MOST_TERMS else self.apply(Operator.ADD, a, b)

    def subtract(self, a: int, b: int) -> int:
        return self.add(a, self.size(polynomials.scaled(_terms(b), -1)))

    def multiply(self, a: int, b: int) -> int:
        p, q = _terms(a), _terms(b)
        if len(p) * len(q) > _MOST_TERMS:
            return self.apply(Operator.MULTIPLY, a, b)
        return self.size(polynomials.product(p, q))

    def floor_divide(self, a: int, b: int) -> int:
        if b == 0:
            raise ZeroDivisionError("integer division by zero")
        if isinstance(b := normal(b), Size):
            if not (terms := _terms(normal(a))):
                return 0
            if quotient := polynomials.exact_quotient(terms, b.terms):
                return self.size(quotient)
            (low, high), (least, most) = self.bounds(a), self.bounds(b)
            bounds = _UNBOUNDED
            if low >= 0 and least > 0:
                bounds = 0 if most == math.inf else low // most, _floor(high, int(least))
            return self.apply(Operator.FLOOR_DIVIDE, a, b, bounds)
        if b < 0:
            return self.floor_divide(-a, -b)
        terms = _terms(normal(a))
        whole = tuple((m, c // b) for m, c in terms if c % b == 0 or not m)
        rest = polynomials.collected((m, c if m else c % b) for m, c in terms if c % b)
        return self.add(self.size(polynomials.collected(whole)), self._fraction(rest, b))

    def _fraction(self, terms: Polynomial, divisor: int) -> int:
        """Of a polynomial in which no term is a multiple of the divisor."""
        if not isinstance(a := self.size(terms), Size):
            return 0
        part, scale, shift = polynomials.primitive_part(terms)
        if scale < 0:
            return -((-a + divisor - 1) // divisor)
        if (common := math.gcd(scale, divisor)) > 1:
            return (self.size(part) * (scale // common) + shift // common) // (divisor // common)
        inner = self._as_variable(part) if scale == 1 else None
        if inner and inner.operator is Operator.FLOOR_DIVIDE:
            top, bottom = inner.operands
            if not isinstance(bottom, Size):  # (x // 2) // 2 is x // 4
                return (top + shift * bottom) // (bottom * divisor)
        low, high = (_floor(bound, divisor) for bound in self.bounds(a))
        return (
            int(low) if low == high else self.apply(Operator.FLOOR_DIVIDE, a, divisor, (low, high))
        )

    def maximum(self, a: int, b: int) -> int:
        low, high = self.bounds(a - b)
        if low >= 0 or high <= 0:
            return a if low >= 0 else b
        (p, q), (r, s) = self.bounds(a), self.bounds(b)
        a, b = sorted((a, b), key=_terms)
        return self.apply(Operator.MAXIMUM, a, b, (max(p, r), max(q, s)))

    def at_least(self, a: int, b: int) -> int:
        low, high = self.bounds(a - b)
        if low >= 0 or high < 0:
            return int(low >= 0)
        return self.apply(Operator.AT_LEAST, a, b, (0, 1))

    def apply(self, operator: Operator, a: int, b: int, bounds: Bounds = _UNBOUNDED) -> int:
        a, b, evaluate = normal(a), normal(b), EVALUATE[operator]
        if not isinstance(a, Size) and not isinstance(b, Size):
            return evaluate(a, b)
        key = operator, _terms(a), _terms(b)
        if key not in self._results:
            example = evaluate(_example(a), _example(b))
            try:
                typical = evaluate(self.typical(a), self.typical(b))
            except (ArithmeticError, ValueError):  # the graph cannot run on typical sizes
                typical = 1
            self._results[key] = self._add(operator, a, b, example, typical, bounds)
        return normal(self._results[key])

    def _add(
        self, operator: Operator, a: int, b: int, example: int, typical: int, bounds: Bounds
    ) -> int:
        number = len(self.variables)
        depends_on = 1 << number | _dependencies(a) | _dependencies(b)
        self.variables.append(Variable(operator, (a, b), example, typical, bounds, depends_on))
        return self.size((((number,), 1),))

    # Comparisons. Each gives the example's answer, and adds a guard unless that is already sure.

    def bounds(self, a: int) -> Bounds:
        if not isinstance(a := normal(a), Size):
            return a, a
        part, scale, shift = polynomials.primitive_part(a.terms)
        low, high = self._bounds_of_part(part)
        ends = low * scale + shift, high * scale + shift
        return min(ends), max(ends)

    def is_at_least(self, a: int, b: int) -> bool:
        if not isinstance(difference := normal(a - b), Size):
            return difference >= 0
        holds = difference.example >= 0
        self._assume(difference, *((0, math.inf) if holds else (-math.inf, -1)))
        return holds

    def is_equal(self, a: int, b: int) -> bool:
        if not isinstance(difference := normal(a - b), Size):
            return difference == 0
        if difference.example == 0:
            self._assume(difference, 0, 0)
            return True
        part, scale, shift = polynomials.primitive_part(difference.terms)
        (low, high), (value, remainder) = self._bounds_of_part(part), divmod(-shift, scale)
        if not remainder and value in (low, high):
            self._assume(self.size(part), low + (value == low), high - (value == high))
        elif not remainder and low < value < high:
            self.guards.setdefault(part, Guard()).excluded.add(value)
        return False

    def pin(self, a: Size) -> int:
        if isinstance(open_size := normal(a), Size):
            low, high = self.bounds(open_size)
            if low != high:
                self.on_pin(open_size)
                self._assume(open_size, a.example, a.example)
        return a.example

    def _assume(self, a: int, low: float, high: float) -> None:
        if not isinstance(a := normal(a), Size):
            return
        part, scale, shift = polynomials.primitive_part(a.terms)
        low, high = (low - shift, high - shift) if scale > 0 else (shift - high, shift - low)
        low, high = -_floor(-low, abs(scale)), _floor(high, abs(scale))
        least, most = self._bounds_of_part(part)
        if low <= least and most <= high:
            return
        low, high = max(low, least), min(high, most)
        if low != high or not self._solve(part, int(low)):
            guard = self.guards.setdefault(part, Guard())
            guard.low, guard.high = (
                low if low > least else guard.low,
                high if high < most else guard.high,
            )

    def _solve(self, part: Polynomial, value: int) -> bool:
        """Replaces one of its variables, so that sizes which a graph needs equal are the same."""
        for monomial, coefficient in reversed(part):
            others = self.size(tuple(term for term in part if term[0] != monomial))
            bit = 1 << monomial[0]
            if len(monomial) == abs(coefficient) == 1 and not _dependencies(others) & bit:
                break
        else:
            return False
        variable = self.variables[monomial[0]]
        variable.replacement = replacement = (value - others) * coefficient
        self.replaced |= bit
        stale = [p for p in self.guards if _dependencies(self.size(p)) & bit]
        for size, guard in [(self.size(p), self.guards.pop(p)) for p in stale]:
            self._assume(size, guard.low, guard.high)
            for excluded in guard.excluded:
                self.is_equal(size, excluded)
        self._assume(replacement, *variable.bounds)
        return True

    def renewed(self, a: Size) -> int:
        """Without the variables that have been replaced."""
        return sum(c * math.prod(map(self._renewed_variable, m)) for m, c in a.terms)

    def _renewed_variable(self, number: int) -> int:
        variable = self.variables[number]
        if variable.replacement is not None:
            return normal(variable.replacement)
        if not variable.depends_on & self.replaced:
            return self.size((((number,), 1),))
        a, b = map(normal, variable.operands)
        if variable.operator is Operator.FLOOR_DIVIDE:
            return a // b
        if variable.operator is Operator.MAXIMUM:
            return self.maximum(a, b)
        return self.apply(
            variable.operator, a, b, (0, 1) if variable.bounds == (0, 1) else _UNBOUNDED
        )

    def _as_variable(self, part: Polynomial) -> Variable | None:
        (monomial, coefficient), *others = part
        is_one = not others and len(monomial) == coefficient == 1
        return self.variables[monomial[0]] if is_one else None

    def _bounds_of_part(self, part: Polynomial) -> Bounds:
        if variable := self._as_variable(part):
            low, high = variable.bounds
        else:
            low = high = 0
            for monomial, coefficient in part:
                factors = (self._bounds_of_part((((number,), 1),)) for number in monomial)
                least, most = _product_bounds(coefficient, factors)
                low, high = low + least, high + most
        guard = self.guards.get(part)
        return (max(low, guard.low), min(high, guard.high)) if guard else (low, high)


def normal(a: int) -> int:
    """An `int` once guards leave it one value."""
    return a.normal() if isinstance(a, Size) else a


def _terms(a: int) -> Polynomial:
    return a.terms if isinstance(a, Size) else (((), a),) if a else ()


def _example(a: int) -> int:
    return a.example if isinstance(a, Size) else a


def _dependencies(a: int) -> int:
    return a.depends_on if isinstance(a, Size) else 0


def _floor(bound: float, divisor: int) -> float:
    return bound if isinstance(bound, float) else bound // divisor  # a float is an infinity


def _product_bounds(coefficient: int, factors: Iterable[Bounds]) -> Bounds:
    bounds: Bounds = coefficient, coefficient
    for factor in factors:
        corners = [a * b if a and b else 0 for a in bounds for b in factor]
        bounds = min(corners), max(corners)
    return bounds
