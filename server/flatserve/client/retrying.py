"""Which failures are tried again, after how long, and what is said when we give up.

gRPC's own retry policy would not do: it stays on one channel, goes by the code alone, and stops
once a reply has begun.
"""

import math
import random
import re
import time
from typing import Any

import grpc

from flatgraph import DeadlineExceededError, InvalidArgumentError, LimitExceededError
from flatserve.client.balancing import Balancer, Route
from flatserve.errors import AlreadyExistsError, UnavailableError, error_of

CONNECTING_PAUSE = 0.002
# Many short pauses: a proxy may send each attempt, by chance, to the same replica that is starting.
_FIRST_PAUSE, _GROWTH, _LONGEST_PAUSE = 0.01, 1.5, 0.4
_LONGEST_TIMEOUT = 10**9  # gRPC takes a much later deadline for one that has passed

_CODE = grpc.StatusCode
# gRPC's words for a call that ended with no status from the server, as when a proxy loses it.
_CUT_SHORT = re.compile("Stream removed|Received RST_STREAM")
_NOT_CONNECTED = "failed to connect to all addresses|connections to all backends failing"
_NEVER_SENT = re.compile(
    f"{_NOT_CONNECTED}|errors resolving|DNS resolution failed"
    "|it is (stopping|starting|still loading)"
)
# gRPC refuses a message that is too large before the server sees it, in its own words.
_TOO_LARGE = re.compile(r"Received message larger than max \((\d+) vs\. (\d+)\)")
_REFUSED = "Connection refused"
_PEER = re.compile(r"ipv[46]:\S+")
_jitter = random.SystemRandom()  # an application's seed is neither disturbed nor shared


def went_away(code: grpc.StatusCode, message: str) -> bool:
    """A server that stops cancels the calls that it has not yet begun."""
    if code in (_CODE.INTERNAL, _CODE.UNKNOWN):
        return bool(_CUT_SHORT.match(message))
    return code in (_CODE.UNAVAILABLE, _CODE.CANCELLED)


class Attempts:
    """Those of one call, which share its deadline."""

    __slots__ = ("_balancer", "_end", "_failures", "_messages", "_retries", "may_have_arrived")

    def __init__(self, balancer: Balancer, retries: int, timeout: float | None) -> None:
        if timeout is not None and not timeout < _LONGEST_TIMEOUT:
            if math.isnan(timeout):
                raise InvalidArgumentError("a timeout is a number of seconds, not nan")
            timeout = None
        self._balancer, self._retries = balancer, retries
        self._end = None if timeout is None else time.monotonic() + timeout
        self._failures = 0
        self._messages: dict[str, str] = {}
        self.may_have_arrived = False  # an attempt whose reply was lost

    def seconds_left(self) -> float | None:
        return None if self._end is None else self._end - time.monotonic()

    def route(self) -> Route | None:
        """If None, wait for `CONNECTING_PAUSE` and ask again."""
        try:
            route = self._balancer.pick()
        except ValueError:  # grpcio's way to say that a channel is closed
            self._balancer.check_open()
            raise
        if route is None and self._outlasts(0):
            raise DeadlineExceededError("the deadline passed before any server was connected")
        return route

    def progressed(self) -> None:
        """A stream's retries are counted from its latest result."""
        self._failures = 0

    def pause_after(self, route: Route, error: Any, is_change: bool = False) -> float:
        """The seconds to wait before the next attempt. If there is to be none, it raises."""
        self._balancer.check_open()
        if not isinstance(error, grpc.RpcError):
            raise error
        code, message = error.code(), error.details() or ""
        if not went_away(code, message):
            raise self._answer(code, message) from None
        route.shun()
        if not _hides(message, self._messages.get(route.target, "")):
            self._messages[route.target] = message or code.name
        self.may_have_arrived |= not _NEVER_SENT.search(message)
        self._failures += 1
        pause = min(_FIRST_PAUSE * _GROWTH ** min(self._failures - 1, 16), _LONGEST_PAUSE)
        pause *= _jitter.uniform(0.5, 1)
        if self._failures == 1 and self._balancer.has_a_fresh_route():
            pause = 0
        if self._failures > self._retries or self._outlasts(pause):
            raise self._unavailable(is_change) from None
        return pause

    def _outlasts(self, seconds: float) -> bool:
        return self._end is not None and time.monotonic() + seconds >= self._end

    def _answer(self, code: grpc.StatusCode, message: str) -> Exception:
        if code == _CODE.ALREADY_EXISTS and self.may_have_arrived:
            return AlreadyExistsError(
                f"{message}; it may be this very upload, since an earlier attempt lost its reply"
            )
        if code == _CODE.UNKNOWN and message.endswith("header with status: 413"):
            return LimitExceededError(
                "a proxy refused a call this large: raise its limit (in nginx, "
                "client_max_body_size) along with the server's --max-message"
            )
        if code == _CODE.RESOURCE_EXHAUSTED and (sizes := _TOO_LARGE.search(message)):
            return LimitExceededError(
                f"a message of {sizes[1]} bytes is above the server's limit of {sizes[2]} bytes "
                "(--max-message)"
            )
        return error_of(code, message)

    def _unavailable(self, is_change: bool) -> UnavailableError:
        causes = "; nor at ".join(
            f"{target}: {_cause(text)}" for target, text in self._messages.items()
        )
        tries = f" (tried {self._failures} times)" if self._failures > 1 else ""
        doubt = "; the change may have been made" if is_change and self.may_have_arrived else ""
        return UnavailableError(f"no server is available at {causes}{tries}{doubt}")


class LostError(grpc.RpcError):
    """A server went away, and gRPC saw nothing wrong."""

    def code(self) -> grpc.StatusCode:
        return _CODE.UNAVAILABLE

    def details(self) -> str:
        return str(self)


_PLAIN_CAUSES = (
    (_REFUSED, "the connection was refused"),
    ("connection attempt timed out|Timeout occurred", "it does not answer"),
    ("header with status: 50[234]", "its proxy has no server to pass the call to"),
    ("errors resolving|DNS resolution failed", "the name cannot be resolved"),
    (
        r"HTTP/?1\.x|Failed parsing HTTP/2|Expected SETTINGS frame",
        "it does not speak gRPC (is it the HTTP port?)",
    ),
    ("WRONG_VERSION_NUMBER", "it does not speak TLS"),
    (
        "CERTIFICATE_VERIFY_FAILED: (unable to get local issuer|self.signed)",
        "its certificate is not from an authority that we trust (give that one as the CA)",
    ),
    ("Hostname Verification Check failed", "its certificate is for another name"),
    (
        f"({_NOT_CONNECTED}).*(Socket closed|Connection reset|End of TCP stream)",
        "it hung up at once (is it the gRPC port, and does it need TLS or a client certificate?)",
    ),
)


def _cause(message: str) -> str:
    for pattern, cause in _PLAIN_CAUSES:
        if re.search(pattern, message):
            return cause
    return message.rpartition("last error: ")[2]


def _hides(message: str, earlier: str) -> bool:
    """gRPC tells of one address of a name, and that ::1 refuses says nothing of 127.0.0.1."""
    if _REFUSED not in message or _REFUSED in earlier:
        return False
    peers = _PEER.findall(earlier)
    return bool(peers) and peers != _PEER.findall(message)
