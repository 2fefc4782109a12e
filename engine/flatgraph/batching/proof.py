"""Proves, for one size of batch at a time, that each row gets what it would get alone.

Shapes are fixed when a graph is traced, so a graph can read the size of its batch, and nothing
that holds for one size need hold for the next. Each size is therefore traced, and its fingerprints
compared with those of a single row.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from flatgraph.batching.fingerprints import Fingerprints, large_constants
from flatgraph.batching.rows import READS_SIZE, Rows, UnprovenError, is_compiled
from flatgraph.errors import (
    InvalidArgumentError,
    LimitExceededError,
    UnsupportedError,
    quoted,
)
from flatgraph.graph import Graph
from flatgraph.ir.block import Block
from flatgraph.ir.constant import ConstantPool
from flatgraph.ir.types import Shape, TensorType, dtype_name
from flatgraph.limits import DEFAULT_MEMORY_LIMIT, DEFAULT_STEP_LIMIT, RunLimits
from flatgraph.plan.stages import MOST_PRIMITIVES
from flatgraph.trace.deadline import NO_DEADLINE, Deadline
from flatgraph.trace.interpreter import Interpreter
from flatgraph.trace.operations import LoadedBlock
from flatgraph.trace.tensor import Tensor, Trace, TracedBlock, ValueNeeded, active_trace


class Output(NamedTuple):
    shape: Shape
    # That of the rows. None if there is one row, or if the output is the same for all.
    stride: int | None


class Proof:
    """For one choice of inputs and outputs, and one type of row for each input."""

    def __init__(
        self,
        block: LoadedBlock,
        row_types: Sequence[TensorType],
        limits: RunLimits,
        shared: Collection[int] = (),
        same_bits: bool = True,
    ) -> None:
        """The inputs at the `shared` positions have no rows, and their types are given whole.

        Without `same_bits`, a row may round differently in a batch, as it may in NumPy.
        """
        self._block = block
        self._shared, self._same_bits = shared, same_bits
        self._row_types = row_types
        self._limits = limits
        self._pool = ConstantPool()
        self._weights: set[bytes] = set()
        self._fingerprints: list[bytes] | None = None
        # The sizes that are proved.
        self.outputs: dict[int, list[Output]] = {}

    def extend(self, count: int, deadline: Deadline = NO_DEADLINE) -> None:
        """Adds a size to `outputs`, or raises UnprovenError."""
        try:
            with Trace.within(self._limits, deadline, self._pool).active():
                if self._fingerprints is None:
                    self._compare_one_with_two()
                if count not in self.outputs:
                    block = self._trace(count)
                    rows = self._rows(block, count)
                    self._accept(block, rows, Fingerprints(block, rows, self._weights).outputs)
        except (InvalidArgumentError, LimitExceededError, UnsupportedError) as error:
            raise UnprovenError(str(error)) from None

    def _rows(self, block: TracedBlock, count: int) -> Rows:
        inputs = [x for index, x in enumerate(block.inputs) if index not in self._shared]
        return Rows(block, inputs, count, self._same_bits)

    def _compare_one_with_two(self) -> None:
        one, two = self._trace(1), self._trace(2)
        rows = self._rows(two, 2)
        self._weights = {*large_constants(one)} & {*large_constants(two)}
        paired = Fingerprints(two, rows, self._weights)
        single = Fingerprints(one, self._rows(one, 1), self._weights)
        if paired.outputs != single.outputs:
            for name, sources in paired.made.items():
                if name not in single.made:
                    raise UnprovenError(READS_SIZE, sources)
            self._blame_output(paired.outputs, single.outputs)
        self.outputs[1] = [Output(x.shape, None) for x in one.outputs]
        self.outputs[2] = [Output(x.shape, rows.strides.get(x)) for x in two.outputs]
        self._fingerprints = single.outputs

    def _accept(self, block: TracedBlock, rows: Rows, fingerprints: list[bytes]) -> None:
        if fingerprints != self._fingerprints:
            self._blame_output(fingerprints, self._fingerprints or [])
        self.outputs[rows.count] = [Output(x.shape, rows.strides.get(x)) for x in block.outputs]

    def _blame_output(self, found: list[bytes], expected: list[bytes]) -> None:
        for symbol, a, b in zip(self._block.outputs, found, expected, strict=True):
            if a != b:
                raise UnprovenError(f"output {quoted(symbol.name)} depends on the batch's size")

    def _trace(self, count: int) -> TracedBlock:
        trace = active_trace()
        trace.nodes, trace.nodes_left = [], MOST_PRIMITIVES
        inputs = [
            Tensor(row if index in self._shared else TensorType(row.dtype, (count, *row.shape)))
            for index, row in enumerate(self._row_types)
        ]
        try:
            outputs = Interpreter(trace, trace.deadline).run(self._block, inputs)
        except ValueNeeded:
            reason = "it is not compiled, or the shape of its result depends on the data"
            raise UnprovenError(reason, trace.sources) from None
        except InvalidArgumentError as error:
            raise UnprovenError(f"with a batch of {count}, {error}") from None
        for symbol, x in zip(self._block.outputs, outputs, strict=True):
            if self._same_bits and not is_compiled(x):
                raise UnprovenError(f"output {quoted(symbol.name)} is {dtype_name(x.dtype)}")
        return Block(tuple(inputs), tuple(trace.nodes), tuple(outputs)).pruned()


def batching_obstacle(graph: Graph, row_types: Mapping[str, TensorType]) -> str:
    """Why requests for the default outputs cannot be joined. Empty if small batches can."""
    try:
        block = graph._extract(row_types, graph.choose_outputs(row_types))
        limits = RunLimits(DEFAULT_MEMORY_LIMIT, DEFAULT_STEP_LIMIT)
        Proof(block, list(row_types.values()), limits).extend(3)
    except (UnprovenError, InvalidArgumentError, UnsupportedError) as error:
        return str(error)
    return ""
