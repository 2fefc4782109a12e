"""Zips: `.sdz` holds an SDNB file or its shards. Entries are unpacked in memory, one at a time."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from flatgraph.errors import (
    InvalidArgumentError,
    LimitExceededError,
    UnsupportedError,
    quoted,
    quoted_list,
)
from flatgraph.formats.samediff import sdnb, shards
from flatgraph.formats.samediff.records import GraphRecord
from flatgraph.limits import load_limits

MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_MOST_ENTRIES = 4096
# Trained weights hardly shrink, but a small model may be all zeros.
_ANY_RATIO_BYTES = 256 * 2**20
_MOST_RATIO = 16
_MOST_DIRECTORY_BYTES = 2**21
_PIECE_BYTES = 2**20
_ENCRYPTED = 1


class _Stream(io.BytesIO):
    """zipfile would parse a directory of any length. Nothing else is read in so long a piece."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > _MOST_DIRECTORY_BYTES:
            raise LimitExceededError(
                f"the zip's directory has {size} bytes, above the limit of {_MOST_DIRECTORY_BYTES}"
            )
        return super().read(size)


def read_archive(data: bytes) -> GraphRecord:
    with _translating_errors():
        archive = zipfile.ZipFile(_Stream(data))
    entries = archive.infolist()
    if len(entries) > _MOST_ENTRIES:
        raise LimitExceededError(f"the zip has {len(entries)} entries, above {_MOST_ENTRIES}")
    if sum(entry.compress_size for entry in entries) > len(data):
        raise InvalidArgumentError("not a valid zip: its entries overlap, or are cut short")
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
    load_limits().check_memory(size, "the zip, unpacked,")
    by_name = {entry.filename: entry for entry in models}
    names = [entry.filename for entry in models]

    def read(name: str) -> memoryview:
        return _read(archive, by_name[name], by_name[name].file_size)

    if len(names) == 1 and not shards.SHARD_NAME.fullmatch(names[0]):
        return shards.read_single(read(names[0]))
    return shards.read_shards(shards.in_order(names), read)


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, size: int) -> memoryview:
    name = quoted(entry.filename)
    if entry.flag_bits & _ENCRYPTED:
        raise UnsupportedError(f"the zip's entry {name} is encrypted")
    # zipfile stops at `size` only for these methods. Java writes no others.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnsupportedError(f"the zip's entry {name} is neither stored nor deflated")
    unpacked, filled = np.empty(size, np.uint8).data, 0
    with _translating_errors(), archive.open(entry) as stream:
        while piece := stream.read(min(size - filled, _PIECE_BYTES)):
            unpacked[filled : filled + len(piece)] = piece
            filled += len(piece)
    return unpacked[:filled]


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
