"""Threads for the work that must not hold up a transport's loop."""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import TypeAlias

from flatserve.observability import logs

_Job: TypeAlias = Callable[[], object]

_IDLE_SECONDS = 30


class ThreadPool:
    """Each job gets a thread at once. Admission and the scheduler bound how many there are.

    ThreadPoolExecutor would keep all the threads of a burst for ever, use them in turn with cold
    caches, and hold up the process's exit for them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[SimpleQueue[_Job]] = []

    def submit(self, job: _Job) -> None:
        with self._lock:
            if self._idle:
                self._idle.pop().put(job)
                return
        inbox = SimpleQueue[_Job]()
        inbox.put(job)
        try:
            threading.Thread(
                target=self._work, args=(inbox,), name="flatserve", daemon=True
            ).start()
        except RuntimeError:  # out of threads, and a late answer is better than none
            job()

    def _work(self, inbox: SimpleQueue[_Job]) -> None:
        while True:
            try:
                inbox.get(timeout=_IDLE_SECONDS)()
            except Empty:
                with self._lock:
                    if inbox in self._idle:
                        self._idle.remove(inbox)
                        return
                continue
            except Exception:
                logs.bug("a call failed outside its handler")
            with self._lock:
                self._idle.append(inbox)
