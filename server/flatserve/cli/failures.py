"""Turns what goes wrong in a command into a message and an exit status."""

import io
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

import flatserve

SOME_REQUESTS_FAILED, INTERRUPTED, _PIPE_CLOSED = 9, 130, 141
EXIT_STATUSES = {
    0: "Success.",
    1: "A bad file, graph or value, or any error not below.",
    2: "Bad usage.",
    3: "No server is available.",
    4: "No such graph or version.",
    5: "The name or id is in use.",
    6: "The token is missing or unknown, or may not do that.",
    7: "The timeout passed.",
    8: "A limit was passed, or the server is overloaded.",
    SOME_REQUESTS_FAILED: "Some of the requests of bench failed.",
    INTERRUPTED: "Ctrl-C.",
    _PIPE_CLOSED: "The reader of the output went away.",
}
_STATUS_OF_KIND = {
    "unavailable": 3,
    "not_found": 4,
    "already_exists": 5,
    "unauthenticated": 6,
    "permission_denied": 6,
    "deadline_exceeded": 7,
    "limit_exceeded": 8,
}


def kind_of(error: Exception) -> str:
    """NotFoundError is "not_found"."""
    return re.sub("(?<=.)(?=[A-Z])", "_", type(error).__name__.removesuffix("Error")).lower()


@contextmanager
def reported(ctx: click.Context) -> Iterator[None]:
    """Around a subcommand, with the parsing of its arguments."""
    as_json = "--json" in ctx.args
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except KeyboardInterrupt:
        ctx.exit(INTERRUPTED)
    except BrokenPipeError:
        _discard_output()
        ctx.exit(_PIPE_CLOSED)
    except click.UsageError as error:
        if as_json:
            _print_json("usage", _printable(error.format_message()))
        raise
    except click.exceptions.Exit:
        raise
    except Exception as error:
        kind, message = _described(error)
        if as_json:
            _print_json(kind, _printable(message))
        click.echo(f"Error: {_printable(message)}", err=True)
        # To a script, 3 must not mean both "start a server" and "its port is in use".
        ctx.exit(1 if ctx.invoked_subcommand == "serve" else _STATUS_OF_KIND.get(kind, 1))


def _described(error: Exception) -> tuple[str, str]:
    """Anything else is a bug, and keeps its traceback."""
    if isinstance(error, click.ClickException):
        return "invalid_argument", error.format_message()
    if isinstance(error, MemoryError):
        return "limit_exceeded", "out of memory"
    if isinstance(error, OSError):
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        file = "" if error.filename is None else f"{error.filename}: "
        return "system", f"{file}{error.strerror or error}"
    if isinstance(error, flatserve.Error):
        return kind_of(error), str(error)
    raise error


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _print_json(kind: str, message: str) -> None:
    with suppress(OSError):
        click.echo(json.dumps({"error": {"kind": kind, "message": message}}))


def _discard_output() -> None:
    """Or Python would try to write it again as it exits, and complain."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
