"""`flatserve serve`"""

import logging
import signal
import threading
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click

import flatgraph
from flatgraph.wire import quoted
from flatserve.cli.options import GRAPH_ID, PLUGIN_HELP, load_plugins, split_names
from flatserve.protocol import DEFAULT_HTTP_PORT, DEFAULT_PORT

_log = logging.getLogger("flatserve")

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PORT = click.IntRange(0, 65535)


class _Setting(click.Option):
    """An option that can also be given as a FLATSERVE_* variable."""

    def __init__(self, declarations: list[str], **attributes: Any) -> None:
        flag = next(name for name in declarations if name.startswith("--"))
        variable = "FLATSERVE_" + flag[2:].replace("-", "_").upper()
        super().__init__(declarations, envvar=variable, show_envvar=True, **attributes)


setting = partial(click.option, cls=_Setting)


@click.command()
@click.argument("paths", nargs=-1, type=_FILE, envvar="FLATSERVE_PATHS", metavar="[PATH]...")
@setting("-f", "--file", type=_FILE, help="A graph to serve as id 0, as GraphServer does.")
@setting("--host", default="127.0.0.1", help="The address to listen on.")
@setting("-p", "--port", type=_PORT, default=DEFAULT_PORT, help="For gRPC; 0 picks a free one.")
@setting("--http-port", type=_PORT, default=DEFAULT_HTTP_PORT, help="For /metrics.")
@setting(
    "--threads",
    type=click.IntRange(1, 1024),
    help="Threads that one request may use.  [default: all cores]",
)
@setting("--id", "ids", multiple=True, metavar="[GRAPH=]ID", help="An id for stock ND4J clients.")
@setting(
    "--outputs",
    multiple=True,
    metavar="[GRAPH=]NAME,...",
    help="The outputs for requests that choose none.",
)
@setting("--plugin", "plugins", multiple=True, metavar="MODULE", help=PLUGIN_HELP)
def serve(
    paths: tuple[Path, ...],
    file: Path | None,
    host: str,
    port: int,
    http_port: int,
    threads: int | None,
    ids: tuple[str, ...],
    outputs: tuple[str, ...],
    plugins: tuple[str, ...],
) -> None:
    """Serve graphs, each under its file's stem.

    With more than one graph, --id and --outputs must say which they are for.
    """
    from prometheus_client import disable_created_metrics

    from flatserve.server import Server  # the other commands start faster without it

    load_plugins(plugins)
    files = _by_name((*paths, file) if file else paths)
    graph_ids = {file.stem: 0} if file else {}
    graph_ids |= {n: GRAPH_ID(texts[-1]) for n, texts in _per_graph("--id", ids, files).items()}
    default_outputs = _per_graph("--outputs", outputs, files)

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    _log.setLevel(logging.INFO)
    disable_created_metrics()  # type: ignore[no-untyped-call]
    server = Server(host, port, http_port, threads)
    for name, path in files.items():
        try:
            names = split_names(default_outputs.get(name, ()))
            server.registry.add(flatgraph.load(path), name, graph_ids.get(name), names)
        except flatgraph.Error as error:
            raise type(error)(f"{path}: {error}") from None

    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with server:
        click.echo(f"Listening on {server.address}; metrics at {server.metrics_url}")
        while not stopping.wait(0.5):  # on Windows, an endless wait cannot be interrupted
            pass
        _log.info("stopping")


def _by_name(paths: Iterable[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in paths:
        if not files.setdefault(path.stem, path).samefile(path):
            raise click.UsageError(
                f"{files[path.stem]} and {path} would both be named {quoted(path.stem)}: rename "
                "one, or add it with `flatserve register --name`"
            )
    return files


def _per_graph(option: str, values: Iterable[str], files: dict[str, Path]) -> dict[str, list[str]]:
    given: dict[str, list[str]] = {}
    for value in values:
        name, separator, rest = value.partition("=")
        if not (separator and name in files):
            if len(files) != 1:
                raise click.UsageError(
                    f"{option} {value}: begin it with a served graph's name and ="
                )
            name, rest = next(iter(files)), value
        given.setdefault(name, []).append(rest)
    return given
