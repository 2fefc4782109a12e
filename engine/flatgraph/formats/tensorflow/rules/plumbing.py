"""Ops that hand values on, check them, or read variables. Plain copies are the importer's own.

Variables never change here, so the handle of one is simply its value.
"""

from flatgraph.formats.tensorflow.rules.indexing import gather_nd, gather_v2
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import BOOL, INT32, DType
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.assertions import asserted
from flatgraph.trace.operations import NO_VALUE
from flatgraph.trace.tensor import Tensor, constant

_MOST_SHOWN = 20


@op("PlaceholderWithDefault", ignores=("dtype", "shape"))
@op("Print", ignores=("message", "first_n", "summarize"))
def first(x: Tensor, *_printed: Tensor) -> Tensor:
    return x


@op("PrintV2", ignores=("output_stream", "end"))
def print_nothing(_text: Tensor) -> Tensor:
    return Tensor.holding(NO_VALUE)


@op("Assert", shape_operands=())
def assertion(condition: Tensor, *data: Tensor, summarize: int = 3) -> Tensor:
    fits = condition.dtype == BOOL and condition.size == 1
    require(fits, f"its condition must be one bool, not {condition.type}")
    return asserted(condition, data, min(summarize, _MOST_SHOWN) if summarize > 0 else _MOST_SHOWN)


@op("ToBool")
def to_bool(x: Tensor) -> Tensor:
    """A scalar is true unless it is zero or the empty string, and anything else unless empty."""
    if x.rank:
        return constant(x.size > 0)
    if x.kind == "string":
        return constant(bool(x.value().item()))
    return x if x.kind == "bool" else fn.not_equal(x, 0)


@op("VarIsInitializedOp", "IsVariableInitialized", ignores=("dtype",))
def is_initialized(_variable: Tensor) -> Tensor:
    return constant(True)


@op("VariableShape")
def variable_shape(variable: Tensor, *, out_type: DType = INT32) -> Tensor:
    return constant(variable.shape, out_type)


@op("ResourceGather", ignores=("dtype", "validate_indices"))
def resource_gather(variable: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    axis = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    return gather_v2(variable, indices, constant(axis, INT32), batch_dims=batch_dims)


@op("ResourceGatherNd", ignores=("dtype",))
def resource_gather_nd(variable: Tensor, indices: Tensor) -> Tensor:
    return gather_nd(variable, indices)
