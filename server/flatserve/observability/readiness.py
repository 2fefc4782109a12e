"""What the probes and the log say of a server's state."""

from collections.abc import Collection, Iterable
from enum import Enum

from flatserve.observability import logs


def readiness(state: str, awaited: Collection[str]) -> str:
    """It names no graph, since the probes need no token."""
    return "a repository's graph cannot be loaded" if state == "ready" and awaited else state


def log_listening(address: str, url: str, open_rights: Iterable[Enum], **fields: object) -> None:
    without_token = sorted(right.name.lower() for right in open_rights)
    logs.info("listening", grpc=address, metrics=url, without_token=without_token, **fields)


def log_readiness(awaited: Collection[str], **fields: object) -> None:
    if awaited:
        logs.warning("not ready until these graphs are mended or removed", awaited=sorted(awaited))
    else:
        logs.info("ready", **fields)
