"""Options that several commands have."""

import importlib
import sys
from collections.abc import Iterable

import click

GRAPH_ID = click.IntRange(-(2**63), 2**63 - 1)
PLUGIN_HELP = "A Python module to import first, which calls flatgraph.register_op."

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def load_plugins(modules: Iterable[str]) -> None:
    for module in modules:
        if "" not in sys.path:
            sys.path.append("")  # last, so that a file in the working folder hides no package
        try:
            importlib.import_module(module.removesuffix(".py"))
        except (ImportError, ValueError) as error:
            raise click.ClickException(f"cannot load the plugin {module}: {error}") from None


def split_names(values: Iterable[str]) -> list[str]:
    """From an option that may be repeated, and may hold a comma-separated list."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]
