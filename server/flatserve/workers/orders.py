"""What a worker is told when it starts. It travels over the link, since it holds secrets."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flatgraph import InvalidArgumentError
from flatserve.access import Security
from flatserve.graphs.layout import Repository
from flatserve.graphs.loading import Precision
from flatserve.graphs.shared_manager import Verdict
from flatserve.graphs.sources import Sources
from flatserve.graphs.store import Stamp
from flatserve.limits import Limits
from flatserve.tls import Pems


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
    # These three are as the server found them at its start, whatever is on disk now.
    pems: Pems | None = field(repr=False)
    digests: Mapping[str, bytes]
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


def digest_of(model: Path) -> bytes:
    """Of a file, or of the files in a SavedModel's folder."""
    digest = hashlib.sha256()
    try:
        for path in sorted(filter(Path.is_file, model.rglob("*"))) if model.is_dir() else [model]:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        raise InvalidArgumentError(f"{model}: cannot read it: {error.strerror}") from None
    return digest.digest()
