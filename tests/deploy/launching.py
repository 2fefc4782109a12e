"""Processes that last as long as a `with` block."""

import re
import socket
import subprocess
from contextlib import contextmanager


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


def free_port(host="127.0.0.1"):
    with socket.create_server((host, 0)) as free:
        return free.getsockname()[1]


def announced(server):
    """The gRPC address and the metrics URL that `flatserve serve` prints when it is ready."""
    line = server.stdout.readline()
    found = re.fullmatch(r"Listening on (\S+); metrics at (\S+)\n", line)
    assert found, f"the server printed {line!r}"
    return found.groups()
