"""Reads a table of numbers as people and spreadsheets save it. What is ambiguous is an error."""

import csv
import io
import re
from typing import NamedTuple

import numpy as np

from flatgraph import InvalidArgumentError
from flatgraph.wire import Array, quoted

_DELIMITERS = ("\t", ";", "|", ",")
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)|true|false", re.I)
_INTEGER = re.compile(r"[+-]?\d{1,18}")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_NO_VALUE = re.compile(r"#[A-Z/0]+[!?]|#N/A|#{3,}|(?i:n/?a|null)")  # spreadsheets' errors too
_MINUS_SIGN = "\N{MINUS SIGN}"


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_csv(text: str, header: bool | None = None, as_text: bool = False) -> Array:
    """Titles, a header, comments, empty rows and empty edge columns are left out."""
    text = text.rstrip("\x1a")  # the end-of-file mark of old DOS programs
    if as_text:
        rows = _rows(text, ",")[bool(header) :]
        _require_rectangle(rows)
        return np.array([row.cells for row in rows], object)
    rows = [row for row in _rows(text, _delimiter(text)) if not _is_comment(row)]
    rows = [
        _Row(line, [cell.strip().replace(_MINUS_SIGN, "-") for cell in cells])
        for line, cells in rows
    ]
    start = next((i for i, row in enumerate(rows) if _is_data(row)), len(rows))
    names, body = rows[start - 1].cells if start else [], rows[start:]
    is_from_pandas = (
        body and not body[0].cells[0] and _counts(body[0].cells[1:], least=1) and body[-1].cells[0]
    )
    if (header or is_from_pandas) and not names and body:
        names, body = body[0].cells, body[1:]
    if header is False and start:
        body = rows
    body = _trimmed(body, names)
    _require_rectangle(body)
    if header is None and not names and len(body) > 1 and _counts(body[0].cells, least=2):
        raise InvalidArgumentError(
            f"line {body[0].line} may be data or numbered columns: pass --header or --no-header"
        )
    return _numbers(body)


def _is_comment(row: _Row) -> bool:
    return row.cells[0].startswith("#") and not _NO_VALUE.fullmatch(row.cells[0])


def _is_data(row: _Row) -> bool:
    return any(map(_NUMBER.fullmatch, row.cells)) or all(map(_NO_VALUE.fullmatch, row.cells))


def _delimiter(text: str) -> str:
    if stated := re.match(r"sep=(.)\s", text, re.I):
        return stated[1]
    # Judge by the last row of numbers: titles and headers hold any punctuation.
    lines = (line.strip() for line in reversed(text.splitlines()))
    sample = next((line for line in lines if re.search(r"\d", line) and line[0] != "#"), "")
    sample = re.sub(r'"[^"]*"', "0", sample)
    if re.fullmatch(r"[^\s,;|]+,\d+( +[^\s,;|]+(,\d+)?)+", sample):
        return " "
    return next((d for d in _DELIMITERS if d in sample), " " if " " in sample else ",")


def _rows(text: str, delimiter: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        return [_Row(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
    except csv.Error as error:
        raise InvalidArgumentError(f"line {reader.line_num}: {error}") from None


def _counts(cells: list[str], least: int) -> bool:
    return len(cells) >= least and cells == [str(number) for number in range(len(cells))]


def _trimmed(rows: list[_Row], names: list[str]) -> list[_Row]:
    """Without the empty columns at the edges, or the row numbers that pandas and R write."""
    for row in rows:
        while not row.cells[-1]:
            row.cells.pop()
    first = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    column = [row.cells[first] for row in rows]
    if len(names) > first + 1 and not names[first] and all(names[first + 1 : first + 2]):
        first += _counts(column, 1) or _counts(["0", *column], 1)
    return [_Row(line, cells[first:]) for line, cells in rows]


def _require_rectangle(rows: list[_Row]) -> None:
    if not rows:
        raise InvalidArgumentError("it has no rows of data")
    for line, cells in rows:
        if len(cells) != len(rows[0].cells):
            first, width = rows[0].line, len(rows[0].cells)
            raise InvalidArgumentError(
                f"line {line} has {len(cells)} values, but line {first} has {width}"
            )


def _numbers(rows: list[_Row]) -> Array:
    for line, cells in rows:
        for column, cell in enumerate(cells, 1):
            if not _NUMBER.fullmatch(cell):
                what = f"{quoted(cell)} is not a number" if cell else "the value is missing"
                raise InvalidArgumentError(f"line {line}, column {column}: {what}")
    found = [(line, cell) for line, cells in rows for cell in cells]
    with_comma = [(line, cell) for line, cell in found if "," in cell]
    if with_comma and (
        all(_MAY_BE_THOUSANDS.fullmatch(cell) for _, cell in with_comma)
        or any("." in cell for _, cell in found)
    ):
        line, cell = with_comma[0]
        raise InvalidArgumentError(
            f"line {line}: the comma in {quoted(cell)} may mark decimals or thousands; "
            "write numbers with a decimal point and no grouping"
        )
    texts = [{"true": "1", "false": "0"}.get(cell.lower(), cell) for _, cell in found]
    if all(map(_INTEGER.fullmatch, texts)):
        return np.array(list(map(int, texts)), np.int64).reshape(len(rows), -1)
    return np.array([float(text.replace(",", ".")) for text in texts]).reshape(len(rows), -1)
