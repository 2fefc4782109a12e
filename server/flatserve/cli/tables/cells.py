"""Reads the numbers in a table's cells."""

import math
import re
from collections.abc import Iterable, Sequence

from flatgraph import InvalidArgumentError
from flatgraph.errors import quoted
from flatserve.cli.tables.rows import Row
from flatserve.descriptions import VariableInfo

_NUMBER = re.compile(
    r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)|true|false", re.I
)
_INTEGER = re.compile(r"[+-]?\d{1,20}")
# As a spreadsheet shows it: grouped, in brackets, or with a currency, a percent or a last minus.
_FORMATTED = re.compile(r"[-+($€£¥ ]*(\d{1,3}([.,'\s]\d{3})+|\d+)([.,]\d+)?[-)%$€£¥\s]*")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# Spreadsheets' errors, and what people write for a value that they lack.
_NO_VALUE = re.compile(r"#[A-Z/0]+[!?]|#N/A|#{3,}|[-?.]|(?i:n/?a|null|none)")
_MISSING = ("", "NA")  # as pandas and R write it


def is_data(row: Row) -> bool:
    """Whether it is not a title or a header."""
    cells = list(map(_tidied, row.cells))
    has_a_number = any(_NUMBER.fullmatch(cell) or _FORMATTED.fullmatch(cell) for cell in cells)
    return has_a_number or all(not cell or _NO_VALUE.fullmatch(cell) for cell in cells)


def is_comment(row: Row) -> bool:
    first = row.cells[0] if row.cells else ""
    return first.startswith("#") and not _NO_VALUE.fullmatch(first.strip())


def check_commas(rows: Sequence[Row], columns: Sequence[int]) -> None:
    """A comma marks decimals only where the table's numbers leave no doubt of it."""
    found = [(line, _tidied(cells[column])) for line, cells in rows for column in columns]
    with_comma = [(line, cell) for line, cell in found if "," in cell and _NUMBER.fullmatch(cell)]
    if with_comma and (
        all(_MAY_BE_THOUSANDS.fullmatch(cell) for _, cell in with_comma)
        or any("." in cell for _, cell in found)
    ):
        line, cell = with_comma[0]
        raise InvalidArgumentError(
            f"line {line}: the comma in {quoted(cell)} may mark decimals or thousands; "
            "write numbers with a decimal point and no grouping"
        )


def numbers_in(
    row: Row, columns: Iterable[int], variable: VariableInfo, hint: str = ""
) -> list[float]:
    """`hint` follows the error for a cell of text."""
    numbers = []
    for column in columns:
        try:
            numbers.append(_number(_tidied(row.cells[column]), variable, hint))
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"line {row.line}, column {column + 1}: {error}") from None
    return numbers


def _tidied(cell: str) -> str:
    return cell.strip().replace("\N{MINUS SIGN}", "-")


def _number(cell: str, variable: VariableInfo, hint: str) -> float:
    is_float = "float" in (variable.dtype or "float")
    if cell in _MISSING:
        if is_float:
            return math.nan
        raise InvalidArgumentError(
            f"the value is missing, and {_typed(variable)}, which has no NaN"
        )
    if not _NUMBER.fullmatch(cell):
        raise InvalidArgumentError(_fault(cell, hint))
    text = {"true": "1", "false": "0"}.get(cell.lower(), cell)
    if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**64:
        return int(text)  # a float would round an id
    number = float(text.replace(",", "."))
    overflows = math.isinf(number) and "inf" not in text.lower()
    if overflows or not (is_float or number.is_integer()):
        raise InvalidArgumentError(f"{_typed(variable)}, which cannot hold {quoted(cell)}")
    return number


def _typed(variable: VariableInfo) -> str:
    return f"{quoted(variable.name)} is {variable.dtype or 'read as float64'}"


def _fault(cell: str, hint: str) -> str:
    if _FORMATTED.fullmatch(cell):
        return f"{quoted(cell)} is a formatted number: save it plainly, as in -1234.5"
    if _NO_VALUE.fullmatch(cell):
        return f"{quoted(cell)} is not a number (leave the cell of a missing float empty)"
    return f"{quoted(cell)} is not a number{hint}"
