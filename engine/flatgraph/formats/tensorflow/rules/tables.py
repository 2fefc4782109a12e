"""Static hash tables. The importer gives the node that makes one its keys and values as inputs."""

import numpy as np

from flatgraph.compose.lookup import Lookup
from flatgraph.compose.spans import SpanIndex, spans_in
from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import INT64, STRING, Array, DType
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.result_shapes import like_second
from flatgraph.trace.tensor import Tensor, constant, holding

_PER_KEY = 300  # nanoseconds
_NAMING = ("container", "shared_name", "use_node_name_sharing", "key_dtype", "value_dtype")


class _Table(str):
    """To any other op it is a string, as a table's handle was in TensorFlow 1."""

    __slots__ = ("key_dtype", "lookup", "span_index", "values")
    key_dtype: DType
    lookup: Lookup
    span_index: SpanIndex | None
    values: Array


@op("HashTable", "HashTableV2", compiled=False, ignores=_NAMING)
def table(keys: Tensor, values: Tensor) -> Tensor:
    fn.spend(_PER_KEY * keys.size)
    return handle_of(Lookup(keys.value().ravel()), keys, values)


def handle_of(
    lookup: Lookup, keys: Tensor, values: Tensor, span_index: SpanIndex | None = None
) -> Tensor:
    require(keys.shape == values.shape, f"{keys.type} are not the keys of {values.type}")
    made = _Table("table")
    made.key_dtype, made.lookup, made.values = keys.dtype, lookup, values.value().ravel()
    made.span_index = span_index
    handle = np.empty((), STRING)
    handle[()] = made
    return holding(handle)


@op(
    "LookupTableFind",
    "LookupTableFindV2",
    compiled=False,
    shape_operands=(0,),
    result_shape=like_second,
)
def find(handle: Tensor, keys: Tensor, default: Tensor) -> Tensor:
    found = _inside(handle)
    fits = keys.dtype == found.key_dtype and default.dtype == found.values.dtype
    if not fits or default.size != 1:
        raise InvalidArgumentError(f"the table cannot take {keys.type} and {default.type}")
    rows, otherwise = _positions(found, keys), default.value().reshape(())
    values = found.values if found.values.size else otherwise[None]
    return constant(np.where(rows < 0, otherwise, values[rows.ravel()].reshape(rows.shape)))


def _positions(table: _Table, keys: Tensor) -> Array:
    if table.span_index is None or (words := spans_in(keys)) is None:
        return table.lookup.positions(keys)
    rows, unsure = table.span_index.positions(words)
    rows[unsure] = table.lookup.positions(constant(words.strings(unsure)))
    return rows


@op("LookupTableSize", "LookupTableSizeV2", compiled=False)
def size(handle: Tensor) -> Tensor:
    return constant(_inside(handle).lookup.count, INT64)


def _inside(handle: Tensor) -> _Table:
    found = handle.value().item() if handle.size == 1 else None
    if not isinstance(found, _Table):
        raise InvalidArgumentError(f"expected a table, not {handle.type}")
    return found
