"""What the formats' Assert ops do."""

from collections.abc import Sequence

from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.trace.operations import NO_VALUE
from flatgraph.trace.tensor import Tensor, ValueNeeded


def asserted(condition: Tensor, data: Sequence[Tensor], most_shown: int) -> Tensor:
    """The condition is one bool. If it follows from sizes, it becomes a guard of the plan."""
    holds = condition.elements() if condition.is_known else None
    if holds is None:
        raise ValueNeeded
    if holds.all():
        return Tensor.holding(NO_VALUE)
    if any(x.constant is None for x in data):
        raise ValueNeeded
    shown = " ".join(str(item) for x in data for item in x.value().flat[:most_shown])
    raise InvalidArgumentError(
        f"the assertion failed: {quoted(shown)}", redacted="the assertion failed"
    )
