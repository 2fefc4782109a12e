"""A worker's process. The supervisor runs it, with the number of its end of the link."""

import os
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import flatgraph
from flatgraph.errors import CancelledError
from flatserve.observability import logs
from flatserve.plugins import load_plugins
from flatserve.process import prepare_process
from flatserve.workers.link import Link
from flatserve.workers.settings import WorkerSettings
from flatserve.workers.worker import Worker


def main(descriptor: int) -> int:
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    settings: WorkerSettings = connection.recv()
    os.set_inheritable(settings.http_descriptor, False)

    def die_with_the_supervisor() -> None:
        """At once: the store's lock went with it, and the next server will want the port."""
        if settings.options["sources"].store is None:
            shutil.rmtree(settings.store, ignore_errors=True)
        os._exit(1)

    prepare_process()
    with logs.sent_to_stderr(settings.log_level):
        supervisor = Link(connection)
        worker = Worker(settings, supervisor)
        methods: dict[str, Callable[..., object]] = {
            "ping": lambda: None,
            "sync": worker.manager.sync,
            "reread": worker.reread_own,
            "metrics": worker.snapshot,
        }
        supervisor.listen(methods, die_with_the_supervisor)
        try:
            load_plugins(settings.plugins)
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: worker.stopping.set())
            with suppress(CancelledError), worker:
                worker.take_http(True)
                worker.wait()
        except flatgraph.Error as error:
            supervisor.ask("failed", str(error)).result()
            return 1
        except Exception:
            logs.bug("a bug")
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
