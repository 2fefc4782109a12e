"""Polynomials with integer coefficients: the normal form in which `B * S // B` is `S`."""

import math
from collections.abc import Iterable
from typing import TypeAlias

Monomial: TypeAlias = tuple[int, ...]  # the numbers of its variables, in rising order
# Sorted, with no coefficient of 0. So a constant term comes first.
Polynomial: TypeAlias = tuple[tuple[Monomial, int], ...]


def collected(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    return tuple(sorted(term for term in sums.items() if term[1]))


def scaled(p: Polynomial, factor: int) -> Polynomial:
    return tuple([(monomial, coefficient * factor) for monomial, coefficient in p])


def product(p: Polynomial, q: Polynomial) -> Polynomial:
    return collected((tuple(sorted(m + n)), a * b) for m, a in p for n, b in q)


def exact_quotient(p: Polynomial, q: Polynomial) -> Polynomial | None:
    """By long division. None if it leaves a remainder, or makes more terms than it began with."""
    leading, factor = max(q, key=_rank)
    quotient: list[tuple[Monomial, int]] = []
    for _ in range(len(p)):
        monomial, coefficient = max(p, key=_rank)
        rest = list(monomial)
        for variable in leading:
            if variable not in rest:
                return None
            rest.remove(variable)
        if coefficient % factor:
            return None
        quotient.append((tuple(rest), coefficient // factor))
        if not (p := collected(p + product(((tuple(rest), -(coefficient // factor)),), q))):
            return collected(quotient)
    return None


def primitive_part(p: Polynomial) -> tuple[Polynomial, int, int]:
    """`q`, `scale` and `shift` such that p is `q * scale + shift`. Like polynomials share a q."""
    shift, terms = (0, p) if p[0][0] else (p[0][1], p[1:])
    scale = math.gcd(*(coefficient for _, coefficient in terms))
    scale = scale if terms[-1][1] > 0 else -scale
    return tuple([(m, coefficient // scale) for m, coefficient in terms]), scale, shift


def _rank(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
    return len(term[0]), term[0][::-1]
