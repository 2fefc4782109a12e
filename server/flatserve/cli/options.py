"""Options that several commands have."""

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


def split_names(values: Iterable[str]) -> list[str]:
    """From an option that may be repeated, and may hold a comma-separated list."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]
