"""Einstein summation, as transposes, sums and matrix products."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from flatgraph.compose.arithmetic import at_least_single
from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.ir.types import NUMBERS
from flatgraph.ops.primitive import require, require_kind, require_one_dtype
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import require_few
from flatgraph.trace.tensor import Tensor

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Term(NamedTuple):
    x: Tensor
    labels: list[str]  # one for each axis


def einsum(equation: str, operands: Sequence[Tensor]) -> Tensor:
    require(operands, "it needs an operand")
    require_few(operands, "operands")
    dtype = require_one_dtype(*(x.type for x in operands))
    require_kind(dtype, NUMBERS, "einsum")
    terms, output = _parsed(equation, [at_least_single(x) for x in operands])
    sizes = _sizes(terms)
    first, *rest = (_plain(term, sizes) for term in terms)
    while rest:
        # The operand that adds least, so that no outer product is made that could be avoided.
        growth = [math.prod(sizes[n] for n in {*first.labels, *term.labels}) for term in rest]
        second = rest.pop(growth.index(min(growth)))
        needed = {*output, *(label for term in rest for label in term.labels)}
        first = _contracted(first, second, needed, sizes)
    first = _summed(first, output)
    return fn.transpose(first.x, map(first.labels.index, output)).astype(dtype)


def _parsed(equation: str, operands: Sequence[Tensor]) -> tuple[list[_Term], list[str]]:
    """The axes of an ellipsis are labelled by their distance from its end."""

    def labelled(text: str, hidden: int) -> list[str]:
        if not (match := _TERM.fullmatch(text)):
            raise InvalidArgumentError(f"{quoted(equation)} is not an einsum equation")
        return [*match[1], *map(str, range(hidden if match[2] else 0, 0, -1)), *match[3]]

    left, arrow, right = equation.replace(" ", "").partition("->")
    require(
        left.count(",") + 1 == len(operands),
        f"{quoted(equation)} is not for {len(operands)} operands",
    )
    terms = []
    for text, x in zip(left.split(","), operands, strict=True):
        labels = labelled(text, x.rank - len(text) + len("..."))
        if len(labels) != x.rank:
            raise InvalidArgumentError(f"{quoted(text)} does not fit {x.type}")
        terms.append(_Term(x, labels))
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        right = "..." + "".join(sorted(n for n in counts if n.isalpha() and counts[n] == 1))
    output = labelled(right, sum(label.isdigit() for label in counts))
    require(
        len(counts.keys() & output) == len(output),
        f"the output of {quoted(equation)} repeats a label, or has one that no operand has",
    )
    return terms, output


def _sizes(terms: Sequence[_Term]) -> dict[str, int]:
    """Between operands, a size of 1 broadcasts."""
    sizes: dict[str, int] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape, strict=True):
            known = sizes.get(label, 1)
            if size != x.shape[labels.index(label)] or (1 not in (size, known) and size != known):
                name = "the ellipsis" if label.isdigit() else f"label {label}"
                raise InvalidArgumentError(f"{name} has the sizes {known} and {size}")
            sizes[label] = known if size == 1 else size
    return sizes


def _plain(term: _Term, sizes: Mapping[str, int]) -> _Term:
    """Without the axes that broadcast, and with the diagonal of those that share a label."""
    kept = [n for n, size in zip(term.labels, term.x.shape, strict=True) if size == sizes[n]]
    term = _Term(fn.reshape(term.x, [sizes[label] for label in kept]), kept)
    for label, count in Counter(kept).items():
        if count > 1:
            others = [n for n in term.labels if n != label]
            order = sorted(range(term.x.rank), key=[n == label for n in term.labels].__getitem__)
            size = sizes[label]
            flat = fn.reshape(
                fn.transpose(term.x, order), [*map(sizes.__getitem__, others), size**count]
            )
            step = sum(size**power for power in range(count))
            term = _Term(fn.slice_axis(flat, -1, 0, None, step), [*others, label])
    return term


def _summed(term: _Term, needed: Collection[str]) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    x = fn.reduce("sum", term.x, axes) if axes else term.x
    return _Term(x, [label for label in term.labels if label in needed])


def _contracted(a: _Term, b: _Term, needed: set[str], sizes: Mapping[str, int]) -> _Term:
    a, b = _summed(a, {*needed, *b.labels}), _summed(b, {*needed, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]

    def matrices(term: _Term, *groups: list[str]) -> Tensor:
        order = [term.labels.index(label) for group in groups for label in group]
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return fn.reshape(fn.transpose(term.x, order), shape if batch else shape[1:])

    left, right = matrices(a, batch, rows, inner), matrices(b, batch, inner, columns)
    product = fn.matmul(left, right) if inner else left * right
    labels = batch + rows + columns
    return _Term(fn.reshape(product, [sizes[label] for label in labels]), labels)
