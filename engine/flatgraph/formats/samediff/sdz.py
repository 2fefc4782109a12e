"""Zips: `.sdz` holds an SDNB file or its shards. Entries are unpacked in memory, one at a time."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from flatgraph.errors import (
    InvalidArgumentError,
    LimitExceededError,
    UnsupportedError,
    quoted,
    quoted_list,
)
from flatgraph.formats.samediff import sdnb, shards
from flatgraph.formats.samediff.records import GraphRecord

MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_MOST_ENTRIES = 4096
# Trained weights hardly shrink, but a small model may be all zeros.
_ANY_RATIO_BYTES = 256 * 2**20
_MOST_RATIO = 16
_ENCRYPTED = 1


def read_archive(data: bytes) -> GraphRecord:
    with _translating_errors():
        archive = zipfile.ZipFile(io.BytesIO(data))
    entries = archive.infolist()
    if len(entries) > _MOST_ENTRIES:
        raise LimitExceededError(f"the zip has {len(entries)} entries, above {_MOST_ENTRIES}")
    if "configuration.json" in archive.namelist():
        raise UnsupportedError(
            "this is a MultiLayerNetwork or ComputationGraph from Deeplearning4j's "
            "ModelSerializer, not a SameDiff graph: build the network in SameDiff with the same "
            "weights, and save it with SameDiff.asFlatFile"
        )
    models = [entry for entry in entries if _read(archive, entry, len(sdnb.MAGIC)) == sdnb.MAGIC]
    if not models:
        raise UnsupportedError(
            f"this zip is not an .sdz: it holds {quoted_list(archive.namelist()) or 'nothing'}, "
            "and no SDNB file. If there is a SameDiff graph in it, unzip that and load it"
        )
    size = sum(entry.file_size for entry in models)
    if size > max(_ANY_RATIO_BYTES, _MOST_RATIO * len(data)):
        raise LimitExceededError(
            f"this zip of {len(data)} bytes would unpack to {size}, more than {_MOST_RATIO} times "
            "as many. If you trust it, unzip it and load what it holds"
        )
    by_name = {entry.filename: entry for entry in models}
    names = [entry.filename for entry in models]

    def read(name: str) -> bytes:
        return _read(archive, by_name[name], by_name[name].file_size)

    if len(names) == 1 and not shards.SHARD_NAME.fullmatch(names[0]):
        return shards.read_single(read(names[0]))
    return shards.read_shards(shards.in_order(names), read)


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, size: int) -> bytes:
    name = quoted(entry.filename)
    if entry.flag_bits & _ENCRYPTED:
        raise UnsupportedError(f"the zip's entry {name} is encrypted")
    # zipfile stops at `size` only for these methods. Java writes no others.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnsupportedError(f"the zip's entry {name} is neither stored nor deflated")
    with _translating_errors(), archive.open(entry) as stream:
        return stream.read(size)


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        struct.error,
        EOFError,
        NotImplementedError,
        OverflowError,
        ValueError,
    ) as error:
        raise InvalidArgumentError(
            f"not a valid zip: {quoted(str(error) or 'cut short')}"
        ) from None
