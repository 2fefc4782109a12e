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

import psutil

from flatserve.observability import logs
from flatserve.workers.link import Link
from flatserve.workers.settings import WorkerSettings

_PING_SECONDS = 0.5
_UNRESPONSIVE_SECONDS = 2
# One that is silent but busy may be parsing a large model. One that is idle too has stopped.
_LONGEST_SILENCE, _LONGEST_IDLE_SILENCE = 60, 4


class Child:
    def __init__(
        self, number: int, settings: WorkerSettings, methods: Mapping[str, Callable[..., object]]
    ) -> None:
        """Each of the methods that it may call gets the child as its first argument."""
        self.number = number
        self.has_loaded = self.takes_http = False
        self.state = "starting"
        self.ready_since: float | None = None
        self.failure = ""
        ours, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "flatserve.workers", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno(), settings.http_descriptor],
                env={"OPENBLAS_NUM_THREADS": str(settings.threads), **os.environ},
                process_group=0,  # a terminal's Ctrl-C is for the supervisor
            )
        self._relay = threading.Thread(target=self._relay_log, name="flatserve-log", daemon=True)
        self._relay.start()
        with suppress(OSError):  # it has died already, which the supervisor will see
            ours.send(settings)
        self.link = Link(ours)
        self.link.listen({name: partial(call, self) for name, call in methods.items()}, self.kill)
        self._ping: Future[Any] = self.link.ask("ping")
        self._pinged_at = self._busy_at = time.monotonic()
        self._usage, self._cpu_seconds = psutil.Process(self.process.pid), 0.0

    @property
    def responds(self) -> bool:
        return self._ping.done() or time.monotonic() - self._pinged_at < _UNRESPONSIVE_SECONDS

    @property
    def is_ready(self) -> bool:
        return self.state == "ready" and self.responds

    def kill(self) -> None:
        """Returns when it can answer no more calls."""
        self.process.kill()
        self.process.wait()

    def has_ended(self) -> bool:
        """One that hangs is ended here, since every change would wait for it."""
        now = time.monotonic()
        silence = now - self._pinged_at
        if self._ping.done():
            if silence > _PING_SECONDS:
                self._ping, self._pinged_at, self._busy_at = self.link.ask("ping"), now, now
        elif silence > _LONGEST_SILENCE or self._idle_seconds(now) > _LONGEST_IDLE_SILENCE:
            self.failure = f"it did not answer for {silence:.0f} s"
            self.process.kill()
        if self.process.poll() is None:
            return False
        self._relay.join(1)
        return True

    def _idle_seconds(self, now: float) -> float:
        with suppress(psutil.Error):
            before, self._cpu_seconds = self._cpu_seconds, sum(self._usage.cpu_times()[:2])
            if self._cpu_seconds > before or self._usage.status() == psutil.STATUS_DISK_SLEEP:
                self._busy_at = now
        return now - self._busy_at

    def _relay_log(self) -> None:
        """With one writer, no line can land inside another."""
        assert self.process.stderr is not None
        with self.process.stderr as lines:
            for line in lines:
                logs.relay(line.decode(errors="replace"), worker=self.number)
