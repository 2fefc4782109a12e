"""Remembers what was parsed from messages, by their outline: the bytes outside their tensors."""

import itertools
import threading
from collections.abc import Sequence
from typing import Generic, TypeAlias, TypeVar

T = TypeVar("T")
Span: TypeAlias = tuple[int, int]

_MOST_CUTS_OF_A_SIZE = 4


class _Cut(Generic[T]):
    """One way to cut messages of one size into outline and tensors."""

    def __init__(self, pieces: list[slice]) -> None:
        self.pieces = pieces
        self.parsed: dict[bytes, T] = {}

    def outline(self, message: bytes) -> bytes:
        outline = b""
        for piece in self.pieces:
            outline += message[piece]
        return outline


class Outlines(Generic[T]):
    """A parser that looked at no byte of a tensor does the same for any message of that outline."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._cuts: dict[int, list[_Cut[T]]] = {}
        self._added = 0

    def find(self, message: bytes) -> T | None:
        for cut in self._cuts.get(len(message), ()):
            if (parsed := cut.parsed.get(cut.outline(message))) is not None:
                return parsed
        return None

    def add(self, message: bytes, tensors: Sequence[Span], read: Sequence[Span], parsed: T) -> None:
        """`read` is all that the parser read, with each tensor once.

        FlatBuffers lets a table or a name lie inside a tensor. Such a message is not remembered.
        """
        for start, end in tensors:
            if [span for span in read if span[0] < end and start < span[1]] != [(start, end)]:
                return
        edges = [0, *itertools.chain(*sorted(tensors)), len(message)]
        pieces = [slice(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]
        with self._lock:
            if self._added >= self._capacity:
                self._cuts, self._added = {}, 0
            self._added += 1
            cuts = self._cuts.get(len(message), [])
            cut = next((cut for cut in cuts if cut.pieces == pieces), None)
            if cut is None:
                cut = _Cut(pieces)
                self._cuts[len(message)] = [cut, *cuts][:_MOST_CUTS_OF_A_SIZE]
            cut.parsed[cut.outline(message)] = parsed
