"""What a server or a client of the FlatBuffers protocol needs from the engine."""

from collections.abc import Sequence

from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.executor import Executor
from flatgraph.formats import load
from flatgraph.formats.samediff.messages import (
    FlatRequest,
    read_request,
    write_result,
)
from flatgraph.graph import OutputMode
from flatgraph.ir.types import Array
from flatgraph.result import Result
from flatgraph.trace.deadline import Cancellation

_MOST_CHOICES = 256


class Responder:
    """Runs requests on one executor, choosing the outputs of those that name none."""

    def __init__(self, executor: Executor, default_outputs: Sequence[str] = ()) -> None:
        self.executor = executor
        self.default_outputs = tuple(default_outputs)
        self._choices: dict[object, tuple[str, ...]] = {}

    def run(
        self,
        request: FlatRequest,
        timeout: float | None = None,
        cancellation: Cancellation | None = None,
    ) -> Result:
        inputs, outputs = self.resolve(request)
        return self.executor.run(
            inputs, outputs, timeout, panic=request.panic, _cancellation=cancellation
        )

    def check(self, request: FlatRequest) -> None:
        """Raises what a run would about the request's names and types. It runs no node."""
        key, _ = self.executor._request(*self.resolve(request))
        self.executor._extract(key)

    def resolve(self, request: FlatRequest) -> tuple[dict[str, Array], tuple[str, ...]]:
        """Its inputs by name, and the outputs that it gets."""
        graph = self.executor.graph
        inputs: dict[str, Array] = {}
        for key, array in request.variables:
            name = key if isinstance(key, str) else graph.variable(key).name
            if inputs.setdefault(name, array) is not array:
                raise InvalidArgumentError(f"the request has two values for {quoted(name)}")
        return inputs, request.outputs or self._choose(request, tuple(inputs))

    def _choose(self, request: FlatRequest, fed: tuple[str, ...]) -> tuple[str, ...]:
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
        request = FlatRequest(graph.id, "", "", [], None, None, None, False)
    else:
        request = read_request(bytes(request_bytes))
    result = Responder(Executor(graph)).run(request)
    return write_result(graph, graph.id, "", result, request.omit_timings)
