"""One untimed run, on plans of its own, that finds each node's shapes, work and fate.

The plans are made as the timed ones are, with two additions. Each primitive that does arithmetic
gets a label among its sources, which the passes carry to whichever step ends up doing it. And
each stretch of steps between jumps begins with a counter, so that loops and branches count as
they really ran.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from flatgraph.ir.block import Node, Source
from flatgraph.ir.types import ABSENT, INT64, Array
from flatgraph.kernels.counter import CounterKernel
from flatgraph.limits import DEFAULT_PLAN_LIMIT, DEFAULT_PLAN_MEMORY_LIMIT
from flatgraph.ops import pieces
from flatgraph.ops.elementwise import Map
from flatgraph.plan.planner import Plan
from flatgraph.plan.steps import (
    Call,
    Grid,
    Jump,
    KernelStep,
    Label,
    MoveCursors,
    NumpyStep,
    Step,
    Work,
)
from flatgraph.profiling.flops import count_flops, count_rule_flops, total
from flatgraph.profiling.profile import Status
from flatgraph.runtime.compiled import CompiledBackend
from flatgraph.runtime.planning import StageMaker
from flatgraph.runtime.plans import PlanCache
from flatgraph.sizes import example
from flatgraph.trace.control import Choice, Loop
from flatgraph.trace.deadline import Deadline
from flatgraph.trace.interpreter import Interpreter
from flatgraph.trace.operations import LoadedNode
from flatgraph.trace.scans import Scan
from flatgraph.trace.sequences import known_list
from flatgraph.trace.tensor import Tensor, TracedBlock, TracedNode, holding
from flatgraph.trace.trace import Trace


@dataclass
class Finding:
    status: Status = "skipped"
    input_types: tuple[str, ...] = ()
    output_types: tuple[str, ...] = ()
    flops: int | None = 0
    repeats: int = 0
    fused_into: Source | None = None


@dataclass
class _Piece:
    """A step, or all that one node does in NumPy between stages. The first source has its time."""

    sources: tuple[Source, ...]
    in_numpy: bool
    flops: int | None  # of a step, each time; in NumPy, in all
    count: Array
    is_step: bool = True


class Survey(StageMaker):
    """Run its `backend` once, and then read its `findings`."""

    def __init__(self, timed: StageMaker) -> None:
        super().__init__(timed.threads, timed.precision, timed.limits, ())
        self.backend = CompiledBackend(
            self, PlanCache(DEFAULT_PLAN_LIMIT, DEFAULT_PLAN_MEMORY_LIMIT)
        )
        self.constants = timed.constants  # so that no weight is packed again
        self.stages = 0
        self.seen: dict[Source, Finding] = {}
        self._pieces: list[_Piece] = []
        self._in_numpy: dict[LoadedNode, _Piece] = {}
        self._labels: dict[Source, int | None] = {}

    def findings(self) -> tuple[dict[Source, Finding], list[Source]]:
        """For the nodes that were reached; and those that took time, in the order they began."""
        found = self.seen
        for piece in self._pieces:
            for source in piece.sources:
                found.setdefault(source, Finding()).status = "skipped"
        order: dict[Source, None] = {}
        for piece in self._pieces:
            if not (count := int(piece.count[0])):
                continue
            carrier, *others = piece.sources
            order[carrier], own = None, found[carrier]
            own.status = "numpy" if piece.in_numpy or own.status == "numpy" else "compiled"
            own.fused_into, own.repeats = None, max(own.repeats, count)
            work = piece.flops and piece.flops * (count if piece.is_step else 1)
            own.flops = total((own.flops, work))
            for other in (found[source] for source in others):
                if other.status == "skipped":
                    other.status, other.fused_into, other.repeats = "fused", carrier, count
        return found, list(order)

    def note_numpy(self, node: LoadedNode, operands: Sequence[Tensor], run: Trace) -> None:
        if (piece := self._in_numpy.get(node)) is None:
            piece = _Piece(node.sources[:1], True, 0, np.zeros(1, INT64), is_step=False)
            self._in_numpy[node] = piece
            self._pieces.append(piece)
        piece.count += 1
        if piece.flops is not None:
            piece.flops = total((piece.flops, count_rule_flops(node, operands, run)))

    def interpreter(self, trace: Trace, deadline: Deadline) -> Interpreter:
        return _Watcher(trace, deadline, self)

    def make_plan(self, traced: TracedBlock) -> Plan:
        plan = super().make_plan(self._labelled(traced))
        plan.schedule.steps = list(self._counted(plan.schedule.steps))
        self.stages += 1
        return plan

    def _labelled(self, block: TracedBlock) -> TracedBlock:
        return replace(block, nodes=tuple(map(self._with_label, block.nodes)))

    def _with_label(self, node: TracedNode) -> TracedNode:
        pieces.spend()
        op = node.op
        if isinstance(op, Choice):
            return replace(node, op=Choice(*map(self._labelled, (op.if_true, op.if_false))))
        if isinstance(op, Loop):
            return replace(node, op=Loop(*map(self._labelled, (op.condition, op.body))))
        if isinstance(op, Scan):
            return replace(node, op=replace(op, body=self._labelled(op.body)))
        flops = count_flops(node)
        flops = flops if flops is None else example(flops)
        if flops == 0 or not node.sources:
            return node
        label = replace(node.sources[0])
        self._labels[label] = flops
        return replace(node, sources=(*node.sources, label))

    def _counted(self, steps: Sequence[Step]) -> Iterator[Step]:
        count = None
        for step in steps:
            if isinstance(step, Label | Jump | MoveCursors):
                count = None
            elif step.node.sources:
                if count is None:
                    count = np.zeros(1, INT64)
                    call = Call(CounterKernel(), (holding(count),), ())
                    yield KernelStep(Grid(1, 1, 1, 1, 0), (call,), Node(Map(()), (), (), ()))
                self._pieces.append(self._piece(step, count))
            yield step

    def _piece(self, step: Work, count: Array) -> _Piece:
        labels = [source for source in step.node.sources if source in self._labels]
        flops = total(self._labels[label] for label in labels)
        self._labels |= dict.fromkeys(labels, 0)  # a primitive may become several steps
        if isinstance(step.node.op, Loop):
            flops = None  # a loop over single numbers, whose kernel makes its trips unseen
        sources = tuple(source for source in step.node.sources if source not in self._labels)
        return _Piece(sources, isinstance(step, NumpyStep), flops, count)


class _Watcher(Interpreter):
    def __init__(self, trace: Trace, deadline: Deadline, survey: Survey) -> None:
        super().__init__(trace, deadline)
        self._survey = survey

    def expand(self, node: LoadedNode, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        seen, is_planning = self._survey.seen, self.trace.is_planning
        mark = len(seen)
        try:
            results = super().expand(node, operands)
        except Exception:
            while len(seen) > mark:  # inside a loop or a branch that could not be traced
                seen.popitem()
            raise
        if node.sources:
            is_folded = is_planning and all(x.is_known for x in results)
            status: Status = "folded" if is_folded else "free"
            first, *others = node.sources
            seen[first] = Finding(status, _type_texts(operands), _type_texts(results))
            for source in others:
                seen.setdefault(source, Finding(status))
            if not is_planning and not node.op.blocks:
                self._survey.note_numpy(node, operands, self.trace)
        return results


def _type_texts(tensors: Sequence[Tensor]) -> tuple[str, ...]:
    return tuple(
        "list" if x.dtype.hasobject and known_list(x) is not None else str(x.type)
        for x in tensors
        if x.dtype != ABSENT
    )
