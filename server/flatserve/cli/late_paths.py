"""Paths that may appear only after the server has started.

For an `oci://` model, KServe starts a second container that links the model into place, and sets
MODEL_INIT_MODE=async to tell the runtime to wait for it.
"""

import os
import time
from pathlib import Path

import click

from flatgraph.errors import quoted

TIMEOUT_SECONDS = 600.0
_PAUSE_SECONDS = 0.1


def wait_if_asked(path: Path) -> None:
    if os.environ.get("MODEL_INIT_MODE") != "async" or _exists(path):
        return
    click.echo(f"Waiting for {quoted(str(path))}, because MODEL_INIT_MODE is async", err=True)
    end = time.monotonic() + TIMEOUT_SECONDS
    while not _exists(path):
        if time.monotonic() >= end:
            raise click.BadParameter(
                f"{quoted(str(path))} did not appear within {TIMEOUT_SECONDS:g} s"
            )
        time.sleep(_PAUSE_SECONDS)


def _exists(path: Path) -> bool:
    try:
        path.stat()
    except FileNotFoundError:
        return False
    except OSError as error:  # waiting would not help
        raise click.BadParameter(
            f"cannot read {quoted(str(path))}: {error.strerror} (the model's container must run as "
            "the same user, which KServe's uidModelcar sets)"
        ) from None
    return True
