"""Ops that exist to be waited for."""

from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import BOOL
from flatgraph.trace.operations import NO_VALUE
from flatgraph.trace.tensor import Tensor

_MOST_SHOWN = 3


@custom("noop")
def noop(a: Arguments, *inputs: Tensor) -> Tensor:
    return Tensor.holding(NO_VALUE)


@custom("expose", "Enter", "enter")
def expose(a: Arguments, *inputs: Tensor) -> tuple[Tensor, ...]:
    return inputs


@custom("Assert", compiled=False, reads_operands=False)
def assertion(a: Arguments, condition: Tensor, *data: Tensor) -> Tensor:
    if not condition.astype(BOOL).value().flat[:1].all():
        shown = " ".join(str(item) for x in data for item in x.value().flat[:_MOST_SHOWN])
        raise InvalidArgumentError(
            f"the assertion failed: {quoted(shown)}", redacted="the assertion failed"
        )
    return Tensor.holding(NO_VALUE)
