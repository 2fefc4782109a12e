"""Bytes to graphs. Every format's quirks end in this package."""

import os
from pathlib import Path

from flatgraph.errors import InvalidArgumentError, UnsupportedError, quoted
from flatgraph.formats.samediff.importer import import_graph
from flatgraph.formats.samediff.reader import read_graph
from flatgraph.graph import Graph


def load(source: str | os.PathLike[str] | bytes | bytearray | memoryview) -> Graph:
    """Read a graph from a file or from its bytes. The format is recognised by content."""
    if isinstance(source, bytes | bytearray | memoryview):
        return _load_bytes(bytes(source))
    try:
        data = Path(source).read_bytes()
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {quoted(str(source))}: {error.strerror}") from None
    return _load_bytes(data)


def _load_bytes(data: bytes) -> Graph:
    if data.startswith((b"SDNB", b"PK\x03\x04")):
        raise UnsupportedError(
            "SDNB and zip containers are not supported: save the graph with SameDiff.asFlatFile"
        )
    return import_graph(read_graph(data))
