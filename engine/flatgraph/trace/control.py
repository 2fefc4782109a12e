"""Branches, loops and calls.

Their blocks are closed: whatever they use from outside, weights included, comes in as an operand.
Where shapes stay fixed they trace to a `Choice` or a `Loop`, which run inside the tape.
"""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from flatgraph.errors import CancelledError, DeadlineExceededError, Error, InvalidArgumentError
from flatgraph.ir.block import Block, Node
from flatgraph.ir.types import BOOL, Array, TensorType
from flatgraph.ops.primitive import Primitive
from flatgraph.trace.interpreter import Interpreter, blaming
from flatgraph.trace.operations import (
    LoadedBlock,
    LoadedNode,
    Operation,
    Pruner,
    Symbol,
    free_symbols,
)
from flatgraph.trace.tensor import Tensor, TracedBlock, ValueNeeded

# Each finds one more link of a chain of loop variables, and walks the whole body to do so.
_MOST_EXACT_ATTEMPTS = 8


class PredicateNeeded(ValueNeeded):
    """The branches cannot share one plan, but each can have its own once this value is known."""

    def __init__(self, predicate: Tensor) -> None:
        self.predicate = predicate


class _Control(Primitive):
    """Made whole by tracing its blocks, and always lowered, so neither method is ever called."""

    @property
    def has_effect(self) -> bool:
        return any(node.op.has_effect for block in vars(self).values() for node in block.nodes)

    def infer(self, *operands: TensorType) -> TensorType:
        raise NotImplementedError

    def evaluate(self, *operands: Array) -> Array:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Choice(_Control):
    """Operands: the predicate, then the inputs of both blocks."""

    if_true: TracedBlock
    if_false: TracedBlock


@dataclass(frozen=True, eq=False)
class Loop(_Control):
    """Operands: the inputs of both blocks. The body's outputs replace the leading ones."""

    condition: TracedBlock
    body: TracedBlock


@dataclass(frozen=True)
class If(Operation):
    """Operands: the predicate, then the inputs of whichever branch runs."""

    if_true: LoadedBlock
    if_false: LoadedBlock

    @property
    def blocks(self) -> tuple[LoadedBlock, ...]:
        return self.if_true, self.if_false

    def expand(self, interpreter: Interpreter, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        sources = interpreter.trace.sources
        with blaming(sources):
            predicate = _as_predicate(operands[0])
        if predicate.constant is not None:
            return interpreter.run(
                self.if_true if predicate.value() else self.if_false, operands[1:]
            )
        inputs = [x if x.constant else Tensor(x.type) for x in operands[1:]]
        try:
            yes, no = (_trace_block(interpreter, block, inputs) for block in self.blocks)
        except ValueNeeded:
            raise PredicateNeeded(operands[0]) from None
        if _types(yes.outputs) != _types(no.outputs):
            raise PredicateNeeded(operands[0])
        results = _like(yes.outputs)
        interpreter.trace.nodes.append(
            Node(Choice(yes, no), (predicate, *operands[1:]), results, sources)
        )
        return results

    def narrowed(self, node: LoadedNode, needed: Collection[Symbol], pruner: Pruner) -> LoadedNode:
        kept = [index for index, symbol in enumerate(node.outputs) if symbol in needed]
        blocks = [pruner.block(block, kept) for block in self.blocks]
        operands, (yes, no) = _closed(blocks, node.inputs[1:], (), pruner.given)
        return Node(
            If(yes, no),
            (node.inputs[0], *operands),
            tuple(node.outputs[i] for i in kept),
            node.sources,
        )


@dataclass(frozen=True)
class While(Operation):
    """Both blocks take all the operands. The body's outputs replace the leading ones."""

    condition: LoadedBlock
    body: LoadedBlock

    @property
    def blocks(self) -> tuple[LoadedBlock, ...]:
        return self.condition, self.body

    def expand(self, interpreter: Interpreter, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        sources, count = interpreter.trace.sources, len(self.body.outputs)
        if not interpreter.trace.is_planning:
            state = list(operands)
            while True:
                (test,) = interpreter.run(self.condition, state)
                with blaming(sources):
                    if not _as_predicate(test).value():
                        return state[:count]
                state[:count] = interpreter.run(self.body, state)
        # A loop is never folded, even over constants: it may be long, or endless.
        inputs = [
            *_like(operands[:count]),
            *(x if x.constant else Tensor(x.type) for x in operands[count:]),
        ]
        condition = _trace_block(interpreter, self.condition, inputs, is_test=True)
        body = _trace_block(interpreter, self.body, inputs)
        if _types(body.outputs) != _types(operands[:count]):
            raise ValueNeeded
        results = _like(body.outputs)
        interpreter.trace.nodes.append(
            Node(Loop(condition, body), tuple(operands), results, sources)
        )
        return results

    def narrowed(self, node: LoadedNode, needed: Collection[Symbol], pruner: Pruner) -> LoadedNode:
        condition = pruner.block(self.condition, [0])
        count, kept = (
            len(node.outputs),
            {i for i, symbol in enumerate(node.outputs) if symbol in needed},
        )
        kept.update(index for index in _read_inputs(condition) if index < count)
        for (
            attempt
        ) in itertools.count():  # a variable is needed if the next value of a needed one reads it
            body = pruner.block(self.body, sorted(kept))
            read = {index for index in _read_inputs(body) if index < count}
            if read <= kept:
                break
            kept |= read
            if attempt >= _MOST_EXACT_ATTEMPTS:
                kept = _variables_behind(self.body, kept, pruner.given)
        operands, (condition, body) = _closed([condition, body], node.inputs, kept, pruner.given)
        return Node(
            While(condition, body),
            operands,
            tuple(node.outputs[i] for i in sorted(kept)),
            node.sources,
        )


@dataclass(frozen=True)
class Call(Operation):
    block: LoadedBlock

    @property
    def blocks(self) -> tuple[LoadedBlock, ...]:
        return (self.block,)

    def expand(self, interpreter: Interpreter, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        return interpreter.run(self.block, operands[: len(self.block.inputs)])

    def narrowed(self, node: LoadedNode, needed: Collection[Symbol], pruner: Pruner) -> LoadedNode:
        kept = [index for index, symbol in enumerate(node.outputs) if symbol in needed]
        operands, (block,) = _closed([pruner.block(self.block, kept)], node.inputs, (), ())
        awaited = node.inputs[len(self.block.inputs) :]
        return Node(
            Call(block), operands + awaited, tuple(node.outputs[i] for i in kept), node.sources
        )


def _as_predicate(x: Tensor) -> Tensor:
    if x.size != 1:
        raise InvalidArgumentError(f"a condition must have one element, not {x.type}")
    return x.astype(BOOL)


def _types(tensors: Sequence[Tensor]) -> list[TensorType]:
    return [tensor.type for tensor in tensors]


def _like(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """New tensors of unknown value. An empty one has only one value."""
    return tuple(Tensor(x.type) if x.size else x for x in tensors)


def _trace_block(
    interpreter: Interpreter, block: LoadedBlock, inputs: Sequence[Tensor], is_test: bool = False
) -> TracedBlock:
    trace = interpreter.trace
    outer, trace.nodes = trace.nodes, []
    interpreter.depth += 1
    try:
        outputs = interpreter.run(block, inputs)
        if is_test:
            outputs = [_as_predicate(outputs[0])]
        return Block(tuple(inputs), tuple(trace.nodes), tuple(outputs))
    except (DeadlineExceededError, CancelledError):
        raise
    except (Error, ValueNeeded):
        # The block may never run, and then its faults do not count. If it does, they come again.
        raise ValueNeeded from None
    finally:
        trace.nodes = outer
        interpreter.depth -= 1


def _read_inputs(block: LoadedBlock) -> set[int]:
    read = free_symbols(block.nodes, block.outputs)
    return {index for index, symbol in enumerate(block.inputs) if symbol in read}


def _variables_behind(body: LoadedBlock, wanted: set[int], given: Collection[Symbol]) -> set[int]:
    """In one walk, which takes each result of an inner branch or loop to need all its operands."""
    producers = {s: node for node in body.nodes for s in node.outputs if s not in given}
    positions = {symbol: index for index, symbol in enumerate(body.inputs[: len(body.outputs)])}
    found, visited = set(wanted), set()
    frontier = [body.outputs[index] for index in wanted]
    while frontier:
        symbol = frontier.pop()
        if symbol in positions and positions[symbol] not in found:
            found.add(positions[symbol])
            frontier.append(body.outputs[positions[symbol]])
        elif symbol in producers and producers[symbol] not in visited:
            visited.add(producers[symbol])
            frontier += producers[symbol].inputs
    return found


def _closed(
    blocks: Sequence[LoadedBlock],
    operands: Sequence[Symbol],
    always: Collection[int],
    given: Collection[Symbol],
) -> tuple[tuple[Symbol, ...], list[LoadedBlock]]:
    """Drops the operands that no block reads, and adds the fed values that lie inside one."""
    kept = sorted({*always, *(index for block in blocks for index in _read_inputs(block))})
    inner = (s for b in blocks for s in b.use_counts() if s in given and s not in b.inputs)
    fed = tuple(dict.fromkeys(inner))
    closed = [replace(b, inputs=(*(b.inputs[index] for index in kept), *fed)) for b in blocks]
    return (*(operands[index] for index in kept), *fed), closed
