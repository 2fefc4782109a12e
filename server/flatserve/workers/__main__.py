"""A worker's process. The supervisor runs it, with the number of its end of the link."""

import os
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import click

import flatgraph
from flatgraph.errors import CancelledError
from flatserve.cli.options import load_plugins
from flatserve.observability import logs
from flatserve.server import prepare_process
from flatserve.workers.link import Link
from flatserve.workers.orders import Orders
from flatserve.workers.worker import Worker


def main(descriptor: int) -> int:
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    orders: Orders = connection.recv()
    os.set_inheritable(orders.http_descriptor, False)

    def die_with_the_supervisor() -> None:
        """At once: the store's lock went with it, and the next server will want the port."""
        if orders.sources.store is None:
            shutil.rmtree(orders.store, ignore_errors=True)
        os._exit(1)

    prepare_process()
    with logs.sent_to_stderr(orders.log_level):
        supervisor = Link(connection)
        worker = Worker(orders, supervisor)
        methods: dict[str, Callable[..., object]] = {
            "ping": lambda: None,
            "catch_up": worker.catch_up,
            "reread": worker.reread_own,
            "metrics": lambda: list(worker.metrics.registry.collect()),
        }
        supervisor.listen(methods, die_with_the_supervisor)
        try:
            load_plugins(orders.plugins)
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: worker.stopping.set())
            with suppress(CancelledError), worker:
                supervisor.ask("set_ready", True).result()
                worker.wait()
                supervisor.ask("set_ready", False)
        except (flatgraph.Error, click.ClickException) as error:
            supervisor.ask("failed", str(error)).result()
            return 1
        except Exception:
            logs.bug("a bug")
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
