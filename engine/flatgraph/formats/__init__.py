"""Bytes to graphs. Every format's quirks end in this package."""

import io
import os
from pathlib import Path
from typing import BinaryIO

from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.formats.recognition import HEAD_BYTES, recognise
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
            return _from_stream(io.BytesIO(source), None)
        if not isinstance(source, str | os.PathLike):
            raise InvalidArgumentError(f"load takes a path or bytes, not {type(source).__name__}")
        try:
            return _from_path(Path(source))
        except OSError as error:
            raise _unreadable(source, error) from None


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: str | os.PathLike[str], error: OSError) -> InvalidArgumentError:
    return InvalidArgumentError(f"cannot read {quoted(str(path))}: {error.strerror}")


def _from_path(path: Path) -> Graph:
    if names := shards.names_beside(path):
        return import_graph(shards.read_shards(names, lambda name: read_file(path.parent / name)))
    with path.open("rb") as file:
        return _from_stream(file if file.seekable() else io.BytesIO(file.read()), path.parent)


def _from_stream(stream: BinaryIO, folder: Path | None) -> Graph:
    """Each importer is slow to import, and most processes need one or none."""
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    match recognise(head):
        case "onnx":
            from flatgraph.formats.onnx.importer import load_model

            return load_model(stream, folder)
        case "graph_def":
            from flatgraph.formats.tensorflow.importer import load_graph_def

            return load_graph_def(stream)
    return import_graph(_read_samediff(stream.read()))


def _read_samediff(data: bytes) -> GraphRecord:
    if data.startswith(sdnb.MAGIC):
        return shards.read_single(data)
    if data.startswith(sdz.MAGICS):
        return sdz.read_archive(data)
    return read_graph(data)
