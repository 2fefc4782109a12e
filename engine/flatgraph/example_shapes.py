"""Shapes that fit a graph's declarations, for planning it before any request has come."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from flatgraph.graph import Variable
from flatgraph.ir.types import Shape

# For open sizes other than the batch: a sequence, then images that survive deep pooling. The
# first is a prime, so that it equals none of the graph's own sizes by chance.
LENGTHS = (23, 64, 224, 1)
_MOST_SHORT_CASES = 5


def example_shapes(
    inputs: Sequence[Variable], batch: int, length: int, named: Mapping[str, int] | None = None
) -> dict[str, Shape]:
    """Open axes get the size that `named` has for them, or else `batch` or `length`."""
    sizes = {**{_names(v)[0]: batch for v in inputs if v.shape and v.shape[0] < 0}, **(named or {})}

    def size_of(name: str) -> int:
        return sum(
            int(t) if t.isdecimal() and len(t) < 10 else sizes.get(t, length) for t in _terms(name)
        )

    # SameDiff writes a scalar's shape and an unknown one alike.
    return {
        v.name: tuple(
            n if n >= 0 else size_of(name) for n, name in zip(v.shape or (), _names(v), strict=True)
        )
        for v in inputs
    }


def short_sequences(inputs: Sequence[Variable]) -> Iterator[dict[str, int]]:
    """The lengths that get plans of their own: 1, and 0 for a part of a sum, as a past is."""
    choices: dict[str, tuple[int | None, ...]] = {}
    for v in inputs:
        names = [name for n, name in zip(v.shape or (), _names(v), strict=True) if n < 0]
        names = names[1:] if v.shape and v.shape[0] < 0 else names
        for terms in map(_terms, names) if len(names) == 1 else ():  # two are an image's sides
            for term in (term for term in terms if not term.isdecimal()):
                may_be_empty = (len(terms) > 1 and term == terms[0]) or 0 in choices.get(term, ())
                choices[term] = (None, 1, 0) if may_be_empty else (None, 1)
    cases = (
        {name: size for name, size in zip(choices, case, strict=False) if size is not None}
        for case in itertools.product(*list(choices.values())[:_MOST_SHORT_CASES])
    )
    return iter(sorted(filter(None, cases), key=len)[:_MOST_SHORT_CASES])


def _names(v: Variable) -> list[str]:
    """Axes that the file does not name are taken to be one batch and one length."""
    stated = v._axis_names or [""] * len(v.shape or ())
    return [name or ("(length)" if axis else "(batch)") for axis, name in enumerate(stated)]


def _terms(name: str) -> list[str]:
    """Exporters name a size by its formula, such as `past_length + length`."""
    return [term.strip() for term in name.split("+")]
