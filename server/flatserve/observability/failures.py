"""What a caller, or the list of graphs, is told of an error. A bug goes to the log instead."""

from urllib.parse import quote

import grpc

from flatgraph.errors import quoted
from flatserve.errors import CODES
from flatserve.observability import logs

# Clients drop a status whose metadata passes 8 KiB, and the message travels percent-encoded.
_LONGEST_MESSAGE = 7000
_UNESCAPED = "".join(chr(code) for code in range(32, 127) if chr(code) != "%")


def status_of(error: Exception, graph: str = "") -> tuple[grpc.StatusCode, str]:
    """Call it while handling the error: an unexpected one is logged with its traceback."""
    if isinstance(error, MemoryError):
        return grpc.StatusCode.RESOURCE_EXHAUSTED, "the server is out of memory"
    code = CODES.get(type(error))
    if code is None:
        logs.bug("a bug", graph=graph)
        return grpc.StatusCode.INTERNAL, f"a bug in flatserve ({type(error).__name__}); see its log"
    message = f"graph {quoted(graph)}: {error}" if graph else str(error)
    message = message.encode(errors="backslashreplace").decode()
    while len(quote(message, _UNESCAPED)) > _LONGEST_MESSAGE:
        message = message[: len(message) * 9 // 10] + "..."
    return code, message


def cause_of(error: Exception) -> str:
    """For a failure that no caller is waiting to hear of."""
    return f"{error.strerror}" if isinstance(error, OSError) else status_of(error)[1]
