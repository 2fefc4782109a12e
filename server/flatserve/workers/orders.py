"""What a worker is told when it starts. It travels over the link, since it holds secrets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flatserve.graphs.layout import Repository
from flatserve.graphs.loading import Precision
from flatserve.graphs.shared_manager import Verdict
from flatserve.graphs.sources import Sources
from flatserve.graphs.store import Stamp
from flatserve.limits import Limits
from flatserve.serving.access import Security
from flatserve.transport.tls import Pems


@dataclass(frozen=True)
class Orders:
    host: str
    port: int
    workers: int
    threads: int
    precision: Precision
    sources: Sources
    store: Path
    limits: Limits
    security: Security
    drain_delay: float
    drain_seconds: float
    lenient_readiness: bool
    plugins: Sequence[str]
    log_level: str
    # These two are as the server found them at its start, whatever is on disk now.
    pems: Pems | None = field(repr=False)
    layouts: Sequence[Repository]
    # The server's name in its store, and whether other servers had that open already.
    member: str = ""
    listens_late: bool = False
    # The HTTP port's listening socket, which a worker inherits.
    http_descriptor: int = -1
    # None until the first workers have loaded the graphs.
    verdicts: Mapping[Stamp, Verdict] | None = None
    # For a replacement: the graphs that the worker before it still awaited.
    awaited: frozenset[str] | None = None
