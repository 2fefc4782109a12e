"""The options of every command that talks to a server."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from flatserve.cli.settings import setting
from flatserve.client import Client
from flatserve.protocol import DEFAULT_PORT
from flatserve.tokens import read_tokens

_FILE = click.Path(dir_okay=False, path_type=Path)
_OPTIONS = (
    setting(
        "-s",
        "--server",
        default=f"localhost:{DEFAULT_PORT}",
        metavar="HOST:PORT",
        help="The server to talk to.",
    ),
    setting("--token", metavar="TOKEN", help="A bearer token."),
    setting("--token-file", type=_FILE, help="A file whose first line is one."),
    setting("--tls", is_flag=True, help="Use TLS, and trust the usual authorities."),
    setting("--ca", type=_FILE, help="Use TLS, and trust this PEM certificate."),
    setting("--cert", type=_FILE, help="The client's certificate, for mutual TLS."),
    setting("--key", type=_FILE, help="Its private key."),
)


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets a `client` in place of these options."""

    @functools.wraps(command)
    def connected(server: str, token: str | None, token_file: Path | None, **rest: Any) -> None:
        if token is None and token_file is not None:
            token = read_tokens(token_file)[0]
        tls = {name: rest.pop(name) for name in ("tls", "ca", "cert", "key")}
        with Client(server, token=token, **tls) as client:
            command(client=client, **rest)

    result: Callable[..., None] = connected
    for option in reversed(_OPTIONS):
        result = option(result)
    return result
