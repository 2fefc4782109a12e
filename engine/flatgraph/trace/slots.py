"""An immutable row of tensors, some unwritten, in which a write copies only a small part."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from flatgraph.errors import LimitExceededError
from flatgraph.trace.tensor import Tensor
from flatgraph.trace.trace import active_trace

Slot: TypeAlias = Tensor | None

_CHUNK = 256
_BLANK: tuple[Slot, ...] = (None,) * _CHUNK
_SLOT_BYTES = 512  # the Python objects of one, so that a list of empty arrays is not free
_SLOT_COST = 300  # nanoseconds


@dataclass(frozen=True, eq=False)
class Slots:
    """The chunks end after the last write, so the length of a blank row may be symbolic."""

    length: int = 0
    unknown: int = 0  # how many hold a tensor that is not a constant
    _chunks: tuple[tuple[Slot, ...], ...] = ()
    _bytes: int = 0

    @staticmethod
    def of(slots: Iterable[Slot]) -> "Slots":
        row = tuple(slots)
        size = sum(map(_size, row))
        check_length(len(row), size)
        chunks = ((row[i : i + _CHUNK] + _BLANK)[:_CHUNK] for i in range(0, len(row), _CHUNK))
        return Slots(len(row), sum(map(_is_unknown, row)), tuple(chunks), size)

    def __iter__(self) -> Iterator[Slot]:
        active_trace().check_cost(_SLOT_COST * self.length)
        stored = itertools.chain(*self._chunks, itertools.repeat(None))
        return itertools.islice(stored, int(self.length))

    def tensors(self) -> Iterator[Tensor]:
        """Those that are written."""
        active_trace().check_cost(_SLOT_COST * _CHUNK * len(self._chunks))
        return (x for chunk in self._chunks if chunk is not _BLANK for x in chunk if x is not None)

    def at(self, index: int) -> Slot:
        which, place = divmod(int(index), _CHUNK)
        return self._chunks[which][place] if which < len(self._chunks) else None

    def grown(self, length: int) -> "Slots":
        _check_bytes(length, self._bytes)
        return Slots(length, self.unknown, self._chunks, self._bytes)

    def without_last(self) -> "Slots":
        emptied = self.written(self.length - 1, None)
        return Slots(self.length - 1, emptied.unknown, emptied._chunks, emptied._bytes)

    def written(self, index: int, slot: Slot) -> "Slots":
        which, place = divmod(int(index), _CHUNK)
        chunks = self._chunks + (_BLANK,) * (which + 1 - len(self._chunks))
        chunk = chunks[which]
        size = self._bytes + _size(slot) - _size(chunk[place])
        _check_bytes(self.length, size)
        changed = (*chunk[:place], slot, *chunk[place + 1 :])
        return Slots(
            self.length,
            self.unknown + _is_unknown(slot) - _is_unknown(chunk[place]),
            (*chunks[:which], changed, *chunks[which + 1 :]),
            size,
        )


def check_length(length: int, size: int = 0) -> None:
    """Before this many tensors are made, one by one."""
    _check_bytes(length, size)
    active_trace().check_cost(10 * _SLOT_COST * length)


def _check_bytes(length: int, size: int) -> None:
    if length * _SLOT_BYTES + size > (limit := active_trace().memory_limit):
        raise LimitExceededError(f"a list of {length} is above the memory limit of {limit} bytes")


def _size(slot: Slot) -> int:
    return 0 if slot is None else slot.type.nbytes


def _is_unknown(slot: Slot) -> bool:
    return slot is not None and slot.constant is None
