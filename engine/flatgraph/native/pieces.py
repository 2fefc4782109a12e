"""Loops over strings that are pieces of one text."""

import numba

from flatgraph.ir.types import Array
from flatgraph.native.loops import TEXT, filled, given, loop


@loop(TEXT, given(), given(), TEXT, filled(1, numba.uint8))
def join(text: bytes, starts: Array, sizes: Array, ending: bytes, joined: Array) -> None:
    """Each is followed by the ending."""
    at = 0
    for row in range(len(starts)):
        for index in range(sizes[row]):
            joined[at + index] = text[starts[row] + index]
        at += sizes[row]
        for index in range(len(ending)):
            joined[at + index] = ending[index]
        at += len(ending)
