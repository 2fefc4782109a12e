"""The inner loops of a matrix product: a tile of sums, kept in registers over a block of depth."""

import math
from typing import Any, NamedTuple

from flatgraph.ir.types import INT64
from flatgraph.kernels.code import Code
from flatgraph.kernels.expr import POINTER, Expr, Pointer, first_lanes, llvm_type
from flatgraph.kernels.target import Target
from flatgraph.kernels.weight_formats import WeightFormat

TALLEST_TILE = 6  # more row pointers than this do not fit x86's integer registers
WIDEST_TILE = 8  # vectors; two FMA units with a latency of four need eight sums in flight
_LINE_BYTES = 64


def tile_height(width: int, target: Target) -> int:
    """The most rows for which the sums, a row of B and one number of A fit in registers."""
    return max(min((target.registers - 1 - width) // width, TALLEST_TILE), 1)


class Column(NamedTuple):
    """The arguments of a tile function: some tiles of one shape, each below the last."""

    a: Pointer
    row_offsets: Pointer
    depth_offsets: Pointer
    b: Pointer
    start: Pointer  # what the sums start from: the bias, or C itself after the first depth block
    c: Pointer
    addend: Pointer
    first: Expr  # how many tiles are above these
    tiles: Expr
    depth: Expr
    panel_stride: Expr
    start_stride: Expr
    c_stride: Expr
    last_lanes: Expr  # how much of the last vector is inside C
    has_addend: Expr
    # Weights mostly come from main memory. So each tile prefetches a share of the next panels,
    # this many cells in each step of the depth.
    ahead_step: Expr
    floor: Expr
    ceiling: Expr


def tile_function(
    caller: Code, format: WeightFormat, gathers: bool, height: int, width: int
) -> Any:
    dtype = format.dtype
    pointed = dtype, INT64, INT64, format.cell, dtype, dtype, dtype
    numbers = (*[INT64] * (len(Column._fields) - len(pointed) - 2), dtype, dtype)
    types = [POINTER] * len(pointed) + [llvm_type(kind) for kind in numbers]
    code = Code(caller.module, f"tile_{height}x{width}", types, caller.target)
    code.function.linkage = "internal"
    code.function.attributes.add("noinline")
    values = iter(code.function.args)
    arguments: list[Any] = [Pointer(code.builder, next(values), kind) for kind in pointed]
    given = Column(*arguments, *(Expr(code.builder, next(values), kind) for kind in numbers))
    for index in code.range(0, given.tiles):
        tile = _Tile(code, given, index, height, width)
        tile.begin()
        tile.accumulate(format, gathers)
        tile.finish()
    code.finish()
    return code.function


class _Tile:
    def __init__(self, code: Code, given: Column, index: Expr, height: int, width: int) -> None:
        self._code, self._given, self._index = code, given, index
        self._height, self._width, self._top = height, width, index * height
        self._lanes = code.target.lanes(given.c.dtype)
        zero = code.number(0, given.c.dtype, self._lanes)
        self._sums = {(i, j): code.variable(zero) for i in range(height) for j in range(width)}

    def begin(self) -> None:
        code, given = self._code, self._given
        with code.when(given.has_addend.differs(0)):
            vectors_in_line = max(_LINE_BYTES // code.target.vector_bytes, 1)
            for i, j in self._sums:
                if j % vectors_in_line == 0:
                    self._place(given.addend, given.c_stride, i, j).prefetch()
        for is_ragged in code.either(given.last_lanes < self._lanes):
            for (i, j), total in self._sums.items():
                place = self._place(given.start, given.start_stride, i, j)
                total.set(place.load(self._lanes, self._mask(is_ragged, j)))

    def accumulate(self, format: WeightFormat, gathers: bool) -> None:
        code, given, lanes = self._code, self._given, self._lanes
        rows = [given.a + given.row_offsets[self._top + i] for i in range(self._height)]
        panels = [given.b + given.panel_stride * j for j in range(self._width)]
        number = given.first + self._index
        share = (number / self._width * given.ahead_step).at_most(-given.ahead_step + lanes)
        ahead = given.b + (
            (number % self._width + self._width) * given.panel_stride + share * given.depth
        )
        for k in code.range(0, given.depth):
            if self._height > 2:  # a single pass over the panels is prefetched by the processor
                (ahead + k * given.ahead_step).prefetch()
            for term in range(format.terms):
                position = k * format.terms + term
                offset = given.depth_offsets[position] if gathers else position
                weights = [format.load(panel + k * lanes, lanes, term) for panel in panels]
                for i, row in enumerate(rows):
                    x = row[offset].splat(lanes)
                    for j, weight in enumerate(weights):
                        total = self._sums[i, j]
                        total.set(format.multiply_add(x, weight, total.get(), code.target))

    def finish(self) -> None:
        code, given = self._code, self._given
        is_bounded = (
            (given.floor > -math.inf) | (given.ceiling < math.inf)
            if given.floor.kind == "float"
            else None
        )
        for is_ragged in code.either(given.last_lanes < self._lanes):
            with code.when(given.has_addend.differs(0)):
                for (i, j), total in self._sums.items():
                    place = self._place(given.addend, given.c_stride, i, j)
                    total.set(total.get() + place.load(self._lanes, self._mask(is_ragged, j)))
            if is_bounded is not None:
                with code.when(is_bounded):
                    for total in self._sums.values():
                        total.set(total.get().at_least(given.floor).at_most(given.ceiling))
            for (i, j), total in self._sums.items():
                place = self._place(given.c, given.c_stride, i, j)
                place.store(total.get(), self._mask(is_ragged, j))

    def _place(self, matrix: Pointer, stride: Expr, i: int, j: int) -> Pointer:
        return matrix + (stride * (self._top + i) + j * self._lanes)

    def _mask(self, is_ragged: bool, j: int) -> Expr | None:
        is_edge = is_ragged and j == self._width - 1
        return first_lanes(self._given.last_lanes, self._lanes) if is_edge else None
