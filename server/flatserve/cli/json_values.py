"""Arrays in strict JSON, which has no NaN, no infinity and no text that is not Unicode.

Such numbers are spelt as in Protobuf's JSON, and such bytes as in TensorFlow Serving's.
"""

import base64
import binascii
import json
from typing import Any

import click
import numpy as np

from flatgraph import InvalidArgumentError
from flatgraph.wire import Array, quoted, quoted_list

_NOT_FINITE = {"NaN": np.nan, "Infinity": np.inf, "-Infinity": -np.inf}


def print_json(value: object) -> None:
    click.echo(json_text(value))


def json_text(value: object) -> str:
    return json.dumps(_strict(value), allow_nan=False)


def parse_json(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_object)
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"not valid JSON: {error}") from None


def as_numbers(value: object) -> object:
    """Nested lists, with the words for NaN and infinity read. Any other text or gap is an error."""
    cells = np.array(value, object)
    flat = cells.reshape(-1)
    if set(map(type, flat)) <= {int, float, bool, list}:  # lists: it is ragged
        return value
    for place, cell in enumerate(flat):
        if isinstance(cell, str) and cell in _NOT_FINITE:
            flat[place] = _NOT_FINITE[cell]
        elif not isinstance(cell, int | float | list):
            what = (
                f"the text {quoted(cell)}"
                if isinstance(cell, str)
                else "null"
                if cell is None
                else "an object"
            )
            index = np.unravel_index(place, cells.shape)
            where = "".join(f"[{i}]" for i in index) or "the value"
            raise InvalidArgumentError(f"{where} is {what}, and must be a number")
    return cells.tolist()


def _strict(value: object) -> object:
    if isinstance(value, np.ndarray):
        return _listed(value)
    if isinstance(value, dict):
        return {_strict(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _listed(array: Array) -> object:
    if array.dtype.hasobject:
        cells = np.fromiter(map(_text_or_bytes, array.ravel()), object, array.size)
        return cells.reshape(array.shape).tolist()
    if "float" not in array.dtype.name or np.isfinite(array).all():
        return array.tolist()
    numbers = array.astype(np.float64)
    cells = numbers.astype(object)
    for word, number in _NOT_FINITE.items():
        cells[np.isnan(numbers) if word == "NaN" else numbers == number] = word
    return cells.tolist()


def _text_or_bytes(text: str) -> object:
    try:
        text.encode()
    except UnicodeEncodeError:
        return {"b64": base64.b64encode(text.encode(errors="surrogateescape")).decode()}
    return text


def _object(pairs: list[tuple[str, Any]]) -> object:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise InvalidArgumentError(
            f"a key is repeated among {quoted_list(key for key, _ in pairs)}"
        )
    if len(found) != 1 or not isinstance(found.get("b64"), str):
        return found
    try:
        return base64.b64decode(found["b64"], validate=True).decode(errors="surrogateescape")
    except binascii.Error:
        raise InvalidArgumentError(f"{quoted(found['b64'])} is not base64") from None
