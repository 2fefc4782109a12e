"""Ops that read an array at positions which are themselves data."""

from typing import Literal

from flatgraph.compose.indexing import (
    gather_at,
    gather_slices,
    grid,
    never_negative,
    require_batch,
    take,
)
from flatgraph.compose.shapes import (
    reshape_axes,
)
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ops.primitive import (
    normal_axis,
    require,
)
from flatgraph.trace.tensor import Tensor


@op("Gather", ignores=("validate_indices",))
def gather(x: Tensor, indices: Tensor) -> Tensor:
    return take(x, never_negative(indices), 0)


@op("GatherV2")
def gather_v2(x: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int = 0) -> Tensor:
    along, indices = normal_axis(axis.integer(), x.rank), never_negative(indices)
    batch = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    if not batch:
        return take(x, indices, along)
    require_batch(x, indices, batch)
    require(batch <= along, f"axis {along} is one of the {batch} batch axes")
    spread = reshape_axes(indices, batch, batch, [1] * (along - batch))
    return gather_at(x, [*grid(x.shape[:along] + indices.shape[batch:], along), spread])


@op("GatherNd")
def gather_nd(
    x: Tensor, indices: Tensor, *, bad_indices_policy: Literal["", "DEFAULT", "ERROR"] = ""
) -> Tensor:
    return gather_slices(x, never_negative(indices))
