"""What a server or a client of the FlatBuffers protocol needs from the engine."""

from collections.abc import Sequence

from flatgraph.batching.joiner import Joiner
from flatgraph.batching.proof import batching_obstacle
from flatgraph.batching.rows import UnprovenError
from flatgraph.declared_shapes import unenforced_shapes
from flatgraph.errors import CancelledError, InvalidArgumentError, quoted, quoted_list
from flatgraph.example_shapes import LENGTHS, example_shapes, short_sequences
from flatgraph.executor import Executor
from flatgraph.feeds import as_array, conform, first_overflow
from flatgraph.formats import load, read_file
from flatgraph.formats.files import FilesRead, recording_files
from flatgraph.formats.folders import (
    is_companion,
    main_file,
    model_files,
    model_name,
    model_size,
    saved_model_files,
)
from flatgraph.formats.samediff.messages import (
    OK_RESPONSE,
    Request,
    read_drop_request,
    read_reply,
    read_request,
    write_drop_request,
    write_failure,
    write_request,
    write_result,
)
from flatgraph.graph import OutputMode
from flatgraph.ir.types import Array, DType, Precision, TensorType, bfloat16, dtype_name
from flatgraph.limits import (
    DEFAULT_MEMORY_LIMIT,
    DEFAULT_NESTING_LIMIT,
    DEFAULT_NODE_LIMIT,
    DEFAULT_PLAN_LIMIT,
    DEFAULT_PLAN_MEMORY_LIMIT,
    DEFAULT_STEP_LIMIT,
)
from flatgraph.machine import usable_cores, usable_memory
from flatgraph.profiling.pins import PinSearch, find_pins
from flatgraph.profiling.profile import (
    DEFAULT_WARM_UPS,
    MOST_RUNS,
    NodeProfile,
    PinnedAxis,
    Profile,
    ValueProfile,
    check_run_counts,
)
from flatgraph.result import Result
from flatgraph.signatures import Declaration, with_signature
from flatgraph.text_files import as_text
from flatgraph.trace.deadline import Cancellation

__all__ = [
    "DEFAULT_MEMORY_LIMIT",
    "DEFAULT_NESTING_LIMIT",
    "DEFAULT_NODE_LIMIT",
    "DEFAULT_PLAN_LIMIT",
    "DEFAULT_PLAN_MEMORY_LIMIT",
    "DEFAULT_STEP_LIMIT",
    "DEFAULT_WARM_UPS",
    "LENGTHS",
    "MOST_RUNS",
    "OK_RESPONSE",
    "Array",
    "Cancellation",
    "CancelledError",
    "DType",
    "Declaration",
    "FilesRead",
    "Joiner",
    "NodeProfile",
    "PinSearch",
    "PinnedAxis",
    "Precision",
    "Profile",
    "Request",
    "Responder",
    "TensorType",
    "UnprovenError",
    "ValueProfile",
    "as_array",
    "as_text",
    "batching_obstacle",
    "bfloat16",
    "check_run_counts",
    "conform",
    "dtype_name",
    "example_shapes",
    "find_pins",
    "first_overflow",
    "is_companion",
    "main_file",
    "model_files",
    "model_name",
    "model_size",
    "quoted",
    "quoted_list",
    "read_drop_request",
    "read_file",
    "read_reply",
    "read_request",
    "recording_files",
    "saved_model_files",
    "short_sequences",
    "unenforced_shapes",
    "usable_cores",
    "usable_memory",
    "with_signature",
    "write_drop_request",
    "write_failure",
    "write_request",
    "write_result",
]

_MOST_CHOICES = 256


class Responder:
    """Runs requests on one executor, choosing the outputs of those that name none."""

    def __init__(self, executor: Executor, default_outputs: Sequence[str] = ()) -> None:
        self.executor = executor
        self.default_outputs = tuple(default_outputs)
        self._choices: dict[object, tuple[str, ...]] = {}

    def run(
        self,
        request: Request,
        timeout: float | None = None,
        cancellation: Cancellation | None = None,
    ) -> Result:
        inputs, outputs = self.resolve(request)
        return self.executor.run(
            inputs, outputs, timeout, panic=request.panic, _cancellation=cancellation
        )

    def check(self, request: Request) -> None:
        """Raises what a run would about the request's names and types. It runs no node."""
        key, _ = self.executor._request(*self.resolve(request))
        self.executor._extract(key)

    def resolve(self, request: Request) -> tuple[dict[str, Array], tuple[str, ...]]:
        """Its inputs by name, and the outputs that it gets."""
        graph = self.executor.graph
        inputs: dict[str, Array] = {}
        for key, array in request.variables:
            name = key if isinstance(key, str) else graph.variable(key).name
            if inputs.setdefault(name, array) is not array:
                raise InvalidArgumentError(f"the request has two values for {quoted(name)}")
        return inputs, request.outputs or self._choose(request, tuple(inputs))

    def _choose(self, request: Request, fed: tuple[str, ...]) -> tuple[str, ...]:
        graph = self.executor.graph
        choice: OutputMode | tuple[str, ...] | None = request.output_mode
        if choice is None:
            is_stock = request.outputs is None and not request.name
            choice = self.default_outputs or (graph.output_mode if is_stock else None)
        chosen = self._choices.get((choice, fed))
        if chosen is None:
            if len(self._choices) >= _MOST_CHOICES:
                self._choices.clear()
            for name in fed:
                graph.variable(name)  # an unknown name is refused before it is remembered
            chosen = self._choices[choice, fed] = graph.choose_outputs(fed, choice)
        return chosen


def execute(graph_bytes: bytes, request_bytes: bytes | None = None) -> bytes:
    """Runs a graph once on a FlatInferenceRequest, and returns a FlatResult with timings."""
    graph = load(graph_bytes)
    if request_bytes is None:
        request = Request(graph.id, "", "", [], None, None, None, False)
    else:
        request = read_request(bytes(request_bytes))
    result = Responder(Executor(graph)).run(request)
    return write_result(graph, graph.id, "", result, request.omit_timings)
