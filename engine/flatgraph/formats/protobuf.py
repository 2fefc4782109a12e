"""Parses a protobuf file without its large tensors, which go straight into arrays of their own.

Given the whole file, the parser would hold the GIL while it copied every weight, and each would
be copied again on its way out.
"""

import io
import secrets
from collections.abc import Mapping
from typing import BinaryIO, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError, Message

from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.wire_format import DELIMITED, UnknownKindError, fields, header
from flatgraph.ir.types import Array
from flatgraph.limits import load_limits

# By field number: the paths inside that message, or None for the bytes that are to be taken out.
Paths: TypeAlias = Mapping[int, "Paths | None"]

_LARGE = 4096
_DEEPEST = 100  # the parser's own limit
_MOST_FIELDS = 2**20  # past these, or this many in a row off the paths, the rest stays as it is
_MOST_STRAY_FIELDS = 256
# What the parser may make of a byte that could begin a message, and of any other.
_BYTES_PER_MESSAGE, _BYTES_PER_BYTE = 100, 8
_NOT_TAGS = bytes(byte for byte in range(256) if byte & 7 != DELIMITED)


class Blobs:
    """The bytes that were taken out. Each left a token in its field."""

    def __init__(self) -> None:
        self._prefix = secrets.token_bytes(16)
        self._arrays: dict[bytes, Array] = {}
        self.size = 0

    def content(self, field: bytes) -> Array:
        """The bytes that a field had in the file, as an aligned array."""
        taken = self._arrays.get(field)
        return np.frombuffer(field, np.uint8).copy() if taken is None else taken

    def take(self, stream: BinaryIO, size: int) -> bytes:
        self.size += size
        load_limits().check_memory(self.size)
        token = self._prefix + len(self._arrays).to_bytes(4)
        self._arrays[token] = read_array(stream, size)
        return token


def read_array(stream: BinaryIO, size: int) -> Array:
    """In pieces, because a stream in memory holds the GIL while it copies."""
    array = np.empty(size, np.uint8)
    for start in range(0, size, 2**22):
        piece = array[start : start + 2**22]
        if stream.readinto(piece.data) != len(piece):  # type: ignore[attr-defined]
            raise InvalidArgumentError("the file is cut short")
    return array


def parse(stream: BinaryIO, message: Message, paths: Paths, what: str) -> Blobs:
    """Fills `message` from the whole stream."""
    size, extractor = stream.seek(0, io.SEEK_END), _BlobExtractor(stream)
    try:
        skeleton = extractor.message(0, size, paths, 0)
        tags = len(skeleton.translate(None, _NOT_TAGS))
        most = _BYTES_PER_MESSAGE * tags + _BYTES_PER_BYTE * len(skeleton)
        load_limits().check_memory(most, "parsing the file")
        message.ParseFromString(skeleton)
    except (DecodeError, InvalidArgumentError) as error:
        raise InvalidArgumentError(f"not a valid {what}: {error}") from None
    return extractor.blobs


class _StreamSlices:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def __getitem__(self, span: slice) -> bytes:
        self._stream.seek(span.start)
        return self._stream.read(span.stop - span.start)


class _BlobExtractor:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._slices = _StreamSlices(stream)
        self._fields_left = _MOST_FIELDS
        self.blobs = Blobs()

    def message(self, start: int, stop: int, paths: Paths, depth: int) -> bytes:
        """The message at these positions, with a token in place of each blob."""
        parts, copied, strays = [], start, 0
        try:
            for tag, position, body, end in fields(self._slices, start, stop):
                number = tag >> 3
                if end - body >= _LARGE and number in paths and depth < _DEEPEST:
                    parts.append(self._read(copied, position))
                    if (inner := paths[number]) is None:
                        self._stream.seek(body)
                        content = self.blobs.take(self._stream, end - body)
                    else:
                        content = self.message(body, end, inner, depth + 1)
                    parts += header(number, len(content)), content
                    copied = end
                strays = 0 if number in paths else strays + 1
                self._fields_left -= 1
                if strays == _MOST_STRAY_FIELDS or self._fields_left <= 0:
                    break
        except UnknownKindError:
            pass  # the parser judges the rest
        except DecodeError:
            raise InvalidArgumentError("the file is cut short, or damaged") from None
        return b"".join([*parts, self._read(copied, stop)])

    def _read(self, start: int, stop: int) -> bytes:
        if stop - start > _LARGE:
            load_limits().check_memory((stop - start) * _BYTES_PER_BYTE, "parsing the file")
        return self._slices[start:stop]
