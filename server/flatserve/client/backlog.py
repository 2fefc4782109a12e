"""A stream's requests that have no result yet, kept so that another server can be sent them."""

from collections import deque
from collections.abc import Callable

import grpc

from flatgraph import DeadlineExceededError, Result
from flatgraph.formats.samediff.messages import read_reply
from flatserve.client.calls import Inputs
from flatserve.client.retrying import LostError
from flatserve.errors import ServerError, error_of

MOST_REQUESTS = 256
MOST_BYTES = 32 * 2**20

_UNAVAILABLE = grpc.StatusCode.UNAVAILABLE.value[0]


class Backlog:
    """It neither waits nor locks: each client does that in its own way."""

    def __init__(self, encode: Callable[[Inputs], bytes], return_errors: bool) -> None:
        self.encode, self._return_errors = encode, return_errors
        self._requests: deque[bytes] = deque()
        self._bytes = 0
        self._sent = 0  # of `_requests`, by this attempt
        self._inputs_ended = False
        self._failure: BaseException | None = None
        self.attempt = 0
        self.is_abandoned = False

    def wants_input(self) -> bool:
        """Two of any size, so that one travels while another runs."""
        count = len(self._requests)
        return count < 2 or (count < MOST_REQUESTS and self._bytes < MOST_BYTES)

    def add(self, request: bytes) -> None:
        self._requests.append(request)
        self._bytes += len(request)

    def end_inputs(self, failure: BaseException | None = None) -> None:
        self._inputs_ended, self._failure = True, failure

    def sender_may_go_on(self, attempt: int) -> bool:
        return attempt != self.attempt or self._sent < len(self._requests) or self._inputs_ended

    def next_to_send(self, attempt: int) -> bytes | None:
        """Once `sender_may_go_on`. None means that this attempt has no more to send."""
        if attempt != self.attempt or self._sent == len(self._requests):
            return None
        self._sent += 1
        return self._requests[self._sent - 1]

    def end_attempt(self) -> None:
        self.attempt += 1
        self._sent = 0

    def is_finished(self) -> bool:
        return self._inputs_ended and not self._requests

    def has_news(self) -> bool:
        return bool(self._requests) or self._inputs_ended

    def settle(self, data: bytes) -> Result | Exception:
        """Takes the reply to the oldest request."""
        reply = read_reply(data)
        if reply.code == _UNAVAILABLE:  # this server is starting, and another may be ready
            raise LostError(reply.message)
        if not self._sent:
            raise ServerError("the server sent more results than it had requests")
        self._bytes -= len(self._requests.popleft())
        self._sent -= 1
        if reply.code and not self._return_errors:
            raise error_of(reply.code, reply.message)
        return error_of(reply.code, reply.message) if reply.code else reply.result

    def check_finished(self) -> None:
        if not self.is_finished():
            raise LostError("it ended the stream early")

    def raise_failure_of_inputs(self) -> None:
        if self._failure is not None:
            raise self._failure


def idle_too_long() -> DeadlineExceededError:
    return DeadlineExceededError("the deadline passed while the stream waited for an input")
