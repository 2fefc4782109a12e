"""Options that several commands have."""

import importlib
import sys
import traceback
from collections.abc import Iterable

import click

from flatserve.cli.settings import Seconds

GRAPH_ID = click.IntRange(-(2**63), 2**63 - 1)
PLUGIN_HELP = "A Python module to import first, which calls flatgraph.register_op."

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
timeout = click.option("--timeout", type=Seconds(), default=60, help="For each call.")
outputs = click.option(
    "-o",
    "--outputs",
    multiple=True,
    callback=lambda ctx, param, values: split_names(values),
    metavar="NAME,...",
    help="The variables to return.",
)


def load_plugins(modules: Iterable[str]) -> None:
    for module in modules:
        if "" not in sys.path:
            sys.path.append("")  # last, so that a file in the working folder hides no package
        try:
            importlib.import_module(module.removesuffix(".py"))
        except Exception as error:
            raise click.ClickException(
                f"cannot load the plugin {module}: {_cause(error)}"
            ) from None


def _cause(error: Exception) -> str:
    """With the line of the plugin that failed, in place of a traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f" ({f.filename}, line {f.lineno})" for f in frames if f.name == "<module>"]
    return f"{type(error).__name__}: {error}{places[0]}" if places else str(error)


def split_names(values: Iterable[str]) -> list[str]:
    """From an option that may be repeated, and may hold a comma-separated list."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]
