"""Finds the features of tf.Example, and reads each from all the examples at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from flatgraph.compose import spans, strings
from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.ir.spans import Spans
from flatgraph.ir.types import FLOAT32, INT64, STRING, Array, DType, dtype_name
from flatgraph.native import examples as wire
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_OBJECT

_KINDS = {STRING: wire.STRINGS, FLOAT32: wire.FLOATS, INT64: wire.INTEGERS}
_NAMES = {wire.STRINGS: "bytes_list", wire.FLOATS: "float_list", wire.INTEGERS: "int64_list"}


class Column(NamedTuple):
    """One feature of all the examples, or of all their steps."""

    values: Array
    lengths: Array
    is_present: Array  # an empty list is present


class Columns:
    """Those under some keys, among the examples' features or among their lists of features."""

    def __init__(self, texts: Spans, keys: Sequence[str], message: str, of_lists: bool) -> None:
        wanted = sorted(set(map(strings.encoded, keys)), key=lambda key: (len(key), key))
        self._text, self._places = texts.text, {key: place for place, key in enumerate(wanted)}
        fn.reserve(shape := (len(texts.starts), len(wanted), wire.RECORD), INT64)
        self._records = np.zeros(shape, INT64)
        section = wire.FEATURE_LISTS if of_lists else wire.FEATURES
        search = section, b"".join(wanted), np.array([0, *map(len, wanted)], INT64).cumsum()
        for lot in spans.lots(texts.lengths):
            starts, sizes = texts.starts[lot], texts.lengths[lot]
            valid = wire.find_features(texts.text, starts, sizes, *search, self._records[lot])
            require(valid == len(starts), f"string {lot.start + valid} is not a valid {message}")

    def is_everywhere(self, key: str) -> bool:
        return bool(self._of(key)[:, wire.STOP].all())

    def feature(self, key: str, dtype: DType) -> Column:
        return self._column(key, self._of(key), dtype)

    def feature_list(self, key: str, dtype: DType) -> tuple[Column, Array]:
        """With each example's number of steps."""
        lists = self._of(key)
        steps = self._read(wire.find_steps, lists, wire.RECORD)
        return self._column(key, steps, dtype), lists[:, wire.COUNT].copy()

    def _of(self, key: str) -> Array:
        return self._records[:, self._places[strings.encoded(key)]]

    def _column(self, key: str, features: Array, dtype: DType) -> Column:
        if dtype not in _KINDS:
            raise InvalidArgumentError(f"a feature cannot be of type {dtype_name(dtype)}")
        kinds, kind = features[:, wire.KIND], _KINDS[dtype]
        is_present = kinds != 0
        if (wrong := kinds[is_present & (kinds != kind)]).size:
            raise InvalidArgumentError(
                f"{quoted(key)} is given as {_NAMES[wrong[0]]}, not as {_NAMES[kind]}"
            )
        rows = self._read(wire.read_values, features, 2 if dtype == STRING else 1)
        if dtype == STRING:
            values = self._strings(*rows.T)
        else:
            values = rows.ravel() if dtype == INT64 else rows.ravel().astype(np.uint32).view(dtype)
        return Column(values, features[:, wire.COUNT], is_present)

    def _read(self, loop: Callable[[bytes, Array, Array], int], records: Array, size: int) -> Array:
        """A row of this size for each thing that the records count."""
        fn.reserve(shape := (int(records[:, wire.COUNT].sum()), size), INT64)
        rows, done = np.empty(shape, INT64), 0
        for lot in spans.lots(records[:, wire.STOP] - records[:, wire.START]):
            done += loop(self._text, records[lot], rows[done:])
        return rows

    def _strings(self, starts: Array, stops: Array) -> Array:
        sizes = stops - starts
        strings.reserve_bytes(4 * int(sizes.sum()) + strings.OBJECT_BYTES * len(sizes))
        values = np.empty(len(sizes), STRING)
        for lot in spans.lots(sizes, PER_OBJECT):
            values[lot] = spans.decoded(self._text, starts[lot], sizes[lot])
        return values
