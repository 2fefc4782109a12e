"""The nodes of a loaded graph, where nothing has a shape yet."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from flatgraph.errors import InvalidArgumentError, UnsupportedError
from flatgraph.ir.block import Block, Node
from flatgraph.ir.constant import Constant
from flatgraph.ir.types import BOOL
from flatgraph.trace.tensor import Tensor

if TYPE_CHECKING:
    from flatgraph.trace.interpreter import Interpreter


@dataclass(frozen=True, eq=False, slots=True)
class Symbol:
    """A value of a loaded graph. Its `default`, a weight say, stands in unless it is fed."""

    name: str
    default: Constant | None = None


class Operation(ABC):
    @abstractmethod
    def expand(self, interpreter: "Interpreter", operands: Sequence[Tensor]) -> Sequence[Tensor]:
        """Apply this to tensors, whose shapes are known and whose values may be."""

    @property
    def blocks(self) -> "tuple[LoadedBlock, ...]":
        return ()


LoadedNode: TypeAlias = Node[Operation, Symbol]
LoadedBlock: TypeAlias = Block[Operation, Symbol]


@dataclass(frozen=True)
class Composite(Operation):
    """An op of some format, as a function of tensors."""

    rule: Callable[..., Sequence[Tensor]]

    def expand(self, interpreter: "Interpreter", operands: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.rule(*operands)


@dataclass(frozen=True)
class Missing(Operation):
    """An op that we lack. It blocks only the outputs that need it."""

    name: str

    def expand(self, interpreter: "Interpreter", operands: Sequence[Tensor]) -> Sequence[Tensor]:
        raise UnsupportedError("this op is not supported")


# The blocks of `If` and `While` are closed: whatever they use from outside, weights included,
# comes in as an operand. That keeps pruning and replacement blind to nesting.


@dataclass(frozen=True)
class If(Operation):
    """Operands: the predicate, then the inputs of whichever branch runs."""

    if_true: LoadedBlock
    if_false: LoadedBlock

    @property
    def blocks(self) -> tuple[LoadedBlock, ...]:
        return self.if_true, self.if_false

    def expand(self, interpreter: "Interpreter", operands: Sequence[Tensor]) -> Sequence[Tensor]:
        branch = self.if_true if is_true(operands[0]) else self.if_false
        return interpreter.run(branch, operands[1:])


@dataclass(frozen=True)
class While(Operation):
    """Both blocks take all the operands. The body's outputs replace the leading ones."""

    condition: LoadedBlock
    body: LoadedBlock

    @property
    def blocks(self) -> tuple[LoadedBlock, ...]:
        return self.condition, self.body

    def expand(self, interpreter: "Interpreter", operands: Sequence[Tensor]) -> Sequence[Tensor]:
        state = list(operands)
        for operand in state:
            operand.value()  # a loop is run, never unrolled into a trace
        count = len(self.body.outputs)
        while is_true(interpreter.run(self.condition, state)[0]):
            state[:count] = interpreter.run(self.body, state)
        return state[:count]


def is_true(predicate: Tensor) -> bool:
    if predicate.size != 1:
        raise InvalidArgumentError(f"a condition must have one element, not {predicate.type}")
    return bool(predicate.astype(BOOL).value())


def nested_nodes(nodes: Sequence[LoadedNode]) -> Iterator[LoadedNode]:
    """The nodes, and all those inside their blocks."""
    for node in nodes:
        yield node
        for block in node.op.blocks:
            yield from nested_nodes(block.nodes)
