"""The `flatserve` command."""

from typing import Any

import click

import flatgraph
from flatserve.cli.graphs import forget, inspect, list_graphs, register
from flatserve.cli.infer import infer
from flatserve.cli.profile import profile
from flatserve.cli.serve import serve


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except flatgraph.Error as error:
            message = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(error))
            raise click.ClickException(message) from None


@click.group(
    cls=_Commands,
    commands=[serve, infer, profile, register, forget, list_graphs, inspect],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="flatserve")
def main() -> None:
    """Serve computation graphs over gRPC, and talk to a server."""
