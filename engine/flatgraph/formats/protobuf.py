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
from flatgraph.ir.types import Array
from flatgraph.limits import load_limits

# By field number: the paths inside that message, or None for the bytes that are to be taken out.
Paths: TypeAlias = Mapping[int, "Paths | None"]

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5

_LARGE = 4096
_DEEPEST = 100  # the parser's own limit
_MOST_FIELDS = 2**20  # past these, or this many in a row off the paths, the rest stays as it is
_MOST_STRAY_FIELDS = 256
_LONGEST_HEADER = 20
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
    size, skinner = stream.seek(0, io.SEEK_END), _Skinner(stream)
    try:
        skeleton = skinner.message(0, size, paths, 0)
        tags = len(skeleton.translate(None, _NOT_TAGS))
        most = _BYTES_PER_MESSAGE * tags + _BYTES_PER_BYTE * len(skeleton)
        load_limits().check_memory(most, "parsing the file")
        message.ParseFromString(skeleton)
    except (DecodeError, InvalidArgumentError) as error:
        raise InvalidArgumentError(f"not a valid {what}: {error}") from None
    return skinner.blobs


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The number, and the position after it."""
    number = 0
    for count, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, position + count + 1
    raise InvalidArgumentError("the file is cut short, or damaged")


def _varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


class _Skinner:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._fields_left = _MOST_FIELDS
        self.blobs = Blobs()

    def message(self, start: int, stop: int, paths: Paths, depth: int) -> bytes:
        parts, copied, position, strays = [], start, start, 0
        while position < stop and strays < _MOST_STRAY_FIELDS and self._fields_left > 0:
            header = self._read(position, min(position + _LONGEST_HEADER, stop))
            tag, used = read_varint(header, 0)
            number, kind, size = tag >> 3, tag & 7, 0
            if kind in (VARINT, DELIMITED):
                value, used = read_varint(header, used)
                size = value if kind == DELIMITED else 0
            elif kind in (FIXED32, FIXED64):
                size = 4 if kind == FIXED32 else 8
            else:
                break
            body, end = position + used, position + used + size
            if end > stop:
                raise InvalidArgumentError("the file is cut short, or damaged")
            if size >= _LARGE and number in paths and depth < _DEEPEST:
                parts.append(self._read(copied, position))
                self._stream.seek(body)
                inner = paths[number]
                if inner is None:
                    content = self.blobs.take(self._stream, size)
                else:
                    content = self.message(body, end, inner, depth + 1)
                parts += _varint(tag), _varint(len(content)), content
                copied = end
            position, strays = end, 0 if number in paths else strays + 1
            self._fields_left -= 1
        return b"".join([*parts, self._read(copied, stop)])

    def _read(self, start: int, stop: int) -> bytes:
        if stop - start > _LARGE:
            load_limits().check_memory((stop - start) * _BYTES_PER_BYTE, "parsing the file")
        self._stream.seek(start)
        return self._stream.read(stop - start)
