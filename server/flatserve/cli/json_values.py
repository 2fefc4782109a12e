"""Arrays in strict JSON, which has no NaN, no infinity and no text that is not Unicode.

Such numbers are spelt as in Protobuf's JSON, and such bytes as in TensorFlow Serving's.
"""

import base64
import binascii
import json
import sys
from typing import Any

import click
import numpy as np

from flatgraph import InvalidArgumentError
from flatgraph.errors import quoted, quoted_list
from flatgraph.ir.types import Array
from flatserve.descriptions import VariableInfo
from flatserve.json_numbers import Overflow, parse_float, shortened

_NOT_FINITE = {"NaN": np.nan, "Infinity": np.inf, "-Infinity": -np.inf}


def print_json(value: object) -> None:
    click.echo(json_text(value))


def json_text(value: object) -> str:
    return json.dumps(_strict(value), allow_nan=False)


def parse_json(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_object, parse_float=parse_float)
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"not valid JSON: {error}") from None


def checked_values(value: object, variable: VariableInfo) -> object:
    """Nested lists for this variable, with null and the words for NaN and infinity read."""
    cells = np.array(value, object)
    flat = cells.reshape(-1)
    kinds = set(map(type, flat))
    is_text = variable.dtype == "string" or (variable.dtype is None and kinds == {str})
    if list in kinds:
        raise InvalidArgumentError(
            f"{quoted(variable.name)} is not an array: its lists differ in length"
        )
    are_numbers = not is_text and kinds <= {int, float, bool}
    if are_numbers and max(map(abs, flat), default=0) <= sys.float_info.max:
        return value
    for place, cell in enumerate(flat):
        try:
            flat[place] = _string(cell) if is_text else _number(cell, variable.dtype or "float64")
        except InvalidArgumentError as error:
            where = "".join(f"[{i}]" for i in np.unravel_index(place, cells.shape))
            raise InvalidArgumentError(
                f"in {quoted(variable.name)}, {where or 'the value'} is {error}"
            ) from None
    return cells.tolist()


def _overflows(cell: object) -> bool:
    return isinstance(cell, Overflow) or (isinstance(cell, int) and abs(cell) > sys.float_info.max)


def _number(cell: object, dtype: str) -> object:
    if _overflows(cell):
        raise InvalidArgumentError(f"{_described(cell)}, which is too large for {dtype}")
    if cell is None and "float" in dtype:
        return np.nan
    if isinstance(cell, str) and cell in _NOT_FINITE:
        return _NOT_FINITE[cell]
    if not isinstance(cell, int | float):
        raise InvalidArgumentError(f"{_described(cell)}, and must be a number of {dtype}")
    return cell


def _string(cell: object) -> str:
    if not isinstance(cell, str):
        raise InvalidArgumentError(f"{_described(cell)}, and must be a string")
    return cell


def _described(cell: object) -> str:
    if isinstance(cell, str | dict):
        return f"the text {quoted(cell)}" if isinstance(cell, str) else "an object"
    return shortened(cell.text if isinstance(cell, Overflow) else json.dumps(cell))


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
