"""The features of tf.Example to tensors. A feature is a list of strings, floats or integers."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from flatgraph.compose import strings
from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.formats.tensorflow import tensorflow_pb2 as pb
from flatgraph.formats.tensorflow.rules.ragged import splits_of, spread
from flatgraph.ir.types import FLOAT32, INT64, STRING, Array, DType, Shape, dtype_name
from flatgraph.ops.primitive import is_shape, require
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, constant

M = TypeVar("M", pb.Example, pb.SequenceExample)

_KINDS = {STRING: "bytes_list", FLOAT32: "float_list", INT64: "int64_list"}
_BYTES_PER_BYTE = 32  # the most that parsing makes of one
_EXAMPLE_BYTES = 1024  # what it needs for even an empty one
_STEP_BYTES = 256
_PER_FEATURE = 2000  # nanoseconds, in one example


class _Column(NamedTuple):
    """One feature of all the examples, or of all their steps."""

    values: Array
    lengths: Array
    is_present: Array  # an empty list is present


def parsed(serialized: Tensor, kind: type[M]) -> list[M]:
    require(serialized.rank <= 1, f"it parses a string or a vector, not {serialized.type}")
    texts, messages = list(strings.cells(serialized)), []
    strings.reserve_bytes(_BYTES_PER_BYTE * sum(map(len, texts)) + _EXAMPLE_BYTES * len(texts))
    try:
        for text in strings.metered(texts):
            messages.append(kind.FromString(text))
    except DecodeError:
        raise InvalidArgumentError(
            f"string {len(messages)} is not a valid tf.{kind.__name__}"
        ) from None
    return messages


def _column(key: str, features: Sequence[pb.Feature | None], dtype: DType) -> _Column:
    require(dtype in _KINDS, f"a feature cannot be of type {dtype_name(dtype)}")
    kind, values, lengths = _KINDS[dtype], [], []
    for feature in features:
        found = None if feature is None else feature.WhichOneof("kind")
        if found == kind:
            values += (listed := getattr(feature, kind).value[:])
            lengths.append(len(listed))
        elif found is None:
            lengths.append(-1)
        else:
            raise InvalidArgumentError(f"{quoted(key)} is given as {found}, not as {kind}")
    if dtype == STRING:
        array = strings.tensor_of(values, (len(values),)).value()
    else:
        array = np.array(values, dtype)
    counts = np.array(lengths, INT64)
    return _Column(array, np.maximum(counts, 0), counts >= 0)


class Examples:
    def __init__(self, rows: Sequence[Mapping[str, pb.Feature]], batch: Shape) -> None:
        """`batch` is empty for a lone example, whose results have no axis of rows."""
        self._rows, self._batch = rows, batch

    def _column(self, key: str, dtype: DType) -> _Column:
        fn.spend(_PER_FEATURE * len(self._rows))
        return _column(key, [features.get(key) for features in self._rows], dtype)

    def sparse(self, keys: Sequence[str], dtypes: Sequence[DType]) -> list[Tensor]:
        """All the indices, then all the values, then all the shapes."""
        require(len(keys) == len(dtypes), "each sparse feature needs a key and a type")
        triples, first = [], 1 - len(self._batch)
        for values, lengths, _ in map(self._column, keys, dtypes):
            indices = np.stack(spread(lengths)[first:], 1)
            shape = np.array([*self._batch, lengths.max(initial=0)], INT64)
            triples.append((constant(indices), constant(values), constant(shape)))
        return _by_part(triples)

    def ragged(
        self, keys: Sequence[str], dtypes: Sequence[DType], split_types: Sequence[DType]
    ) -> list[Tensor]:
        """All the values, then all the row splits."""
        fits = len(keys) == len(dtypes) == len(split_types)
        require(fits, "each ragged feature needs a key and two types")
        return _by_part(
            (constant(column.values), splits_of(column.lengths, split_type))
            for column, split_type in zip(map(self._column, keys, dtypes), split_types, strict=True)
        )

    def dense(
        self, keys: Sequence[str], defaults: Sequence[Tensor], shapes: Sequence[Shape]
    ) -> list[Tensor]:
        fits = len(keys) == len(defaults) == len(shapes)
        require(fits, "each dense feature needs a key, a default and a shape")
        return list(map(self._dense, keys, defaults, shapes))

    def _dense(self, key: str, default: Tensor, shape: Shape) -> Tensor:
        is_padded = shape[:1] == (-1,)
        require(is_shape(shape[is_padded:]), f"{list(shape[:32])} is not a feature's shape")
        column = self._column(key, default.dtype)
        rows, shape = (_padded if is_padded else _fixed)(key, column, default, shape)
        return constant(rows.reshape((*self._batch, *shape)))


class FeatureLists:
    """Those of tf.SequenceExample, each of which has a feature for each step."""

    def __init__(
        self, rows: Sequence[Mapping[str, pb.SequenceExample.Steps]], batch: Shape
    ) -> None:
        self._rows, self._batch = rows, batch

    def _column(self, key: str, dtype: DType) -> tuple[_Column, Array]:
        """With each example's number of steps."""
        fn.spend(_PER_FEATURE * len(self._rows))
        lists = [row[key].feature if key in row else () for row in self._rows]
        steps = np.fromiter(map(len, lists), INT64, len(lists))
        strings.reserve_bytes(_STEP_BYTES * int(steps.sum()))
        fn.spend(_PER_FEATURE * int(steps.sum()))
        return _column(key, [feature for listed in lists for feature in listed], dtype), steps

    def sparse(self, keys: Sequence[str], dtypes: Sequence[DType]) -> list[Tensor]:
        require(len(keys) == len(dtypes), "each sparse list needs a key and a type")
        triples, first = [], 1 - len(self._batch)
        for (values, lengths, _), steps in map(self._column, keys, dtypes):
            owners, places = spread(lengths)
            indices = np.stack([*(x[owners] for x in spread(steps)[first:]), places], 1)
            shape = np.array([*self._batch, steps.max(initial=0), lengths.max(initial=0)], INT64)
            triples.append((constant(indices), constant(values), constant(shape)))
        return _by_part(triples)

    def ragged(
        self, keys: Sequence[str], dtypes: Sequence[DType], split_types: Sequence[DType]
    ) -> list[Tensor]:
        """All the values, then the splits into examples, then those into steps."""
        require(len(keys) == len(dtypes) == len(split_types), "each ragged list needs two types")
        columns = zip(map(self._column, keys, dtypes), split_types, strict=True)
        return _by_part(
            (constant(column.values), splits_of(steps, dtype), splits_of(column.lengths, dtype))
            for (column, steps), dtype in columns
        )

    def dense(
        self, keys: Sequence[str], dtypes: Sequence[DType], shapes: Sequence[Shape], optional: Array
    ) -> list[Tensor]:
        """All the values, padded with zeros or empty strings, and then the numbers of steps."""
        fits = len(keys) == len(dtypes) == len(shapes) == len(optional)
        require(fits, "each dense list needs a key, a type and a shape")
        return _by_part(map(self._dense, keys, dtypes, shapes, optional))

    def _dense(self, key: str, dtype: DType, shape: Shape, is_optional: bool) -> tuple[Tensor, ...]:
        require(is_shape(shape), f"{list(shape[:32])} is not a feature's shape")
        is_there = is_optional or all(key in row for row in self._rows)
        require(is_there, f"an example lacks the list {quoted(key)}, which is required")
        (values, lengths, _), steps = self._column(key, dtype)
        fits = (lengths == math.prod(shape)).all()
        require(fits, f"a step of {quoted(key)} does not have the values of {list(shape[:32])}")
        whole = len(steps), int(steps.max(initial=0)), *shape
        fn.reserve(whole, dtype)
        rows = np.full(whole, "" if dtype == STRING else 0, dtype)
        rows[spread(steps)] = values.reshape(len(lengths), *shape)
        return constant(rows.reshape(self._batch + whole[1:])), constant(steps.reshape(self._batch))


def _fixed(key: str, column: _Column, default: Tensor, shape: Shape) -> tuple[Array, Shape]:
    """An empty default makes the feature a required one."""
    (values, lengths, is_present), size = column, math.prod(shape)
    require(not default.size or default.shape == shape, f"{default.type} is not of {list(shape)}")
    if (wrong := np.flatnonzero(is_present & (lengths != size))).size:
        raise InvalidArgumentError(
            f"in example {wrong[0]}, {quoted(key)} has {lengths[wrong[0]]} values, "
            f"and its shape is {list(shape)}"
        )
    if is_present.all():
        return values, shape
    require(default.size, f"example {is_present.argmin()} lacks {quoted(key)}, which is required")
    fn.reserve((len(lengths), size), default.dtype)
    rows = np.empty((len(lengths), size), default.dtype)
    rows[is_present], rows[~is_present] = values.reshape(-1, size), default.value().ravel()
    return rows, shape


def _padded(key: str, column: _Column, default: Tensor, shape: Shape) -> tuple[Array, Shape]:
    """The first axis is as long as the longest example needs."""
    (values, lengths, _), size = column, math.prod(shape[1:])
    require(default.size == 1 and size, f"{list(shape)} cannot be padded with {default.type}")
    if (wrong := np.flatnonzero(lengths % size)).size:
        raise InvalidArgumentError(
            f"in example {wrong[0]}, {quoted(key)} has {lengths[wrong[0]]} values, "
            f"which is no multiple of {size}"
        )
    width = int(lengths.max(initial=0))
    fn.reserve((len(lengths), width), default.dtype)
    rows = np.full((len(lengths), width), default.value().reshape(()), default.dtype)
    rows[spread(lengths)] = values
    return rows, (width // size, *shape[1:])


def _by_part(features: Iterable[tuple[Tensor, ...]]) -> list[Tensor]:
    return list(itertools.chain.from_iterable(zip(*features, strict=True)))
