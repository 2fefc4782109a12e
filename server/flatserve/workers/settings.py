"""What a worker is told when it starts. It travels over the link, since it holds secrets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flatserve.graphs.layout import Repository
from flatserve.transport.tls import Pems


@dataclass(frozen=True)
class WorkerSettings:
    host: str
    port: int
    workers: int
    threads: int
    options: Mapping[str, Any] = field(repr=False)  # the rest of a `Server`'s arguments
    plugins: Sequence[str]
    log_level: str
    # These two are as the server found them at its start, whatever is on disk now.
    pems: Pems | None = field(repr=False)
    layouts: Sequence[Repository]
    store: Path = Path()
    member: str = ""  # the server's name in its store
    listens_late: bool = False  # others already serve what it will
    http_descriptor: int = -1  # of the HTTP port's listening socket, which a worker inherits
    # For a replacement: the graphs that the worker before it still awaited.
    awaited: frozenset[str] | None = None
