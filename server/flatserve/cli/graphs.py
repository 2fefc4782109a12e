"""`flatserve register`, `forget`, `list` and `inspect`"""

import json
from dataclasses import asdict
from pathlib import Path

import click

import flatgraph
from flatserve.cli import options
from flatserve.cli.display import plain, print_table, size_text, type_text
from flatserve.client import Client
from flatserve.descriptions import VariableInfo, describe

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=_FILE)
@click.option("--name", help="The name to serve it under.  [default: the file's stem]")
@click.option("--id", type=options.GRAPH_ID, metavar="ID", help="An id for stock ND4J clients.")
@click.option("--outputs", multiple=True, metavar="NAME,...", help="For requests that choose none.")
@click.option("--replace", is_flag=True, help="Take the place of a graph of the same name.")
@options.server
def register(
    file: Path,
    name: str | None,
    id: int | None,
    outputs: tuple[str, ...],
    replace: bool,
    server: str,
) -> None:
    """Upload a graph to a server."""
    with Client(server) as client:
        upload = client.replace if replace else client.register
        info = upload(file, name, id=id, outputs=options.split_names(outputs))
    click.echo(f"Serving {plain(info.name)}, version {info.version}")


@click.command()
@click.argument("graph")
@options.server
def forget(graph: str, server: str) -> None:
    """Remove a graph from a server."""
    with Client(server) as client:
        client.forget(graph)
    click.echo(f"Forgot {plain(graph)}")


@click.command("list")
@options.server
@options.as_json
def list_graphs(server: str, as_json: bool) -> None:
    """Show the graphs that a server has."""
    with Client(server) as client:
        graphs = client.list()
    if as_json:
        click.echo(json.dumps([asdict(info) for info in graphs]))
    elif not graphs:
        click.echo("The server has no graphs. Add one with `flatserve register FILE`.")
    else:
        rows = (
            (g.name, "" if g.id is None else g.id, g.version, _brief(g.inputs), _brief(g.outputs))
            for g in graphs
        )
        print_table(("Name", "Id", "Version", "Inputs", "Outputs"), rows)


def _brief(variables: tuple[VariableInfo, ...]) -> str:
    return ", ".join(f"{v.name} {type_text(v)}".strip() for v in variables if not v.optional)


@click.command()
@click.argument("file", type=_FILE)
@click.option("--plugin", "plugins", multiple=True, metavar="MODULE", help=options.PLUGIN_HELP)
@options.as_json
def inspect(file: Path, plugins: tuple[str, ...], as_json: bool) -> None:
    """Show a file's inputs, outputs, ops and sizes, and the ops that flatserve lacks."""
    options.load_plugins(plugins)
    graph = flatgraph.load(file)
    info, file_bytes = describe(graph, file.stem, graph.id, ""), file.stat().st_size
    if as_json:
        click.echo(json.dumps({**asdict(info), "file_bytes": file_bytes}))
        return
    click.echo(
        f"{plain(file.name)}: {size_text(file_bytes)}, id {graph.id}, "
        f"{sum(info.ops.values())} nodes, {size_text(info.weight_bytes)} of weights\n"
    )
    rows = [
        ("optional input" if v.optional else "input", v.name, type_text(v)) for v in info.inputs
    ]
    print_table(
        ("Role", "Name", "Type"), rows + [("output", v.name, type_text(v)) for v in info.outputs]
    )
    click.echo()
    print_table(("Op", "Nodes"), sorted(info.ops.items()), numeric={"Nodes"})
    missing = ", ".join(map(plain, info.missing_ops))
    click.echo(f"\nUnsupported ops: {missing}" if missing else "\nEvery op is supported.")
