"""The options of `flatserve serve` for TLS and tokens."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from flatserve.cli.settings import security_setting
from flatserve.observability import logs
from flatserve.serving.access import Right, Security
from flatserve.tokens import checked_token, create_token_file, read_tokens
from flatserve.transport.tls import ServerTls

F = TypeVar("F", bound=Callable[..., object])

_FILE = click.Path(dir_okay=False, path_type=Path)


def security_settings(command: F) -> F:
    options = [
        security_setting("--tls-cert", type=_FILE, help="The server's PEM certificate chain."),
        security_setting("--tls-key", type=_FILE, help="Its private key."),
        security_setting(
            "--tls-client-ca", type=_FILE, help="Clients need a certificate from this."
        ),
    ]
    for right in Right:
        flag = f"--{right.name.lower()}-token"
        options += [
            security_setting(
                flag, multiple=True, metavar="TOKEN", help=f"Needed to {right.value}."
            ),
            security_setting(f"{flag}-file", type=_FILE, help="A file of those, one a line."),
        ]
    options += [
        security_setting(
            "--create-admin-token", is_flag=True, help="Write an admin token file if absent."
        ),
        security_setting(
            "--open-admin", is_flag=True, help="Allow changes without an admin token."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def security_from(given: dict[str, Any]) -> Security:
    if given["create_admin_token"]:
        if given["admin_token_file"] is None:
            if given["store"] is None:
                raise click.UsageError("--create-admin-token needs --admin-token-file or --store")
            given = given | {"admin_token_file": given["store"] / "admin-token"}
        if create_token_file(given["admin_token_file"]):
            logs.info("created an admin token", path=given["admin_token_file"])
    tokens = {}
    for right in Right:
        stated, file = (given[f"{right.name.lower()}_token{end}"] for end in ("", "_file"))
        tokens[right] = [*map(checked_token, stated), *(read_tokens(file) if file else ())]
    if given["open_admin"] and tokens[Right.ADMIN]:
        raise click.UsageError("--open-admin is for a server that has no admin token")
    cert, key, client_ca = given["tls_cert"], given["tls_key"], given["tls_client_ca"]
    if (cert or key or client_ca) and not (cert and key):
        raise click.UsageError("TLS needs both --tls-cert and --tls-key")
    return Security(tokens, given["open_admin"], ServerTls(cert, key, client_ca) if cert else None)
