"""Bytes to graphs. Every format's quirks end in this package."""

import os
from pathlib import Path

from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.formats.samediff import sdnb, sdz, shards
from flatgraph.formats.samediff.importer import import_graph
from flatgraph.formats.samediff.reader import read_graph
from flatgraph.formats.samediff.records import GraphRecord
from flatgraph.graph import Graph
from flatgraph.limits import (
    DEFAULT_MEMORY_LIMIT,
    DEFAULT_NESTING_LIMIT,
    DEFAULT_NODE_LIMIT,
    LoadLimits,
)


def load(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview,
    *,
    node_limit: int = DEFAULT_NODE_LIMIT,
    nesting_limit: int = DEFAULT_NESTING_LIMIT,
    memory_limit: int = DEFAULT_MEMORY_LIMIT,
) -> Graph:
    """Read a graph from a file or from its bytes. The format is recognised by content.

    For a model in shards, give the path of any shard, or the path that it was saved under.
    `node_limit` counts a sub-graph once for each call, and `memory_limit` is bytes of weights.
    """
    with LoadLimits(node_limit, nesting_limit, memory_limit).applied():
        if isinstance(source, bytes | bytearray | memoryview):
            return import_graph(_from_bytes(bytes(source)))
        if not isinstance(source, str | os.PathLike):
            raise InvalidArgumentError(f"load takes a path or bytes, not {type(source).__name__}")
        return import_graph(_from_path(Path(source)))


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {quoted(str(path))}: {error.strerror}") from None


def _from_bytes(data: bytes) -> GraphRecord:
    if data.startswith(sdnb.MAGIC):
        return shards.read_single(data)
    if data.startswith(sdz.MAGICS):
        return sdz.read_archive(data)
    return read_graph(data)


def _from_path(path: Path) -> GraphRecord:
    names = shards.names_beside(path)
    if names:
        return shards.read_shards(names, lambda name: read_file(path.parent / name))
    return _from_bytes(read_file(path))
