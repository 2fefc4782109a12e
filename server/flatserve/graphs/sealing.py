"""A sealed graph takes its inputs and gives its default outputs, and nothing else.

Asking for a weight or an intermediate would show the weights, and so would replacing one:
feed an identity matrix to a layer, or make all the other layers pass their input on.
"""

from flatgraph import wire
from flatgraph.wire import quoted, quoted_list
from flatserve.errors import PermissionDeniedError


def confine(request: wire.Request, responder: wire.Responder) -> None:
    """Refuses a request that reaches inside, and makes any other get the default outputs."""
    graph, outputs = responder.executor.graph, responder.default_outputs
    inputs = graph.inputs + graph.labels
    for key, _ in request.variables:
        name = key if isinstance(key, str) else graph.variable(key).name
        if name not in inputs:
            given = quoted(key) if isinstance(key, str) else key
            raise PermissionDeniedError(
                f"it is sealed, and takes {quoted_list(inputs) or 'no input'}, not {given}"
            )
    for name in request.outputs or ():
        if name not in outputs:
            raise PermissionDeniedError(
                f"it is sealed, and gives {quoted_list(outputs)}, not {quoted(name)}"
            )
    if request.panic:
        raise PermissionDeniedError("it is sealed, and a panic mode would look inside it")
    request.output_mode = None
