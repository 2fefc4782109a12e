"""A plan encoded for the tape. It owns everything that its words point at."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from flatgraph.errors import InvalidArgumentError
from flatgraph.ir.block import Source
from flatgraph.ir.constant import Constant
from flatgraph.ir.types import Array, TensorType
from flatgraph.limits import RunLimits
from flatgraph.ops import pieces
from flatgraph.ops.primitive import Primitive
from flatgraph.plan.memory import ALIGNMENT
from flatgraph.plan.planner import Plan
from flatgraph.plan.steps import (
    WORTH_SHARING,
    Jump,
    KernelStep,
    Label,
    NumpyStep,
    Work,
    ceil_div,
    owner,
    round_up,
)
from flatgraph.runtime import arenas
from flatgraph.runtime import words as w
from flatgraph.runtime.compiler import load_kernel
from flatgraph.runtime.host import Host
from flatgraph.trace.deadline import NO_DEADLINE, Deadline
from flatgraph.trace.interpreter import blaming
from flatgraph.trace.numpy_steps import RuleStep
from flatgraph.trace.randomness import Randomness
from flatgraph.trace.tensor import Tensor, Trace, active_trace

# A run at least this long gains more from sleeping workers than it pays to wake them.
_WORTH_WAKING = 150_000
_STOP_BYTES = 1024  # roughly
_COPY = Source(0, "output", "copy")


class _Place(NamedTuple):
    array: int
    offset: int
    type: TensorType
    constant: Constant | None = None


class _Stop(NamedTuple):
    """What Python needs if the tape stops at a step."""

    op: Primitive
    source: Source
    operands: tuple[_Place, ...]
    results: tuple[_Place, ...]
    timer: int
    next: int


class Program:
    """Read-only once made, so any number of threads may run it at once."""

    def __init__(
        self, plan: Plan, host: Host, timers: Mapping[Source, int], limits: RunLimits
    ) -> None:
        encoder = _Encoder(plan, timers)
        words = encoder.encode()
        words[w.HOST] = host.address
        words[w.TEAM] = host.team(plan.schedule.threads).address if encoder.shared_cost else 0
        words[w.ARRAY_COUNT] = encoder.array_count
        words[w.IS_LONG] = encoder.shared_cost >= _WORTH_WAKING
        self.numpy_sources = tuple(
            owner(s) for s in plan.schedule.steps if isinstance(s, NumpyStep)
        )
        self.arena_bytes = encoder.frame_bytes + plan.arena_bytes
        self._words = np.array(words, np.int64)
        self._address: int = self._words.ctypes.data
        self._owned = host, encoder.owned
        self._stops = encoder.stops
        self._limits = limits
        places = (place for stop in encoder.stops.values() for place in stop.operands)
        self.constants = [x for x in encoder.owned if isinstance(x, Constant)]
        self.constants += (place.constant for place in places if place.constant is not None)
        self.table_bytes = self._words.nbytes + _STOP_BYTES * len(encoder.stops)
        self._run = host.run
        self._fresh = [(tensor.shape, tensor.dtype) for tensor in plan.fresh]
        self._output_count = plan.output_count

    def run(
        self,
        inputs: Sequence[Array],
        timers: Array,
        deadline: Deadline,
        randomness: Randomness | None,
    ) -> list[Array]:
        """The inputs must be C-contiguous, and of exactly the types that were planned for."""
        fresh = [np.empty(shape, dtype) for shape, dtype in self._fresh]
        arena = arenas.borrow(self.arena_bytes)
        arrays = (arena, timers, deadline.flag, *inputs, *fresh)
        position = w.FIRST_STEP
        try:
            while True:
                timeout = w.NEVER if deadline is NO_DEADLINE else _nanoseconds_until(deadline)
                stopped = self._run(self._address, id(arrays), position, timeout)
                if not stopped:
                    return fresh[: self._output_count]
                position, status = divmod(stopped, w.STATUSES)
                if status == w.TIMED_OUT:
                    raise deadline.error()
                with Trace.within(self._limits, deadline).active():
                    position = self._take_over(position, status, arrays, randomness)
        finally:
            arenas.give_back(arena)

    def _take_over(
        self, position: int, status: int, arrays: tuple[Array, ...], randomness: Randomness | None
    ) -> int:
        stop, start = self._stops[position], time.perf_counter_ns()
        with blaming([stop.source]):
            operands = [_view(place, arrays) for place in stop.operands]
            if isinstance(stop.op, RuleStep):
                results = stop.op.results(operands, randomness)
            else:  # after a kernel's fault, the reference meets it too, and says what it is
                results = [stop.op.evaluate(*operands)]
            if status == w.FAULT:
                raise InvalidArgumentError("an input changed while it was being read")
            for place, result in zip(stop.results, results, strict=True):
                if result.size:
                    pieces.fill(_view(place, arrays), result)
        arrays[w.TIMERS][stop.timer] += time.perf_counter_ns() - start
        return stop.next


def _nanoseconds_until(deadline: Deadline) -> int:
    return int(min(deadline.seconds_left() * 1e9, w.NEVER))


def _view(place: _Place, arrays: tuple[Array, ...]) -> Array:
    if place.constant is not None:
        return place.constant.array
    memory = arrays[place.array]
    if place.array == w.ARENA:
        memory = memory[place.offset : place.offset + place.type.nbytes].view(place.type.dtype)
    return memory.reshape(place.type.shape)


def _dense_copy(view: Array) -> Array:
    active_trace().check_room(view.nbytes)
    return pieces.copied(view)


class _Encoder:
    def __init__(self, plan: Plan, timers: Mapping[Source, int]) -> None:
        self._plan = plan
        self._timers = timers
        stored = map(plan.schedule.storage, (*plan.inputs, *plan.fresh))
        self._arrays = {tensor: index for index, tensor in enumerate(stored, w.FIRST_INPUT)}
        self.array_count = w.FIRST_INPUT + len(self._arrays)
        most_operands = max((len(step.tensors) for step in plan.schedule.steps), default=0)
        self.frame_bytes = round_up(8 * (w.BASES + self.array_count + most_operands), ALIGNMENT)
        self.words = [0] * w.FIRST_STEP
        self.stops: dict[int, _Stop] = {}
        self.owned: list[object] = []
        self.shared_cost = 0.0

    def encode(self) -> list[int]:
        labels: dict[Label, int] = {}
        jumps: dict[int, Label] = {}
        for step in self._plan.schedule.steps:
            pieces.spend()
            position = len(self.words)
            if isinstance(step, Label):
                labels[step] = position
            elif isinstance(step, Jump):
                jumps[position] = step.to
                flag = self._operand_words(step.unless) if step.unless is not None else ()
                self.words += w.JUMP_UNLESS if flag else w.JUMP, position + 3 + len(flag), 0, *flag
            else:
                self._add_work(step)
        for position, label in jumps.items():
            self.words[position + w.TARGET] = labels[label]
        return [*self.words, w.END]

    def _add_work(self, step: Work) -> None:
        position, source = len(self.words), owner(step)
        words = self._kernel_words(step) if isinstance(step, KernelStep) else [w.RUN_NUMPY, 0, 0]
        words[w.NEXT] = position + len(words)
        words[w.TIMER] = self._timers[source] if source else len(self._timers)
        self.words += words
        if isinstance(step, NumpyStep) or any(call.kernel.can_fault for call in step.calls):
            node = step.node
            self.stops[position] = _Stop(
                node.op,
                source or _COPY,
                tuple(map(self._place, node.inputs)),
                tuple(map(self._place, node.outputs)),
                words[w.TIMER],
                words[w.NEXT],
            )

    def _place(self, tensor: Tensor) -> _Place:
        stored = self._plan.schedule.storage(tensor)
        if tensor.constant is not None:
            return _Place(w.ABSOLUTE, 0, tensor.type, tensor.constant.settled())
        if stored in self._arrays:
            return _Place(self._arrays[stored], 0, tensor.type)
        return _Place(w.ARENA, self.frame_bytes + self._plan.arena_offsets[stored], tensor.type)

    def _operand_words(self, tensor: Tensor) -> tuple[int, int]:
        array, offset, _, constant = self._place(tensor)
        if constant is None:
            return array, offset + self._plan.schedule.start(tensor) * tensor.dtype.itemsize
        view = constant.array
        if not view.flags.c_contiguous:
            constant = active_trace().derive("dense", (constant,), partial(_dense_copy, view))
        self.owned.append(constant)
        return w.ABSOLUTE, constant.array.ctypes.data

    def _kernel_words(self, step: KernelStep) -> list[int]:
        grid, operands, schedule = step.grid, step.tensors, self._plan.schedule
        across = ceil_div(grid.columns, grid.width)
        tasks = across * ceil_div(grid.rows, grid.height)
        is_shared = schedule.threads > 1 and tasks > 1 and grid.cost >= WORTH_SHARING
        self.shared_cost += is_shared * grid.cost
        words = [0] * w.OPERANDS
        words[w.ACTION], words[w.IS_SHARED] = w.RUN_KERNELS, is_shared
        words[w.TASKS], words[w.TASKS_ACROSS] = tasks, across
        words[w.ROWS], words[w.COLUMNS] = grid.rows, grid.columns
        words[w.HEIGHT], words[w.WIDTH] = grid.height, grid.width
        words[w.OPERAND_COUNT], words[w.CALL_COUNT] = len(operands), len(step.calls)
        words += (word for operand in operands for word in self._operand_words(operand))
        first_operand, parameters = 0, len(words) + w.CALL_WORDS * len(step.calls)
        for call in step.calls:
            kernel = load_kernel(call.kernel, schedule.target)
            self.owned.append(kernel)
            words += kernel.address, first_operand, parameters
            first_operand += len(call.operands)
            parameters += len(call.parameters)
        return words + [word for call in step.calls for word in call.parameters]
