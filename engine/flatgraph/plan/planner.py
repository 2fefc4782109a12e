"""Optimises a traced block, lowers it to steps, and gives every tensor a place."""

from dataclasses import dataclass

from flatgraph.ir.block import Node
from flatgraph.ir.types import STRING, Precision
from flatgraph.kernels.target import Target
from flatgraph.ops import interruptible
from flatgraph.ops.movement import Broadcast
from flatgraph.plan.lowering import lower
from flatgraph.plan.memory import lay_out
from flatgraph.plan.passes import optimize
from flatgraph.plan.steps import Schedule
from flatgraph.sizes import is_zero
from flatgraph.trace.tensor import Tensor, TracedBlock
from flatgraph.trace.trace import active_trace


@dataclass(frozen=True)
class Plan:
    """Inputs are read where the caller has them. Constants stay where they are."""

    schedule: Schedule
    inputs: tuple[Tensor, ...]
    # Arrays made anew for each run: the outputs, which the caller then owns, and any strings.
    fresh: tuple[Tensor, ...]
    output_count: int
    arena_offsets: dict[Tensor, int]
    arena_bytes: int
    footprint: int  # all the bytes that a run allocates


def make_plan(block: TracedBlock, target: Target, threads: int, precision: Precision) -> Plan:
    """The trace that made `block` must still be active."""
    block = optimize(block)
    schedule = Schedule(target, threads, precision)
    schedule.note_readers(block)
    for node in block.nodes:
        lower(schedule, node)
    active_trace().sources = ()

    fresh: list[Tensor] = []
    placed = {*block.inputs, *schedule.cursors, *schedule.counters}
    for output in block.outputs:
        if schedule.storage(output) in placed or output.constant is not None:
            copy = Tensor(output.type)
            if not is_zero(output.size):
                lower(schedule, Node(Broadcast(output.shape), (output,), (copy,), ()))
            output = copy
        placed.add(schedule.storage(output))
        fresh.append(output)

    uses = []
    for step in schedule.steps:
        interruptible.spend()
        stored = dict.fromkeys(map(schedule.storage, step.tensors))
        unplaced = [x for x in stored if x.constant is None and x not in placed]
        strings = [x for x in unplaced if x.dtype == STRING]
        fresh += strings
        placed.update(strings)
        uses.append([x for x in unplaced if x.dtype != STRING])
    offsets, arena_bytes = lay_out(uses)

    needed = arena_bytes + sum(x.type.nbytes for x in fresh)
    active_trace().check_room(needed)
    return Plan(
        schedule, block.inputs, tuple(fresh), len(block.outputs), offsets, arena_bytes, needed
    )
