"""Sizes that stay open while a graph is planned, so that one plan serves every shape.

A `Size` stands in for an `int`, and has an example value: that of the request being planned.
Arithmetic on it is recorded. A comparison gives the example's answer, and adds a *guard*: the plan
then serves only shapes that answer alike. Anything else that reads it, such as `range` or NumPy,
*pins* it, which is a guard that it equals the example. So code that knows nothing of sizes stays
right, and only makes a plan less general.

Code that merely chooses the quicker of two right ways should add no guard. It uses `same`,
`smaller`, `larger`, `select` and `typical`.
"""

from flatgraph.sizes.algebra import Algebra
from flatgraph.sizes.conditions import Conditions
from flatgraph.sizes.functions import (
    all_same,
    as_count,
    at_least,
    concrete,
    example,
    formula,
    is_count,
    is_symbolic,
    is_zero,
    larger,
    map_sizes,
    same,
    select,
    smaller,
    surely_at_least,
    typical,
)
from flatgraph.sizes.symbolic import Real, Size

__all__ = [
    "Algebra",
    "Conditions",
    "Real",
    "Size",
    "all_same",
    "as_count",
    "at_least",
    "concrete",
    "example",
    "formula",
    "is_count",
    "is_symbolic",
    "is_zero",
    "larger",
    "map_sizes",
    "same",
    "select",
    "smaller",
    "surely_at_least",
    "typical",
]
