"""For a rule that must look at its data, but whose result's type is known without it."""

from collections.abc import Callable
from dataclasses import dataclass

from flatgraph.ir.types import Array, TensorType
from flatgraph.ops.primitive import Primitive
from flatgraph.trace.tensor import Tensor, Trace, active_trace, apply, constant


@dataclass(frozen=True)
class _Deferred(Primitive):
    rule: Callable[..., Tensor]
    type: TensorType
    memory_limit: int

    def infer(self, *operands: TensorType) -> TensorType:
        return self.type

    def evaluate(self, *operands: Array) -> Array:
        with Trace(self.memory_limit).active():
            return self.rule(*map(constant, operands)).value()


def numpy_step(rule: Callable[..., Tensor], type: TensorType, *operands: Tensor) -> Tensor:
    """`rule(*operands)`, as one step of the tape, so that a loop around it stays compiled."""
    if all(operand.constant is not None for operand in operands):
        return rule(*operands)
    return apply(_Deferred(rule, type, active_trace().memory_limit), *operands)
