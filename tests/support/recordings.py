"""Reads what tests/java/record wrote: graphs, inputs, and the answers of real SameDiff."""

import gzip
import io
from dataclasses import dataclass
from functools import cache

from flatgraph.formats.flatbuffer import Buffer
from flatgraph.formats.samediff.arrays import read_array
from tests.support.models import ROOT


@dataclass(frozen=True)
class Recording:
    name: str
    is_random: bool
    graph: bytes
    inputs: dict
    expected: dict


@cache
def recordings():
    files = sorted((ROOT / "tests" / "java" / "fixtures").glob("*.gz"))
    return [recording for path in files for recording in _read(path)]


def _read(path):
    stream = io.BytesIO(gzip.decompress(path.read_bytes()))

    def number():
        return int.from_bytes(stream.read(4))

    def blob():
        return stream.read(number())

    def arrays():
        count = number()
        return {blob().decode(): read_array(Buffer(blob(), "array").root()) for _ in range(count)}

    while name := blob().decode():
        yield Recording(f"{path.stem}/{name}", stream.read(1) == b"\1", blob(), arrays(), arrays())
