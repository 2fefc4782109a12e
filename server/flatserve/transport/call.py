"""What the rest of the server knows of a call, whether gRPC or HTTP carries it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

Callback = Callable[[], object]


class Call(ABC):
    """From its headers until its last byte has gone. A stream carries many requests in one call.

    Times are by `time.perf_counter`.
    """

    __slots__ = (
        "_watchers",
        "arrival",
        "is_cancelled",
        "on_close",
        "receiving_since",
        "sending_since",
        "unsent_bytes",
    )

    def __init__(self, arrival: float) -> None:
        self.arrival = arrival
        self.is_cancelled = False
        self.on_close: Callable[[Call], object] | None = None
        # Since when it has waited for the caller, to send a message or to take one. 0 if it is not.
        self.receiving_since = self.sending_since = 0.0
        self.unsent_bytes = 0
        self._watchers: dict[object, Callback] | None = None

    @abstractmethod
    def headers(self) -> Mapping[str, str]:
        """With names in lower case."""

    @abstractmethod
    def expiry(self) -> float:
        """When the caller's deadline passes."""

    @abstractmethod
    def cancel(self, overload: str = "") -> None:
        """From any thread. With `overload`, the caller gets that as RESOURCE_EXHAUSTED."""

    def watch(self, key: object, callback: Callback) -> None:
        """On the transport's thread, which calls back if the call is cancelled before `unwatch`."""
        if self._watchers is None:
            self._watchers = {}
            self._listen_for_cancellation()
        self._watchers[key] = callback
        if self.is_cancelled:
            callback()

    def unwatch(self, key: object) -> None:
        if self._watchers:
            self._watchers.pop(key, None)

    @abstractmethod
    def _listen_for_cancellation(self) -> None:
        """It has a cost, which a request that is answered at once need not pay."""

    def _cancelled(self) -> None:
        self.is_cancelled = True
        for callback in [*(self._watchers or {}).values()]:
            callback()

    def _closed(self) -> None:
        self.receiving_since = self.sending_since = self.unsent_bytes = 0
        if self.on_close is not None:
            self.on_close(self)
