"""Walks the fields of a protobuf message without parsing or copying their contents.

Model files and requests both have their tensors taken out this way, before the parser sees them.
Malformed bytes raise protobuf's own DecodeError.
"""

from collections.abc import Iterator
from typing import Protocol

from google.protobuf.message import DecodeError

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5

_FIXED_SIZES = {FIXED64: 8, FIXED32: 4}
_SHORT_TAGS = frozenset(tag for tag in range(0x80) if tag & 7 in (VARINT, DELIMITED))
_LONGEST_VARINT = 10
_LONGEST_HEADER = 2 * _LONGEST_VARINT


class Sliceable(Protocol):
    def __getitem__(self, span: slice, /) -> bytes: ...


class UnknownKindError(DecodeError):
    """The field is a group, which only the parser can skip, or it is not valid."""


def fields(data: Sliceable, start: int, stop: int) -> Iterator[tuple[int, int, int, int]]:
    """For each field: its tag, its start, the start of its content, and its end.

    A tag is the field's number times 8, plus its kind. A varint counts as part of the header.
    """
    while start < stop:
        head = data[start : start + _LONGEST_HEADER]
        # A request may hold a million short strings, so two-byte headers are read in line.
        if len(head) > 1 and (tag := head[0]) in _SHORT_TAGS and (size := head[1]) < 0x80:
            content = start + 2
        else:
            tag, used = read_varint(head, 0)
            if tag & 7 in _FIXED_SIZES:
                size = _FIXED_SIZES[tag & 7]
            elif tag & 7 in (VARINT, DELIMITED):
                size, used = read_varint(head, used)
            else:
                raise UnknownKindError("a field is of no known kind")
            content = start + used
        end = content if tag & 7 == VARINT else content + size
        if end > stop:
            raise DecodeError("a field is cut short")
        yield tag, start, content, end
        start = end


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The number, and the position after it."""
    if position < len(data) and (byte := data[position]) < 0x80:
        return byte, position + 1
    number = shift = 0
    for byte in data[position : position + _LONGEST_VARINT]:
        number |= (byte & 0x7F) << shift
        shift, position = shift + 7, position + 1
        if byte < 0x80:
            return number, position
    raise DecodeError("a number is cut short")


def header(number: int, size: int) -> bytes:
    """What goes before the `size` bytes of a delimited field."""
    encoded = []
    for rest in (number << 3 | DELIMITED, size):
        while rest > 0x7F:
            encoded.append(rest & 0x7F | 0x80)
            rest >>= 7
        encoded.append(rest)
    return bytes(encoded)
