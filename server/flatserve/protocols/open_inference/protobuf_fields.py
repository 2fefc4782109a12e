"""Walks protobuf's wire format, for what its parser cannot do.

The parser copies a tensor twice on its way to NumPy, and makes up to a hundred bytes of each two
that it reads. So a large message has its fields counted, and its tensors taken out, beforehand.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias, TypeVar

from google.protobuf.message import DecodeError, Message

from flatgraph import InvalidArgumentError, LimitExceededError
from flatserve.protocols.open_inference.messages import check_entries

M = TypeVar("M", bound=Message)
# By field number, the messages inside a message that have repeated fields of their own.
Nesting: TypeAlias = Mapping[int, "Nesting"]

SMALL = 2**16  # a message of this size does no harm, and is quickest to parse as it is
_MOST_FIELDS = 2**20 + 2**18  # a request's strings, and the rest
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class _Field(NamedTuple):
    start: int
    content: int
    end: int


def parse_small(kind: type[M], data: bytes) -> M:
    if len(data) > SMALL:
        raise LimitExceededError(f"a {kind.__name__} may have {SMALL} bytes at most")
    return _parse(kind, data)


def parse_large(
    kind: type[M], data: bytes, nesting: Nesting, lifted: int | None = None
) -> tuple[M, list[memoryview]]:
    """The entries of the field numbered `lifted` are left out, and given as views of `data`."""
    try:
        fields = _Walker(data).walk(0, len(data), nesting, lifted)
    except DecodeError as error:
        raise _invalid(kind, error) from None
    check_entries(fields, "raw tensors")
    view, kept, taken, copied = memoryview(data), [], [], 0
    for field in fields:
        kept.append(view[copied : field.start])
        taken.append(view[field.content : field.end])
        copied = field.end
    return _parse(kind, b"".join([*kept, view[copied:]]) if taken else data), taken


def header(number: int, size: int) -> bytes:
    """What goes before the `size` bytes of a delimited field, whose number is below 16."""
    encoded = [number << 3 | _DELIMITED]
    while size > 0x7F:
        encoded.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*encoded, size])


def _parse(kind: type[M], data: bytes) -> M:
    try:
        return kind.FromString(data)
    except DecodeError as error:
        raise _invalid(kind, error) from None


def _invalid(kind: type[Message], error: DecodeError) -> InvalidArgumentError:
    return InvalidArgumentError(f"not a valid {kind.__name__}: {error}")


class _Walker:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._left = _MOST_FIELDS

    def walk(self, position: int, stop: int, nesting: Nesting, wanted: int | None) -> list[_Field]:
        """Gives the delimited fields with the number that is wanted."""
        found = []
        while position < stop:
            self._left -= 1
            if self._left < 0:
                raise LimitExceededError(f"a message may have {_MOST_FIELDS} fields at most")
            tag, content = self._varint(position)
            number, kind = -1, tag & 7
            if kind == _DELIMITED:
                size, content = self._varint(content)
                number, end = tag >> 3, content + size
            elif kind == _VARINT:
                end = self._varint(content)[1]
            elif kind in _FIXED_SIZES:
                end = content + _FIXED_SIZES[kind]
            else:
                raise DecodeError("a field is of no known kind")
            if end > stop:
                raise DecodeError("a field is cut short")
            if number in nesting:
                self.walk(content, end, nesting[number], None)
            elif number == wanted:
                found.append(_Field(position, content, end))
            position = end
        return found

    def _varint(self, position: int) -> tuple[int, int]:
        if position < len(self._data) and (byte := self._data[position]) < 0x80:
            return byte, position + 1
        number = shift = 0
        for byte in self._data[position : position + 10]:
            number |= (byte & 0x7F) << shift
            shift, position = shift + 7, position + 1
            if byte < 0x80:
                return number, position
        raise DecodeError("a number is cut short")
