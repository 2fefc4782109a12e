"""A sealed graph takes its inputs and gives its default outputs, and nothing else.

Asking for a weight or an intermediate would show the weights, and so would replacing one:
feed an identity matrix to a layer, or make all the other layers pass their input on. An error's
message may quote any value or shape, so only its redacted form gets out.
"""

import flatgraph
from flatgraph.errors import CancelledError, quoted, quoted_list
from flatgraph.formats.samediff.messages import FlatRequest
from flatgraph.ir.types import TensorType
from flatgraph.responder import Responder
from flatgraph.trace.deadline import Cancellation
from flatserve.errors import PermissionDeniedError


def confine(request: FlatRequest, responder: Responder) -> None:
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


def run_sealed(
    responder: Responder, request: FlatRequest, timeout: float, caller: Cancellation
) -> flatgraph.Result:
    try:
        return responder.run(request, timeout, caller)
    except (flatgraph.DeadlineExceededError, CancelledError):
        raise
    except flatgraph.Error as error:
        failure = redacted(error)
    responder.check(request)  # a fault in the request itself is told in full
    inputs, _ = responder.resolve(request)
    given = (f"{quoted(name)} {TensorType(x.dtype, x.shape)}" for name, x in inputs.items())
    raise type(failure)(f"{failure}; it was given {', '.join(given) or 'no input'}")


def redacted(error: flatgraph.Error) -> flatgraph.Error:
    return type(error)(f"{error.redacted} (details are withheld, because the graph is sealed)")
