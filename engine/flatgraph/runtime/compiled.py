"""The compiled back end: plans on first sight of some shapes, and runs them from a cache."""

import time
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from flatgraph.ir.block import Block
from flatgraph.ir.constant import Constant, ConstantPool, buffer_of
from flatgraph.ir.turns import Turns
from flatgraph.ir.types import ABSENT, STRING, Array, Precision, TensorType
from flatgraph.kernels.target import host_target
from flatgraph.limits import RunLimits
from flatgraph.ops import pieces
from flatgraph.plan.planner import Plan, make_plan
from flatgraph.plan.stages import Sequel, trace_stage
from flatgraph.plan.steps import owner
from flatgraph.result import Result, TimedNodes
from flatgraph.runtime.host import shared_host
from flatgraph.runtime.plans import PlanCache, Stage, bytes_of, ticks
from flatgraph.runtime.program import Program
from flatgraph.runtime.reference import sources_of
from flatgraph.trace.deadline import Deadline
from flatgraph.trace.interpreter import Interpreter
from flatgraph.trace.lists import is_output
from flatgraph.trace.operations import LoadedBlock, Symbol
from flatgraph.trace.randomness import Randomness
from flatgraph.trace.tensor import Tensor, Trace, TracedBlock, holding

_NODE_BYTES = 200  # roughly, in a stage's tables and its sequel


class CompiledBackend:
    def __init__(
        self,
        threads: int,
        precision: Precision,
        limits: RunLimits,
        plans: PlanCache,
        weights: Iterable[Constant],
    ) -> None:
        self.plans = plans
        self._threads = threads
        self._precision = precision
        self._limits = limits
        self._host = shared_host()
        self._target = host_target()
        buffers = (buffer_of(weight.array) for weight in weights if weight.is_settled)
        self._weight_buffers = weakref.WeakValueDictionary({id(x): x for x in buffers})
        self._constants = ConstantPool()
        self._stages = plans.stages
        self._planning = Turns()

    def plan(
        self,
        key: Hashable,
        extract: Callable[[Any, Deadline], LoadedBlock],
        inputs: list[Array],
        deadline: Deadline,
    ) -> tuple[Stage, float]:
        """The first stage, and the seconds spent on it."""
        deadline.check()
        with pieces.metered(lambda _: deadline.check()):
            block = extract(key, deadline)
        return self._plan(key, block, dict(zip(block.inputs, inputs, strict=True)), None, deadline)

    def run(
        self,
        key: Hashable,
        extract: Callable[[Any, Deadline], LoadedBlock],
        inputs: list[Array],
        deadline: Deadline,
        seed: int | None,
    ) -> Result:
        """`extract` makes the block from `key`, which must also decide the types of its inputs."""
        planning = 0.0
        stage = self._stages.get(key)
        if stage is None:
            stage, planning = self.plan(key, extract, inputs, deadline)
        stage.last_use = next(ticks)
        timers = np.zeros(len(stage.timers) + 1, np.int64)  # the last takes copies of outputs
        randomness = Randomness(seed) if stage.sequel or stage.program.numpy_sources else None
        outputs = stage.program.run(inputs, timers, deadline, randomness)
        if stage.sequel is not None:
            values = dict(zip(stage.inputs, inputs, strict=True))
            while stage.sequel is not None:
                values = self._run_in_numpy(
                    stage, stage.sequel, values, outputs, timers, deadline, randomness
                )
                outcomes = (bool(values[symbol].any()) for symbol in stage.sequel.pinned)
                key = (stage.sequel, *outcomes, *((x.dtype, x.shape) for x in values.values()))
                following = self._stages.get(key)
                if following is None:
                    following, seconds = self._plan(key, stage.sequel.rest, values, stage, deadline)
                    planning += seconds
                stage, stage.last_use = following, next(ticks)
                outputs = stage.program.run(list(values.values()), timers, deadline, randomness)
        arrays = dict(zip(stage.names, outputs, strict=False))
        if stage.may_omit:
            arrays = {name: array for name, array in arrays.items() if is_output(array)}
        return Result(arrays, stage.timed, timers, planning)

    def _run_in_numpy(
        self,
        stage: Stage,
        sequel: Sequel,
        earlier: Mapping[Symbol, Array],
        results: Sequence[Array],
        timers: Array,
        deadline: Deadline,
        randomness: Randomness | None,
    ) -> dict[Symbol, Array]:
        """Returns the values that the next stage takes at run time."""
        values = {**earlier, **dict(zip(sequel.results, results, strict=True))}
        block, known = sequel.in_numpy, sequel.known
        with Trace.within(self._limits, deadline).active() as trace:
            trace.randomness = randomness
            interpreter = self._interpreter(trace, deadline)
            inputs = [known[s] if s in known else holding(values[s]) for s in block.inputs]
            for symbol, x in zip(block.outputs, interpreter.run(block, inputs), strict=True):
                values[symbol] = pieces.dense(x.value())
        for source, nanoseconds in interpreter.nanoseconds.items():
            timers[stage.timers[source]] += nanoseconds
        return {symbol: values[symbol] for symbol in sequel.rest.inputs if symbol not in known}

    def _plan(
        self,
        key: Hashable,
        block: LoadedBlock,
        values: Mapping[Symbol, Array],
        previous: Stage | None,
        deadline: Deadline,
    ) -> tuple[Stage, float]:
        """The stage, and the seconds spent on it: 0 if another thread got there first."""
        with deadline.planning() as deadline, self._planning.at(key, deadline.check):
            if (stage := self._stages.get(key)) is not None:
                return stage, 0
            start = time.perf_counter()
            stage = self._make_stage(key, block, values, previous, deadline)
            self.plans.add(stage)
            return stage, time.perf_counter() - start

    def _make_stage(
        self,
        key: Hashable,
        block: LoadedBlock,
        values: Mapping[Symbol, Array],
        previous: Stage | None,
        deadline: Deadline,
    ) -> Stage:
        known = previous.sequel.known if previous and previous.sequel else {}
        timers = previous.timers if previous else {s: i for i, s in enumerate(sources_of(block))}
        depth = previous.depth + 1 if previous else 0
        slots = {s: Tensor(TensorType(x.dtype, x.shape)) for s, x in values.items()}
        # All empty arrays of one type are equal, so they can be folded like constants.
        empty = {s: holding(np.empty_like(x)) for s, x in values.items() if not x.size}
        pinned = previous.sequel.pinned if previous and previous.sequel else ()
        tensors = {**known, **slots, **empty, **{s: holding(values[s].copy()) for s in pinned}}
        with Trace.within(self._limits, deadline, self._constants).active() as trace:
            trace.ledger.elsewhere = _held_over(previous, values) if previous else 0
            inputs = [tensors[symbol] for symbol in block.inputs]
            results, sequel = trace_stage(self._interpreter(trace, deadline), block, inputs, depth)
            traced = Block(tuple(slots.values()), tuple(trace.nodes), tuple(results))
            plan = self._make_plan(traced)
            program = Program(plan, self._host, timers, self._limits)
        carriers = dict(previous.carriers) if previous else {}
        for step in plan.schedule.work():
            if (carrier := owner(step)) is not None:
                carriers |= {s: carrier for s in step.node.sources if s not in carriers}
                carriers[carrier] = carrier
        charged_to = (carriers[s].id if carriers.get(s, s) is not s else None for s in timers)
        footprint = plan.footprint + (previous.timed.footprint if previous else 0)
        carried = [x.constant for x in sequel.known.values() if x.constant] if sequel else []
        buffers = (buffer_of(constant.array) for constant in (*program.constants, *carried))
        return Stage(
            key=key,
            previous=previous,
            buffers={id(x): x.nbytes for x in buffers if id(x) not in self._weight_buffers},
            table_bytes=program.table_bytes + _NODE_BYTES * len(timers),
            program=program,
            inputs=tuple(values),
            sequel=sequel,
            names=tuple(symbol.name for symbol in block.outputs),
            timers=timers,
            carriers=carriers,
            timed=TimedNodes(tuple(timers), tuple(charged_to), footprint),
            depth=depth,
            may_omit=any(x.dtype in (STRING, ABSENT) for x in plan.fresh),
        )

    # A profile's survey replaces these two.
    def _interpreter(self, trace: Trace, deadline: Deadline) -> Interpreter:
        return Interpreter(trace, deadline)

    def _make_plan(self, traced: TracedBlock) -> Plan:
        return make_plan(traced, self._target, self._threads, self._precision)


def _held_over(previous: Stage, values: Mapping[Symbol, Array]) -> int:
    """The bytes that earlier stages leave to the next: their results, and their constants."""
    earlier = previous.lineage()
    fed = set(earlier[-1].inputs)
    return bytes_of(earlier) + sum(x.nbytes for symbol, x in values.items() if symbol not in fed)
