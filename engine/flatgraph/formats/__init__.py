"""Bytes to graphs. Every format's quirks end in this package."""

import os
from pathlib import Path

from flatgraph.errors import InvalidArgumentError, UnsupportedError, quoted
from flatgraph.formats.samediff.importer import import_graph
from flatgraph.formats.samediff.reader import read_graph
from flatgraph.graph import Graph


def load(source: str | os.PathLike[str] | bytes | bytearray | memoryview) -> Graph:
    """Read a graph from a file or from its bytes. The format is recognised by content."""
    data = (
        bytes(source) if isinstance(source, bytes | bytearray | memoryview) else read_file(source)
    )
    if data.startswith((b"SDNB", b"PK\x03\x04")):
        raise UnsupportedError(
            "SDNB and zip containers are not supported: save the graph with SameDiff.asFlatFile"
        )
    return import_graph(read_graph(data))


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {quoted(str(path))}: {error.strerror}") from None
