"""Which function lowers each primitive."""

from collections.abc import Callable
from typing import TypeVar

from flatgraph.ops.primitive import Primitive

# Each takes the schedule, the node and its op, and says whether it had a kernel for them.
LOWERINGS: dict[type[Primitive], Callable[..., bool]] = {}

_Lowering = TypeVar("_Lowering", bound=Callable[..., bool])


def lowers(*primitives: type[Primitive]) -> Callable[[_Lowering], _Lowering]:
    def register(lowering: _Lowering) -> _Lowering:
        LOWERINGS.update(dict.fromkeys(primitives, lowering))
        return lowering

    return register
