"""A real `flatserve serve`, on ports of its own choosing."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

FLATSERVE = (sys.executable, "-m", "flatserve")


@contextmanager
def serving(*arguments, command=FLATSERVE, cwd=None, **environment):
    """Yields the server's address."""
    variables = {**os.environ, "FLATSERVE_PORT": "0", "FLATSERVE_HTTP_PORT": "0", **environment}
    line = [*command, "serve", *map(str, arguments)]
    with subprocess.Popen(
        line, env=variables, cwd=cwd, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield re.match(r"Listening on (\S+);", process.stdout.readline())[1]
        finally:
            process.terminate()
    assert process.returncode == 0 or sys.platform == "win32"
