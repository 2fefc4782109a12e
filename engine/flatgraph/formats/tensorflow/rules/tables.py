"""Static hash tables. The importer gives the node that makes one its keys and values as inputs."""

import numpy as np

from flatgraph.errors import InvalidArgumentError
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import INT64, STRING, Array, DType
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant, holding

_PER_KEY = 300  # nanoseconds
_NAMING = ("container", "shared_name", "use_node_name_sharing", "key_dtype", "value_dtype")


class _Table(str):
    """To any other op it is a string, as a table's handle was in TensorFlow 1."""

    __slots__ = ("key_dtype", "rows", "values")
    key_dtype: DType
    rows: dict[object, int]
    values: Array


@op("HashTable", "HashTableV2", compiled=False, ignores=_NAMING)
def table(keys: Tensor, values: Tensor) -> Tensor:
    require(keys.shape == values.shape, f"{keys.type} are not the keys of {values.type}")
    fn.spend(_PER_KEY * keys.size)
    made = _Table("table")
    made.key_dtype, made.values = keys.dtype, values.value().ravel()
    made.rows = {key: row for row, key in enumerate(keys.value().ravel().tolist())}
    handle = np.empty((), STRING)
    handle[()] = made
    return holding(handle)


@op("LookupTableFind", "LookupTableFindV2", compiled=False, shape_operands=(0,))
def find(handle: Tensor, keys: Tensor, default: Tensor) -> Tensor:
    found = _inside(handle)
    fits = keys.dtype == found.key_dtype and default.dtype == found.values.dtype
    require(fits and default.size == 1, f"the table cannot take {keys.type} and {default.type}")
    fn.spend(_PER_KEY * keys.size)
    rows = np.array([found.rows.get(key, -1) for key in keys.value().ravel().tolist()], INT64)
    result = np.repeat(default.value().ravel(), keys.size)
    result[rows >= 0] = found.values[rows[rows >= 0]]
    return constant(result.reshape(keys.shape))


@op("LookupTableSize", "LookupTableSizeV2", compiled=False)
def size(handle: Tensor) -> Tensor:
    return constant(len(_inside(handle).rows), INT64)


def _inside(handle: Tensor) -> _Table:
    found = handle.value().item() if handle.size == 1 else None
    if not isinstance(found, _Table):
        raise InvalidArgumentError(f"expected a table, not {handle.type}")
    return found
