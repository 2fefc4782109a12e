"""Reads a table as people and spreadsheets save it. What is ambiguous is an error."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from flatgraph import InvalidArgumentError
from flatgraph.wire import quoted, quoted_list

_DELIMITERS = ("\t", ";", "|", ",")
_TEXT_DELIMITERS = ("\t", ";", ",")
_STATED_DELIMITER = re.compile(r"sep=(.)[\r\n]", re.I)  # Excel's
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)|true|false", re.I)
_INTEGER = re.compile(r"[+-]?\d{1,20}")
# As a spreadsheet shows it: grouped, in brackets, or with a currency, a percent or a last minus.
_FORMATTED = re.compile(r"[-+($€£¥ ]*(\d{1,3}([.,'\s]\d{3})+|\d+)([.,]\d+)?[-)%$€£¥\s]*")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_NO_VALUE = re.compile(r"#[A-Z/0]+[!?]|#N/A|#{3,}|(?i:n/?a|null)")  # spreadsheets' errors too
_MINUS_SIGN = "\N{MINUS SIGN}"


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_numbers(text: str, header: bool | None, columns: Sequence[str] = ()) -> list[list[float]]:
    """Titles, a header, comments, empty rows and empty edge columns are left out."""
    if columns:
        return _numbers(_tidied(_named_columns(text, columns)))
    rows = _tidied(_rows(text, _delimiter(text)))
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
    if header is None and not names and len(body) > 1 and _counts(body[0].cells, least=2):
        raise InvalidArgumentError(
            f"line {body[0].line} may be data or numbered columns: pass --header or --no-header"
        )
    return _numbers(body)


def read_texts(
    text: str, header: bool | None, columns: Sequence[str], name: str, width: int | None
) -> list[list[str]]:
    """For the input `name`, which takes `width` strings a row if that is known."""
    rows = _named_columns(text, columns) if columns else _text_body(text, header, name, width)
    _require_rectangle(rows)
    if width == 1 and len(rows[0].cells) > 1:
        raise InvalidArgumentError(
            f"line {rows[0].line} has {len(rows[0].cells)} values, and {quoted(name)} takes one a "
            "row: quote text that has commas, use a .txt file, or choose with --columns"
        )
    return [row.cells for row in rows]


def _text_body(text: str, header: bool | None, name: str, width: int | None) -> list[_Row]:
    rows = _rows(text, "," if width == 1 and not _stated(text) else _text_delimiter(text, width))
    if header is None and len(rows) > 1 and [c for c in rows[0].cells if c] != [name]:
        raise InvalidArgumentError(
            f"line {rows[0].line} may be data or column names: pass --header or --no-header"
        )
    names: list[str] = []
    if header or (header is None and len(rows) > 1):
        has_titles = width != 1 and any(_extent(row) > 1 for row in rows)
        titles = (has_titles and (_extent(row) < 2 or _is_comment(row)) for row in rows)
        start = next((i for i, is_title in enumerate(titles) if not is_title), 0)
        names, rows = rows[start].cells if rows else [], rows[start + 1 :]
        if rows and not all(names[1 : max(map(_extent, rows))]):
            raise InvalidArgumentError(
                f"the header above line {rows[0].line} leaves a column unnamed, and may have a "
                "second row: choose with --columns"
            )
    extent = max(map(_extent, [*rows, _Row(0, names)]))
    first = int(_has_row_numbers(rows, names, 0))
    end = max(extent, first + (width or 1))
    return [_Row(line, cells[first:end]) for line, cells in rows]


def _text_delimiter(text: str, width: int | None) -> str:
    def merit(delimiter: str) -> tuple[int, bool]:
        widths = [len(row.cells) for row in _rows(text, delimiter)] or [0]
        return widths.count(widths[-1]) * (widths[-1] > 1), widths[-1] == width

    best = max(_TEXT_DELIMITERS, key=merit)
    return _stated(text) or (best if merit(best)[0] else ",")


def _named_columns(text: str, columns: Sequence[str]) -> list[_Row]:
    """The header is the first row that has all these names."""
    wanted = set(columns)
    for delimiter in _stated(text) or (*_DELIMITERS, " "):
        rows = _rows(text, delimiter)
        for index, (header_line, cells) in enumerate(rows):
            names = [cell.strip() for cell in cells]
            if not wanted.issubset(names):
                continue
            if repeated := [name for name in columns if names.count(name) > 1]:
                raise InvalidArgumentError(f"line {header_line} has {quoted(repeated[0])} twice")
            _require_rectangle(rows[index:])
            places = [names.index(name) for name in columns]
            return [_Row(row.line, [row.cells[i] for i in places]) for row in rows[index + 1 :]]
    raise InvalidArgumentError(f"no row names the columns {quoted_list(columns)}")


def _extent(row: _Row) -> int:
    return max((column for column, cell in enumerate(row.cells, 1) if cell), default=0)


def _tidied(rows: list[_Row]) -> list[_Row]:
    return [
        _Row(row.line, [cell.strip().replace(_MINUS_SIGN, "-") for cell in row.cells])
        for row in rows
        if not _is_comment(row)
    ]


def _is_comment(row: _Row) -> bool:
    return row.cells[0].startswith("#") and not _NO_VALUE.fullmatch(row.cells[0])


def _is_data(row: _Row) -> bool:
    has_a_number = any(_NUMBER.fullmatch(cell) or _FORMATTED.fullmatch(cell) for cell in row.cells)
    return has_a_number or all(not cell or _NO_VALUE.fullmatch(cell) for cell in row.cells)


def _stated(text: str) -> str:
    stated = _STATED_DELIMITER.match(text)
    return stated[1] if stated else ""


def _delimiter(text: str) -> str:
    if stated := _stated(text):
        return stated
    # Judge by the last row of numbers: titles and headers hold any punctuation.
    lines = (line.strip() for line in reversed(text.splitlines()))
    sample = next((line for line in lines if re.search(r"\d", line) and line[0] != "#"), "")
    sample = re.sub(r'"[^"]*"', "0", sample)
    if re.fullmatch(r"[^\s,;|]+,\d+( +[^\s,;|]+(,\d+)?)+", sample):
        return " "
    return next((d for d in _DELIMITERS if d in sample), " " if " " in sample else ",")


def _rows(text: str, delimiter: str) -> list[_Row]:
    """Without the empty ones, but a row of just "" is a value."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [_Row(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise InvalidArgumentError(f"line {reader.line_num}: {error}") from None
    lines = re.split(r"\r\n?|\n", text)
    return [
        row
        for row in rows[bool(_stated(text)) :]
        if any(map(str.strip, row.cells)) or lines[row.line - 1] == '""'
    ]


def _counts(cells: list[str], least: int) -> bool:
    return len(cells) >= least and cells == [str(number) for number in range(len(cells))]


def _trimmed(rows: list[_Row], names: list[str]) -> list[_Row]:
    """Without the empty columns at the edges, or the row numbers that pandas and R write."""
    starts = (next((i for i, cell in enumerate(row.cells) if cell), 0) for row in rows)
    first = min(starts, default=0)
    first += _has_row_numbers(rows, names, first)
    named = _extent(_Row(0, names))  # a column that has a name and no values is missing them
    return [_Row(row.line, row.cells[first : max(_extent(row), named, 1)]) for row in rows]


def _has_row_numbers(rows: list[_Row], names: list[str], first: int) -> bool:
    if len(names) < first + 2 or names[first] or not names[first + 1]:
        return False
    column = [row.cells[first] for row in rows]
    return _counts(column, 1) or _counts(["0", *column], 1)


def _require_rectangle(rows: list[_Row]) -> None:
    if not rows:
        raise InvalidArgumentError("it has no rows of data")
    for line, cells in rows:
        if len(cells) != len(rows[0].cells):
            first, width = rows[0].line, len(rows[0].cells)
            raise InvalidArgumentError(
                f"line {line} has {len(cells)} values, but line {first} has {width}"
            )


def _numbers(rows: list[_Row]) -> list[list[float]]:
    _require_rectangle(rows)
    for line, cells in rows:
        for column, cell in enumerate(cells, 1):
            if not _NUMBER.fullmatch(cell):
                raise InvalidArgumentError(f"line {line}, column {column}: {_fault(cell)}")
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
    return [list(map(_number, row.cells)) for row in rows]


def _number(cell: str) -> float:
    text = {"true": "1", "false": "0"}.get(cell.lower(), cell)
    if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**64:
        return int(text)  # a float would round an id
    return float(text.replace(",", "."))


def _fault(cell: str) -> str:
    if not cell:
        return "the value is missing"
    if _FORMATTED.fullmatch(cell):
        return f"{quoted(cell)} is a formatted number: save it plainly, as in -1234.5"
    hint = "" if _NO_VALUE.fullmatch(cell) else " (--columns can leave a column out)"
    return f"{quoted(cell)} is not a number{hint}"
