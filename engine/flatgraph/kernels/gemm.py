"""C = clip(A B + bias, floor, ceiling), in register tiles.

B is packed into panels one vector wide, [column // lanes][k][lanes], so a tile of any width reads
the same copy. A is never packed: element (m, k) is at `row_offset[m] + depth_offset[k]`, which
makes the same code a direct convolution of any rank, stride and dilation.

Every element is summed from its bias upward in the order of k, whichever tile it falls in. So a
result does not depend on the batch around it or on the number of threads.
"""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from flatgraph.ir.types import FLOAT64, INT64, DType
from flatgraph.kernels.code import Code, Kernel, KernelCode
from flatgraph.kernels.expr import POINTER, WORD, Expr, Pointer, first_lanes, llvm_type
from flatgraph.kernels.target import Target
from flatgraph.kernels.weight_formats import WeightFormat
from flatgraph.ops.reductions import identity_of

T = TypeVar("T")

TALLEST_TILE = 6  # more row pointers than this do not fit x86's integer registers
WIDEST_TILE = 8  # vectors; two FMA units with a latency of four need eight sums in flight
ROWS_AT_ONCE = 192


def tile_height(width: int, target: Target) -> int:
    """The most rows for which the sums, a row of B and one number of A fit in registers."""
    return max(min((target.registers - 1 - width) // width, TALLEST_TILE), 1)


def panel_stride(cells: int, dtype: DType) -> int:
    """In cells. An odd number of cache lines keeps a tile's panels in different cache sets."""
    lines = -(-cells * dtype.itemsize // 64)
    return (lines | 1) * 64 // dtype.itemsize


class GemmParameters(NamedTuple, Generic[T]):
    depth: T  # in packed rows
    depth_block: T
    columns: T
    tile_width: T
    # Row m of A starts at (m // period) * period_stride + row_offsets[m % period].
    period: T
    period_stride: T
    # Each run of this many rows has its own B.
    matrix_rows: T
    matrix_stride: T
    matrix_gap: T  # between the matrices of C
    panel_stride: T
    # Each run of this many columns has its own B, and reads A this much further on.
    group_columns: T
    group_shift: T
    floor_bits: T  # a float64
    ceiling_bits: T


class _Tile(NamedTuple):
    """The arguments of a tile function."""

    a: Pointer
    row_offsets: Pointer
    depth_offsets: Pointer
    b: Pointer
    start: Pointer  # what the sums start from: the bias, or C itself after the first depth block
    c: Pointer
    ahead: Pointer  # this tile's share of the panels that come next, which it prefetches
    ahead_step: Expr
    depth: Expr
    panel_stride: Expr
    start_stride: Expr
    c_stride: Expr
    last_lanes: Expr  # how much of the last vector is inside C
    floor: Expr
    ceiling: Expr


@dataclass(frozen=True)
class GemmKernel(Kernel):
    """Operands: A, its row offsets, its depth offsets, packed B, the bias, C.

    A region's left edge must be a multiple of the vector width from that of its group.
    """

    format: WeightFormat
    gathers: bool  # if not, depth_offset[k] is k and the table is not read

    @property
    def dtype(self) -> DType:
        return self.format.dtype

    def emit(self, code: KernelCode) -> None:
        given = GemmParameters(*code.parameters(len(GemmParameters._fields)))
        row_offsets = code.stack_array(INT64, ROWS_AT_ONCE)
        next_row = code.variable(code.region.top)
        for row in code.while_below(next_row, code.region.bottom):
            matrix = row / given.matrix_rows
            stop = code.region.bottom.at_most((matrix + 1) * given.matrix_rows)
            height = (stop - row).ceil_div((stop - row).ceil_div(ROWS_AT_ONCE))
            self._locate_rows(code, given, row, height, row_offsets)
            for k in code.range(0, given.depth, given.depth_block):
                self._sweep(code, given, matrix, row, height, row_offsets, k)
            next_row.set(row + height)

    def _locate_rows(
        self, code: KernelCode, given: GemmParameters[Expr], row: Expr, height: Expr, into: Pointer
    ) -> None:
        table = code.operand(1, INT64)
        base = code.variable(row / given.period * given.period_stride)
        phase = code.variable(row % given.period)
        for index in code.range(0, height):
            into[index] = base.get() + table[phase.get()]
            wraps = (phase.get() + 1).equals(given.period)
            base.set(base.get() + wraps.choose(given.period_stride, 0))
            phase.set(wraps.choose(0, phase.get() + 1))

    def _sweep(
        self,
        code: KernelCode,
        given: GemmParameters[Expr],
        matrix: Expr,
        row: Expr,
        height: Expr,
        row_offsets: Pointer,
        k: Expr,
    ) -> None:
        """One block of rows and of depth, across the region's columns."""
        lanes = code.target.lanes(self.dtype)
        a, bias, c = (code.operand(index, self.dtype) for index in (0, 4, 5))
        b, c = code.operand(3, self.format.cell), c + matrix * given.matrix_gap
        first_term = k * self.format.terms
        depth = given.depth_block.at_most(given.depth - k)
        floor, ceiling = (
            bits.reinterpreted(FLOAT64).astype(self.dtype)
            for bits in (given.floor_bits, given.ceiling_bits)
        )
        is_last = (k + depth).equals(given.depth)
        next_column = code.variable(code.region.left)
        for column in code.while_below(next_column, code.region.right):
            group = column / given.group_columns
            right = code.region.right.at_most((group + 1) * given.group_columns)
            panel = (
                group * given.group_columns.ceil_div(lanes) + column % given.group_columns / lanes
            )
            width = self._next_width(code, given.tile_width, (right - column).ceil_div(lanes))
            tiles = height.ceil_div(self._tallest(code, width))
            short, taller = height / tiles, height % tiles  # 32 rows go 6, 6, 5, 5, 5, 5
            panels = b + (matrix * given.matrix_stride + panel * given.panel_stride)
            # Weights mostly come from main memory, so each panel is fetched during the last ones.
            ahead_step = code.number(lanes) / (tiles / width).at_least(1).at_most(lanes)
            for index in code.range(0, tiles):
                share = (index / width * ahead_step).at_most(ahead_step * -1 + lanes) * depth
                ahead = (width + index % width) * given.panel_stride + k * lanes + share
                first = index * short + index.at_most(taller)
                corner = c + ((row + first) * given.columns + column)
                tile = _Tile(
                    a=a + group * given.group_shift if self.gathers else a + first_term,
                    row_offsets=row_offsets + first,
                    depth_offsets=code.operand(2, INT64) + first_term,
                    b=panels + k * lanes,
                    start=corner.unless(k.equals(0), bias + column),
                    c=corner,
                    ahead=panels + ahead,
                    ahead_step=ahead_step,
                    depth=depth,
                    panel_stride=given.panel_stride,
                    start_stride=k.equals(0).choose(0, given.columns),
                    c_stride=given.columns,
                    last_lanes=(right - column - (width - 1) * lanes).at_most(lanes),
                    floor=is_last.choose(floor, identity_of("max", self.dtype)),
                    ceiling=is_last.choose(ceiling, identity_of("min", self.dtype)),
                )
                self._call_tile(code, short + (index < taller).astype(INT64), width, tile)
            next_column.set(right.at_most(column + width * lanes))

    def _next_width(self, code: Code, usual: Expr, left: Expr) -> Expr:
        """Avoids leaving one vector for last: a tile that narrow waits on its loads."""
        lonely = left.equals(usual + 1)
        can_widen = self._tallest(code, left) >= 4
        return lonely.choose(can_widen.choose(left, left.ceil_div(2)), usual.at_most(left))

    def _tallest(self, code: Code, width: Expr) -> Expr:
        height = code.number(1)
        for option in range(1, WIDEST_TILE + 1):
            height = width.equals(option).choose(tile_height(option, code.target), height)
        return height

    def _call_tile(self, code: Code, height: Expr, width: Expr, tile: _Tile) -> None:
        shapes = [
            columns * 8 + rows
            for columns in range(1, WIDEST_TILE + 1)
            for rows in range(1, tile_height(columns, code.target) + 1)
        ]
        for shape in code.cases(width * 8 + height, shapes):
            function = self._tile_function(code, shape % 8, shape // 8)
            code.builder.call(function, [argument.value for argument in tile])

    def _tile_function(self, caller: Code, height: int, width: int) -> Any:
        dtype, lanes = self.dtype, caller.target.lanes(self.dtype)
        types = [POINTER] * 7 + [WORD] * 6 + [llvm_type(dtype)] * 2
        code = Code(caller.module, f"tile_{height}x{width}", types, caller.target)
        code.function.linkage = "internal"
        code.function.attributes.add("noinline")
        values = code.function.args
        format = self.format
        kinds = dtype, INT64, INT64, format.cell, dtype, dtype, format.cell
        pointed = zip(values, kinds, strict=False)
        arguments: list[Any] = [Pointer(code.builder, *pair) for pair in pointed]
        arguments += [Expr(code.builder, value) for value in values[7:-2]]
        tile = _Tile(*arguments, *(Expr(code.builder, value, dtype) for value in values[-2:]))

        cells = [(i, j) for i in range(height) for j in range(width)]
        sums = {cell: code.variable(code.number(0, dtype, lanes)) for cell in cells}
        is_ragged, edge = tile.last_lanes < lanes, first_lanes(tile.last_lanes, lanes)
        for ragged in code.either(is_ragged):
            for i, j in cells:
                mask = edge if ragged and j == width - 1 else None
                sums[i, j].set((tile.start + (tile.start_stride * i + j * lanes)).load(lanes, mask))

        rows = [tile.a + tile.row_offsets[i] for i in range(height)]
        panels = [tile.b + tile.panel_stride * j for j in range(width)]
        for k in code.range(0, tile.depth):
            if height > 2:  # a single pass over the panels is prefetched by the processor
                (tile.ahead + k * tile.ahead_step).prefetch()
            for term in range(format.terms):
                position = k * format.terms + term
                offset = tile.depth_offsets[position] if self.gathers else position
                weights = [format.load(panel + k * lanes, lanes, term) for panel in panels]
                for i, row in enumerate(rows):
                    x = row[offset].splat(lanes)
                    for j, weight in enumerate(weights):
                        sums[i, j].set(
                            format.multiply_add(x, weight, sums[i, j].get(), code.target)
                        )

        for ragged in code.either(is_ragged):
            for i, j in cells:
                mask = edge if ragged and j == width - 1 else None
                place = tile.c + (tile.c_stride * i + j * lanes)
                place.store(sums[i, j].get().at_least(tile.floor).at_most(tile.ceiling), mask)
        code.finish()
        return code.function
