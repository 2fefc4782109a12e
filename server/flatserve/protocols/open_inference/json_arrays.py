"""JSON whose arrays of numbers may be huge.

A parser would hold the GIL for seconds, and make objects twenty times the size of the text. So
those arrays are taken out first, and go into NumPy a piece at a time.
"""

import json
import math
import re
from collections.abc import Iterator
from types import NoneType
from typing import Any

import numpy as np
import orjson

from flatgraph import InvalidArgumentError, LimitExceededError
from flatgraph.errors import quoted
from flatgraph.feeds import first_overflow
from flatgraph.ir.types import Array
from flatserve.json_numbers import Overflow, parse_float, shortened
from flatserve.protocols.open_inference import tensors
from flatserve.protocols.open_inference.tensors import PIECE, TensorSpec

_DATA = re.compile(rb'"data"[ \t\r\n]*+:[ \t\r\n]*+\[')
_SPAN_KEY = "data..."  # stands in for "data", with the array's number as its value
_MOST_ARRAYS = 2**16
_MOST_MARKS = 2**22
_PIECE_BYTES = 2**19
_LONGEST_VALUE = 2**20  # with the spaces around it
_SPACE = b" \t\r\n"
_NOT_MARKS = bytes(set(range(256)) - set(b"[],"))
_BRACKETS_TO_SPACES = bytes.maketrans(b"[]", b"  ")
_STRAY_BRACKET = re.compile(rb"\[(?<=[^\[,]\[)|\][^\],]")
_ELEMENTS: dict[str, tuple[set[type], str]] = {
    "b": ({bool}, "true or false"),
    "i": ({int}, "integers"),
    "u": ({int}, "integers"),
    "O": ({str}, "strings"),
}
_FLOATS = {int, float, NoneType}, "numbers"  # KServe's and MLServer's clients write NaN as null
_CONTAINERS: dict[type, str] = {list: "an array", dict: "an object"}
_DECODER = json.JSONDecoder(parse_float=parse_float)


class Document:
    """The JSON object in the first `size` bytes of a body. No bytes count as an empty one."""

    def __init__(self, body: bytes, size: int) -> None:
        self._body = body
        self._spans: dict[int, slice] = {}
        rest = self._without_arrays(size)
        if len(rest) > _MOST_MARKS and sum(map(rest.count, b",[{")) > _MOST_MARKS:
            raise LimitExceededError(
                f"JSON may have {_MOST_MARKS} commas and brackets outside its tensors of numbers"
            )
        try:
            root = _DECODER.decode(rest.decode("utf-8-sig") or "{}")
        except RecursionError:
            raise InvalidArgumentError("the JSON is nested too deeply") from None
        except ValueError as error:
            raise InvalidArgumentError(f"the body is not JSON: {_cause(error)}") from None
        if not isinstance(root, dict):
            raise InvalidArgumentError("the body must be a JSON object")
        self.root: dict[str, Any] = root

    def has_data(self, tensor: dict[str, Any]) -> bool:
        return self._span(tensor) is not None or tensor.get("data") is not None

    def array(self, tensor: dict[str, Any], spec: TensorSpec) -> Array:
        """From the `data` of an object in the document."""
        if span := self._span(tensor):
            del self._spans[tensor[_SPAN_KEY]]  # or a caller could have one array read many times
            return _numbers(self._body, span, spec)
        data = tensor["data"] if isinstance(tensor["data"], list) else [tensor["data"]]
        values = _flattened(data, spec)
        if spec.datatype == "BYTES":
            _check_types(values, spec)
            return tensors.strings_array(spec, tensors.encoded_strings(np.array(values, object)))
        array = np.empty(spec.count, spec.dtype)
        _fill(array, values, spec)
        return array.reshape(spec.shape)

    def _span(self, tensor: dict[str, Any]) -> slice | None:
        number = tensor.get(_SPAN_KEY)
        return self._spans.get(number) if isinstance(number, int) else None

    def _without_arrays(self, size: int) -> bytes:
        """An array that holds no string or object ends at the last bracket before the next."""
        parts: list[bytes] = []
        body, copied = self._body, 0
        for count, found in enumerate(_DATA.finditer(body, 0, size)):
            if count >= _MOST_ARRAYS:
                raise LimitExceededError(f"JSON may have {_MOST_ARRAYS} arrays of data at most")
            start, stop = found.end() - 1, size
            for mark in b'"{}':
                stop = at if (at := body.find(mark, start, stop)) >= 0 else stop
            end = body.rfind(b"]", start, stop) + 1
            if end and body.count(b"[", start, end) == body.count(b"]", start, end):
                parts += body[copied : found.start()], f'"{_SPAN_KEY}":{count} '.encode()
                self._spans[count] = slice(start, end)
                copied = end
        return b"".join([*parts, body[copied:size]])


def write_array(array: Array) -> Iterator[bytes]:
    """Flat. A float has the fewest digits that give it back."""
    flat = array.ravel()
    if flat.dtype.hasobject:
        tensors.check_strings_fit(flat)
    yield b"["
    for start in range(0, flat.size, PIECE):
        piece = flat[start : start + PIECE]
        if piece.dtype.kind in "fV" and piece.dtype.itemsize == 2:
            piece = piece.astype(np.float32)
        # orjson writes null for NaN, and refuses the surrogates that stand for bytes.
        if piece.dtype.hasobject or not np.isfinite(piece).all():
            text = json.dumps(piece.tolist(), separators=(",", ":")).encode()
        else:
            text = orjson.dumps(np.require(piece, None, "A"), option=orjson.OPT_SERIALIZE_NUMPY)
        yield b"," + text[1:-1] if start else text[1:-1]
    yield b"]"


def _numbers(body: bytes, span: slice, spec: TensorSpec) -> Array:
    marks = b"".join(piece.translate(None, _NOT_MARKS) for piece in _pieces(body, span))
    is_flat = marks.count(b"[") == 1
    is_empty = not any(piece.strip(b"[]," + _SPACE) for piece in _pieces(body, span))
    if not (is_flat or _are_marks_of(spec.shape, marks)):
        raise _misshapen(spec)
    if is_empty:
        spec.check_count(0, "its data")
        if is_flat and marks != b"[]":
            raise InvalidArgumentError("its data is not JSON: a comma follows no value")
        return np.empty(spec.shape, spec.dtype)
    if is_flat:
        spec.check_count(len(marks) - 1, "its data")
    elif not spec.count:
        raise _misshapen(spec)
    array, filled = np.empty(spec.count, spec.dtype), 0
    for piece in _pieces(body, span):
        if _STRAY_BRACKET.search(piece.translate(None, _SPACE)):
            raise InvalidArgumentError("its data is not JSON: a comma is missing")
        values = _values(b"[%b]" % piece.removesuffix(b",").translate(_BRACKETS_TO_SPACES))
        _fill(array[filled : filled + len(values)], values, spec)
        filled += len(values)
    spec.check_count(filled, "its data")
    return array.reshape(spec.shape)


def _pieces(body: bytes, span: slice) -> Iterator[bytes]:
    """Each but the last ends with a comma."""
    start = span.start
    while start < span.stop:
        end = body.find(b",", start + _PIECE_BYTES, span.stop) + 1 or span.stop
        if end - start > _PIECE_BYTES + _LONGEST_VALUE:
            raise InvalidArgumentError("its data goes on for over 1 MiB without a comma")
        yield body[start:end]
        start = end


def _are_marks_of(shape: tuple[int, ...], marks: bytes) -> bool:
    """Whether these are the brackets and commas of an array that is nested as `shape` says."""
    expected = b""
    for size in reversed(shape[: shape.index(0) + 1] if 0 in shape else shape):
        if size * (len(expected) + 1) > len(marks):
            return False
        expected = b"[%b]" % ((expected + b",") * size)[:-1]
    return expected == marks


def _values(text: bytes) -> list[Any]:
    try:
        try:
            values: list[Any] = orjson.loads(text)
        except ValueError:  # NaN and Infinity are not JSON, but Triton and its clients write them
            values = json.loads(text.decode())
            if values.count(math.inf) + values.count(-math.inf) > text.count(b"Infinity"):
                values = _DECODER.decode(text.decode())  # slower, and tells which overflowed
    except ValueError as error:
        raise InvalidArgumentError(f"its data is not JSON: {_cause(error)}") from None
    return values


def _flattened(data: list[Any], spec: TensorSpec) -> list[Any]:
    if not (data and isinstance(data[0], list)):
        spec.check_count(len(data), "its data")
        return data
    rows = [data]
    for size in spec.shape:
        if not all(isinstance(row, list) and len(row) == size for row in rows):
            raise _misshapen(spec)
        rows = [value for row in rows for value in row]
    return rows


def _fill(target: Array, values: list[Any], spec: TensorSpec) -> None:
    if not values:
        return
    _check_types(values, spec)
    if spec.dtype.kind in "iu":
        tensors.fill_integers(target, values, spec)
        return
    try:
        wide = np.array(values, np.float64)
    except OverflowError:
        largest = max((value for value in values if type(value) is int), key=abs)
        raise _too_large(str(largest), spec) from None
    with np.errstate(over="ignore"):
        target[:] = wide
    if (index := first_overflow(wide, target)) is not None:
        raise _too_large(str(values[index]), spec)


def _check_types(values: list[Any], spec: TensorSpec) -> None:
    wanted, name = _ELEMENTS.get(spec.dtype.kind, _FLOATS)
    if not wanted.issuperset(map(type, values)):
        odd = next(value for value in values if type(value) not in wanted)
        if isinstance(odd, Overflow):
            raise _too_large(odd.text, spec)
        shown = _CONTAINERS.get(type(odd)) or json.dumps(odd)[:40]
        raise InvalidArgumentError(f"the data of {spec.datatype} must be {name}, not {shown}")


def _too_large(number: str, spec: TensorSpec) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"its data has {shortened(number)}, which is too large for {spec.datatype}"
    )


def _misshapen(spec: TensorSpec) -> InvalidArgumentError:
    return InvalidArgumentError(f"its data is neither flat nor nested as {spec} is")


def _cause(error: ValueError) -> str:
    """Without a position, which would not be one in the caller's text."""
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
        return f"{error.msg.removesuffix(' at')}, near {quoted(near)}"
    return "it is not UTF-8" if isinstance(error, UnicodeError) else "a number is too long"
