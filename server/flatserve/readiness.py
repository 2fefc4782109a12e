"""What the probes say. A server that awaits a repository's graph still serves the others."""

from collections.abc import Collection

from flatserve.observability import logs


def readiness(state: str, awaited: Collection[str]) -> str:
    """It names no graph, since the probes need no token."""
    return "a repository's graph cannot be loaded" if state == "ready" and awaited else state


def log_readiness(awaited: Collection[str], **fields: object) -> None:
    if awaited:
        logs.warning("not ready until these graphs are mended or removed", awaited=sorted(awaited))
    else:
        logs.info("ready", **fields)
