"""One worker's process, as the supervisor sees it."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from multiprocessing import Pipe
from typing import Any

from flatserve.observability import logs
from flatserve.workers.link import Link
from flatserve.workers.orders import Orders

_PING_SECONDS, _LONGEST_SILENCE = 1, 60


class Child:
    def __init__(
        self, number: int, orders: Orders, methods: Mapping[str, Callable[..., object]]
    ) -> None:
        """Each of the methods that it may call gets the child as its first argument."""
        self.number = number
        self.has_loaded = self.is_ready = self.takes_http = False
        self.ready_since: float | None = None
        self.failure = ""
        ours, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "flatserve.workers", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno(), orders.http_descriptor],
                env={"OPENBLAS_NUM_THREADS": str(orders.threads), **os.environ},
                process_group=0,  # a terminal's Ctrl-C is for the supervisor
            )
        self._relay = threading.Thread(target=self._relay_log, name="flatserve-log", daemon=True)
        self._relay.start()
        with suppress(OSError):  # it has died already, which the supervisor will see
            ours.send(orders)
        self.link = Link(ours)
        own: dict[str, Callable[..., object]] = {
            "set_ready": Child._set_ready,
            "failed": Child._failed,
            **methods,
        }
        self.link.listen({name: partial(call, self) for name, call in own.items()}, self.kill)
        self._ping: Future[Any] = self.link.ask("ping")
        self._pinged_at = time.monotonic()

    def kill(self) -> None:
        """Returns when it can answer no more calls."""
        self.process.kill()
        self.process.wait()

    def has_ended(self) -> bool:
        """One that hangs is ended here, since every change would wait for it."""
        silence = time.monotonic() - self._pinged_at
        if self._ping.done() and silence > _PING_SECONDS:
            self._ping, self._pinged_at = self.link.ask("ping"), time.monotonic()
        elif silence > _LONGEST_SILENCE:
            self.failure = f"it did not answer for {_LONGEST_SILENCE} s"
            self.process.kill()
        if self.process.poll() is None:
            return False
        self._relay.join(1)
        return True

    def _set_ready(self, is_ready: bool) -> None:
        self.is_ready = is_ready
        if is_ready:
            self.ready_since = time.monotonic()
            logs.info("a worker is ready", worker=self.number, pid=self.process.pid)

    def _failed(self, message: str) -> None:
        self.failure = message

    def _relay_log(self) -> None:
        """With one writer, no line can land inside another."""
        assert self.process.stderr is not None
        with self.process.stderr as lines:
            for line in lines:
                logs.relay(line.decode(errors="replace"), worker=self.number)
