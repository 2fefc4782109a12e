"""Calls both ways between the supervisor and a worker, over a socket pair that only they hold."""

import itertools
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from flatserve.errors import UnavailableError
from flatserve.observability import logs


class Link:
    """Each call is answered on a thread of its own, so a slow one holds up no other."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending, self._lock = threading.Lock(), threading.Lock()
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Any]] = {}
        self._is_closed = False

    def listen(
        self, methods: Mapping[str, Callable[..., object]], closed: Callable[[], None]
    ) -> None:
        threading.Thread(
            target=self._read, args=(methods, closed), name="flatserve-link", daemon=True
        ).start()

    def ask(self, method: str, *arguments: object) -> Future[Any]:
        """The future fails with UnavailableError if the method does, or the other end is gone."""
        future: Future[Any] = Future()
        with self._lock:
            if self._is_closed:
                future.set_exception(_gone())
                return future
            number = next(self._numbers)
            self._waiting[number] = future
        self._send(number, method, arguments)
        return future

    def _send(self, number: int, method: str | None, content: object) -> None:
        with self._sending, suppress(OSError):  # the reader sees the end too
            self._connection.send((number, method, content))

    def _read(
        self, methods: Mapping[str, Callable[..., object]], closed: Callable[[], None]
    ) -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    number, method, content = self._connection.recv()
                    if method is not None:
                        call = number, methods[method], content
                        threading.Thread(target=self._answer, args=call, daemon=True).start()
                    elif isinstance(content, UnavailableError):
                        self._waiting.pop(number).set_exception(content)
                    else:
                        self._waiting.pop(number).set_result(content)
        finally:
            closed()
            with self._lock:
                self._is_closed = True
            for future in self._waiting.values():
                future.set_exception(_gone())
            with self._sending:
                self._connection.close()

    def _answer(self, number: int, method: Callable[..., object], arguments: Any) -> None:
        try:
            self._send(number, None, method(*arguments))
        except Exception:
            logs.bug("a call between processes failed")
            self._send(number, None, UnavailableError("another of its processes failed"))


def _gone() -> UnavailableError:
    return UnavailableError("another of its processes has ended")
