"""A real `flatserve serve`, on ports of its own choosing."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

FLATSERVE = (sys.executable, "-m", "flatserve")


class Running(NamedTuple):
    process: subprocess.Popen
    address: str
    metrics_url: str


@contextmanager
def started(*arguments, command=FLATSERVE, cwd=None, stderr=None, **environment):
    """Yields once it is ready. If it is still running afterwards, it gets SIGTERM."""
    variables = {**os.environ, "FLATSERVE_PORT": "0", "FLATSERVE_HTTP_PORT": "0", **environment}
    line = [*command, "serve", *map(str, arguments)]
    with subprocess.Popen(
        line, env=variables, cwd=cwd, stdout=subprocess.PIPE, stderr=stderr, text=True
    ) as process:
        try:
            ready = re.match(r"Listening on (\S+); metrics at (\S+)", process.stdout.readline())
            assert ready, "the server did not start"
            yield Running(process, ready[1], ready[2])
        finally:
            process.terminate()


@contextmanager
def serving(*arguments, **options):
    """Yields the server's address."""
    with started(*arguments, **options) as running:
        yield running.address
    assert running.process.returncode == 0 or sys.platform == "win32"
