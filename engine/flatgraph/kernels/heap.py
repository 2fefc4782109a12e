"""A binary heap of positions in a row of numbers, in the order of `ops.rankings.best_first`."""

from dataclasses import dataclass

from flatgraph.ir.types import FLOAT32, INT32, INT64
from flatgraph.kernels.code import Code
from flatgraph.kernels.expr import Expr, Pointer

_LOW_HALF = 2**32 - 1
LONGEST_ROW = _LOW_HALF


@dataclass(frozen=True)
class Ranking:
    """An *entry* is an int64 that stands for a position. It holds the key too, where that fits."""

    row: Pointer
    largest: bool

    @property
    def _is_packed(self) -> bool:
        return self.row.dtype.itemsize <= 4

    def key(self, x: Expr) -> Expr:
        """A signed integer that is higher for a better number."""
        dtype, width = (INT32, 32) if self._is_packed else (INT64, 64)
        highest = 2 ** (width - 1) - 1
        if x.kind == "float":
            bits = (x + 0).reinterpreted(dtype)  # -0 is then 0
            key = x.differs(x).choose(highest, bits ^ (bits >> width - 1 & highest))
        elif x.kind == "uint" and x.dtype.itemsize == dtype.itemsize:
            key = x.reinterpreted(dtype) ^ ~highest
        else:
            key = x.astype(dtype)
        return key if self.largest else ~key

    def entry(self, position: Expr) -> Expr:
        if not self._is_packed:
            return position
        return self.key(self.row[position]).astype(INT64) << 32 | position ^ _LOW_HALF

    def position_of(self, entry: Expr) -> Expr:
        return ~entry & _LOW_HALF if self._is_packed else entry

    def key_of(self, entry: Expr) -> Expr:
        return (entry >> 32).astype(INT32) if self._is_packed else self.key(self.row[entry])

    def is_better(self, a: Expr, b: Expr) -> Expr:
        if self._is_packed:
            return a > b
        first, second = self.key_of(a), self.key_of(b)
        return (first > second) | (first.equals(second) & (a < b))

    def lanes(self, code: Code) -> int:
        return code.target.lanes(FLOAT32 if self._is_packed else INT64)


@dataclass(frozen=True)
class Heap:
    code: Code
    entries: Pointer
    ranking: Ranking
    has_best_on_top: bool

    def arrange(self, size: Expr) -> None:
        for done in self.code.range(0, size / 2):
            place = size / 2 - 1 - done
            self.sink(self.entries[place], place, size)

    def pop(self, size: Expr) -> Expr:
        """Takes the top from a heap of this size, which leaves its last place free."""
        top = self.entries[0]
        self.sink(self.entries[size - 1], self.code.number(0), size - 1)
        return top

    def sink(self, entry: Expr, start: Expr, size: Expr) -> None:
        """Puts an entry in place of the one at `start`.

        The hole goes to the bottom first: most entries belong there, and it takes no branch.
        """
        code, entries = self.code, self.entries
        hole, child = code.variable(start), code.variable(start * 2 + 1)
        for left in code.while_below(child, size):
            right = (left + 1).at_most(size - 1)
            first, second = entries[left], entries[right]
            goes_right = self._is_above(second, first)
            entries[hole.get()] = goes_right.choose(second, first)
            hole.set(left + goes_right.astype(INT64))
            child.set(hole.get() * 2 + 1)
        is_placed = code.variable((hole.get() <= start).astype(INT64))
        for _ in code.while_below(is_placed, code.number(1)):
            parent = hole.get() - 1 >> 1
            is_placed.set(code.number(1))
            with code.when(self._is_above(entry, entries[parent])):
                entries[hole.get()] = entries[parent]
                hole.set(parent)
                is_placed.set((parent <= start).astype(INT64))
        entries[hole.get()] = entry

    def _is_above(self, a: Expr, b: Expr) -> Expr:
        return self.ranking.is_better(*((a, b) if self.has_best_on_top else (b, a)))
