"""Decides which of a table's columns go to which of a graph's inputs."""

from collections.abc import Sequence

import click

from flatgraph import InvalidArgumentError
from flatgraph.errors import quoted, quoted_list
from flatserve.cli.display import type_text
from flatserve.cli.shaping import row_width
from flatserve.cli.tables.named_columns import Header, find_header, read_columns
from flatserve.cli.tables.numbers import read_numbers
from flatserve.cli.tables.texts import read_texts
from flatserve.descriptions import VariableInfo


def read_table(
    text: str, inputs: Sequence[VariableInfo], header: bool | None, columns: Sequence[str]
) -> dict[str, object]:
    """By the header's names where they are the inputs', or else all for the one that is needed."""
    required = [v for v in inputs if not v.optional]
    only = required[0] if len(required) == 1 else None
    if only and columns:
        return {only.name: _read_chosen(text, columns, only)}
    if header is not False and not columns and (not only or row_width(only.shape) == 1):
        candidates = [v for v in inputs if not v.optional or _takes_a_column(v)]
        found = find_header(text, [v.name for v in candidates])
        if found and (not only or _picks_a_column(found, only)):
            return _read_matched(text, found, candidates)
    if not only:
        raise InvalidArgumentError(
            "say which input it is for, as NAME=FILE, or name the inputs in a header: "
            f"the graph has {quoted_list(v.name for v in inputs) or 'none'}"
        )
    read = read_texts if only.dtype == "string" else read_numbers
    return {only.name: read(text, header, only)}


def _takes_a_column(variable: VariableInfo) -> bool:
    return all(size in (-1, 1) for size in (variable.shape or ())[1:])


def _picks_a_column(header: Header, variable: VariableInfo) -> bool:
    """A line of text that has the name among its words is no header."""
    is_prose = header.delimiter == " " and variable.dtype == "string"
    return variable.name in header.columns and len(header.row.cells) > 1 and not is_prose


def _read_chosen(text: str, columns: Sequence[str], variable: VariableInfo) -> object:
    found = find_header(text, columns)
    if found is None or not found.columns.keys() >= set(columns):
        raise InvalidArgumentError(f"no row names the columns {quoted_list(columns)}")
    values = read_columns(text, found, dict.fromkeys(columns, variable))
    return list(zip(*(values[name] for name in columns), strict=True))


def _read_matched(text: str, header: Header, inputs: Sequence[VariableInfo]) -> dict[str, object]:
    """An input that has no column may come from another file, so the graph asks for it."""
    matched = {v.name: v for v in inputs if v.name in header.columns}
    lacking = [v.name for v in inputs if v.name not in matched]
    if lacking and header.other_names:  # one may be the other, misspelt
        click.echo(
            f"Note: no column is named {quoted_list(lacking)}, "
            f"and no input is named {quoted_list(header.other_names)}",
            err=True,
        )
    for variable in matched.values():
        if not _takes_a_column(variable):
            raise InvalidArgumentError(
                f"{quoted(variable.name)} is {type_text(variable)}, and a column has one value a "
                "row: give it a file of its own, as NAME=FILE"
            )
    return {
        name: [[value] for value in values] if len(matched[name].shape or ()) > 1 else values
        for name, values in read_columns(text, header, matched).items()
    }
