"""Reads the input files of `flatserve infer`, and writes its outputs."""

import csv
import io
import math
import os
import sys
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import click
import numpy as np

from flatgraph import InvalidArgumentError
from flatgraph.wire import Array, as_array, as_text, quoted, quoted_list, read_file
from flatserve.cli.csv_files import read_numbers, read_texts
from flatserve.cli.json_values import as_numbers, json_text, parse_json
from flatserve.descriptions import VariableInfo

OUTPUT_SUFFIXES = (".npz", ".json", ".npy", ".csv")


def read_all_inputs(
    arguments: Sequence[str],
    declared: Sequence[VariableInfo],
    header: bool | None,
    columns: Sequence[str] = (),
) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for argument in arguments:
        for name, array in read_inputs(argument, declared, header, columns).items():
            if arrays.setdefault(name, array) is not array:
                raise click.UsageError(f"{quoted(name)} is given twice")
    return arrays


def read_inputs(
    argument: str,
    declared: Sequence[VariableInfo],
    header: bool | None = None,
    columns: Sequence[str] = (),
) -> dict[str, Array]:
    """The arrays that `NAME=FILE`, or a bare `FILE`, stands for."""
    name, _, file = argument.partition("=")
    if not file or os.path.isfile(argument):  # noqa: PTH113 (pathlib raises for a long name)
        name, file = "", argument
    data = _read(file)
    variables = {variable.name: variable for variable in declared}
    required = [variable.name for variable in declared if not variable.optional]
    default_name = name or (required[0] if len(required) == 1 else "")
    try:
        is_text = not data.startswith((b"\x93NUMPY", b"PK\3\4", b"PK\5\6"))
        content = (
            _read_text(_decoded(data), file, variables.get(default_name), header, columns)
            if is_text
            else _read_numpy(data)
        )
        named = _named(content, name, default_name)
        return {
            key: _fitted(key, value, variables.get(key)) if is_text else as_array(key, value)
            for key, value in named.items()
        }
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{file}: {error}") from None


def _read(file: str) -> bytes:
    if file == "-":
        return sys.stdin.buffer.read()
    return read_file(os.path.expanduser(file))  # noqa: PTH111 (and for an unknown user)


def _read_numpy(data: bytes) -> object:
    try:
        content = np.load(io.BytesIO(data), allow_pickle=False)
        return content if isinstance(content, np.ndarray) else dict(content)
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InvalidArgumentError(f"not a NumPy file that can be read: {error}") from None


def _decoded(data: bytes) -> str:
    text = as_text(data)
    if "\0" in text:
        raise InvalidArgumentError("not .npy, .npz, or JSON or CSV text (UTF-16 needs its BOM)")
    return text


def _read_text(
    text: str, file: str, variable: VariableInfo | None, header: bool | None, columns: Sequence[str]
) -> object:
    suffix = Path(file).suffix.lower()
    is_of_strings = variable is not None and variable.dtype == "string"
    may_be_json = not (is_of_strings and suffix in (".csv", ".tsv", ".txt"))
    if suffix == ".json" or (may_be_json and text.lstrip().startswith(("[", "{"))):
        return parse_json(text)
    text = text.rstrip("\x1a")  # the end-of-file mark of old DOS programs
    if variable is None or not is_of_strings:
        return read_numbers(text, header, columns)
    if suffix == ".txt" and not columns:
        return [line.removesuffix("\n") for line in io.StringIO(text, newline=None)][bool(header) :]
    return read_texts(text, header, columns, variable.name, _row_width(variable))


def _row_width(variable: VariableInfo) -> int | None:
    shape = variable.shape
    if shape == () or (shape and shape[0] < 0 and min(shape[1:], default=1) > 0):
        return math.prod(shape[1:])
    return None


def _named(content: object, name: str, default_name: str) -> dict[str, object]:
    if not isinstance(content, dict):
        if not default_name:
            raise InvalidArgumentError("say which input it is for, as NAME=FILE")
        return {default_name: content}
    if not name:
        return content
    if name not in content and len(content) != 1:
        raise InvalidArgumentError(f"it has no array {quoted(name)}, but {quoted_list(content)}")
    return {name: content[name] if name in content else next(iter(content.values()))}


def _fitted(name: str, value: object, variable: VariableInfo | None) -> Array:
    """Text has no dtype, and CSV no rank, so both are taken from the graph where they fit."""
    if variable is not None and variable.dtype not in (None, "string"):
        value = as_numbers(value)
        if "float" in (variable.dtype or ""):
            with suppress(ValueError, OverflowError):  # `as_array` says what is wrong
                value = np.array(value, np.float64)
    array = as_array(name, value)
    if variable is None:
        return array
    shape = variable.shape
    if shape is None or len(shape) == array.ndim or sum(size < 0 for size in shape) > 1:
        return array
    item = math.prod(size for size in shape if size >= 0)
    is_one_item = array.size == item
    is_a_list = item == 1 and array.size == max(array.shape, default=1)
    has_an_item_a_row = min(shape, default=0) < 0 and (array.shape[-1:] == (item,) or is_a_list)
    return array.reshape(shape) if item and (is_one_item or has_an_item_a_row) else array


def save_outputs(path: Path, outputs: Mapping[str, Array]) -> None:
    suffix = path.suffix.lower()
    if suffix in (".npy", ".csv") and len(outputs) != 1:
        raise InvalidArgumentError(
            f"{suffix} holds one array, and there are {quoted_list(outputs)}: "
            "choose one with --outputs, or save to .npz"
        )
    content, first = io.BytesIO(), next(iter(outputs.values()), np.empty(0))
    if suffix == ".json":
        content.write(json_text(dict(outputs)).encode())
    elif suffix == ".csv":
        text = io.StringIO()
        rows = first.reshape(len(first) if first.ndim else 1, math.prod(first.shape[1:]))
        csv.writer(text).writerows(rows)
        content.write(text.getvalue().encode(errors="surrogateescape"))
    elif suffix == ".npy":
        np.save(content, _storable(first), allow_pickle=False)
    else:
        # Not np.savez, for which an output named "file" would be an argument.
        with zipfile.ZipFile(content, "w") as archive:
            for name, array in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, _storable(array), allow_pickle=False)
    try:
        path.write_bytes(content.getbuffer())
    except OSError as error:
        raise InvalidArgumentError(f"cannot write {path}: {error.strerror}") from None


def _storable(array: Array) -> Array:
    """NumPy's files have no bfloat16, and hold Python strings only as pickles."""
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    return array.astype(str) if array.dtype == object else array
