"""Ops that exist to be waited for."""

from flatgraph.formats.samediff.rules.registry import Arguments, custom
from flatgraph.ir.types import BOOL
from flatgraph.trace import functions as fn
from flatgraph.trace.assertions import asserted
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
    first = fn.slice_axis(fn.reshape(condition, [condition.size]), 0, 0, 1)
    return asserted(first.astype(BOOL), data, _MOST_SHOWN)
