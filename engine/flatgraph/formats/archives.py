"""Reads zips within bounds. Entries are unpacked in memory, one at a time."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from flatgraph.errors import InvalidArgumentError, LimitExceededError, UnsupportedError, quoted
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


class Archive:
    def __init__(self, data: bytes) -> None:
        with _translating_errors():
            self._zip = zipfile.ZipFile(_Stream(data))
        self._size, entries = len(data), self._zip.infolist()
        if len(entries) > _MOST_ENTRIES:
            raise LimitExceededError(f"the zip has {len(entries)} entries, above {_MOST_ENTRIES}")
        if sum(entry.compress_size for entry in entries) > len(data):
            raise InvalidArgumentError("not a valid zip: its entries overlap, or are cut short")
        self.names = self._zip.namelist()

    def check_room(self, names: Iterable[str]) -> None:
        """Call this with all that is to be unpacked."""
        size = sum(self._zip.getinfo(name).file_size for name in names)
        if size > max(_ANY_RATIO_BYTES, _MOST_RATIO * self._size):
            raise LimitExceededError(
                f"this zip of {self._size} bytes would unpack to {size}, more than {_MOST_RATIO} "
                "times as many. If you trust it, unzip it and load what it holds"
            )
        load_limits().check_memory(size, "the zip, unpacked,")

    def open(self, name: str, most: int | None = None) -> io.BytesIO:
        """The entry, or its first bytes."""
        entry = self._zip.getinfo(name)
        if entry.flag_bits & _ENCRYPTED:
            raise UnsupportedError(f"the zip's entry {quoted(name)} is encrypted")
        # zipfile stops at the size asked for only with these methods.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnsupportedError(f"the zip's entry {quoted(name)} is neither stored nor deflated")
        unpacked, size = io.BytesIO(), entry.file_size if most is None else most
        with _translating_errors(), self._zip.open(entry) as stream:
            while piece := stream.read(min(size - unpacked.tell(), _PIECE_BYTES)):
                unpacked.write(piece)
        unpacked.seek(0)
        return unpacked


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
