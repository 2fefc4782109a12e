"""Walks the rows of several strided arrays together."""

from collections.abc import Iterator, Sequence

from flatgraph.ir.types import Shape
from flatgraph.kernels.code import KernelCode
from flatgraph.kernels.expr import Expr, Pointer


def row_table(axes: Sequence[tuple[int, Shape]], arrays: int) -> list[int]:
    """The parameter words that `each_row` reads: a count, then the axes from the innermost out."""
    axes = axes or [(1, (0,) * arrays)]
    return [len(axes), *(word for size, steps in reversed(axes) for word in (size, *steps))]


def each_row(code: KernelCode, table: Pointer, arrays: int) -> Iterator[list[Expr]]:
    """Each array's offset, for each row of the region."""
    top, bottom = code.region.top, code.region.bottom
    width, axis_count, axes = arrays + 1, table[0], table + 1
    run_length, steps = axes[0], [axes[1 + array] for array in range(arrays)]
    next_row = code.variable(top)
    # Divide once for each run along the innermost axis, not once for each row.
    for row in code.while_below(next_row, bottom):
        rest, first = code.variable(row / run_length), row % run_length
        starts = [code.variable(code.number(0)) for _ in range(arrays)]
        for axis in code.range(1, axis_count):
            entry = axes + axis * width
            position = rest.get() % entry[0]
            rest.set(rest.get() / entry[0])
            for array, start in enumerate(starts):
                start.set(start.get() + position * entry[1 + array])
        count = (run_length - first).at_most(bottom - row)
        for index in code.range(first, first + count):
            yield [start.get() + index * step for start, step in zip(starts, steps, strict=True)]
        next_row.set(row + count)
