"""Rankings and sets."""

from flatgraph.compose import rankings, sets
from flatgraph.formats.onnx.rules.registry import op
from flatgraph.trace.tensor import Tensor


@op("TopK")
def top_k_1(x: Tensor, *, k: int, axis: int = -1) -> list[Tensor]:
    return rankings.top_k(x, k, axis)


# Unsorted results may come in any order, and so in the sorted one.
@op("TopK", since=10, ignores=("sorted",))
def top_k(x: Tensor, k: Tensor, *, axis: int = -1, largest: bool = True) -> list[Tensor]:
    return rankings.top_k(x, k.integer(), axis, largest)


@op("Unique", since=11, compiled=False)
def unique(
    x: Tensor, *, axis: int | None = None, sorted_: bool = True, output_count: int
) -> tuple[Tensor, ...]:
    return sets.distinct(x, axis, sorted_)[:output_count]
