import dataclasses
import os
import pty
import subprocess

import click
import pytest
from click.testing import CliRunner

import flatgraph
from flatserve import Client
from flatserve.cli import main
from flatserve.cli.serve import serve
from flatserve.cli.settings import Size, shown_default
from flatserve.limits import Limits
from tests.support import models
from tests.support.processes import FLATSERVE, serving


@pytest.mark.parametrize(
    ("text", "size"),
    [("512", 512), ("2kB", 2000), ("1.5 GiB", 3 * 2**29), ("4Mi", 2**22), ("1g", 2**30), ("7b", 7)],
)
def test_sizes(text, size):
    assert Size()(text) == size


@pytest.mark.parametrize("text", ["", "0", "-1", "1,5GB", "5 bits", "9" * 19 + "T"])
def test_bad_sizes(text):
    with pytest.raises(click.BadParameter):
        Size()(text)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--seal digitz", "no PATH has a graph"),
        ("--max-message 2GiB", "2147483647"),
        ("--max-run-seconds nan", "not a number"),
        ("--tls-cert c", "both --tls-cert and --tls-key"),
        ("--create-admin-token", "needs --admin-token-file"),
        ("--open-admin --admin-token t", "has no admin token"),
    ],
)
def test_a_bad_setting(arguments, cause):
    result = CliRunner().invoke(main, ["serve", str(models.DIGITS), *arguments.split()])
    assert (result.exit_code, cause in result.output) == (2, True)


def test_every_setting_is_documented_and_each_limit_with_its_default():
    manual = "".join(page.read_text() for page in (models.ROOT / "docs").glob("*.md"))
    for option in serve.params[1:]:
        assert f"`{max(option.opts, key=len)}" in manual
    for limit in dataclasses.fields(Limits):
        assert f"| `--{limit.name.replace('_', '-')}` | {shown_default(limit)} |" in manual


def test_settings_from_the_environment_and_a_progress_bar_on_a_terminal(tmp_path):
    (tmp_path / "models" / "m" / "1").mkdir(parents=True)
    (tmp_path / "models" / "m" / "1" / "model.fb").write_bytes(models.marked_graph(3))
    settings = {
        "FLATSERVE_PATHS": str(tmp_path / "models"),
        "FLATSERVE_SEAL": "m",
        "FLATSERVE_MAX_UPLOAD": "1 MB",
        "FLATSERVE_ADMIN_TOKEN_FILE": str(tmp_path / "token"),
        "FLATSERVE_CREATE_ADMIN_TOKEN": "true",
    }
    with serving(**settings) as address:
        screen, terminal = pty.openpty()
        register = ["register", models.DIGITS, "-s", address, "--token-file", tmp_path / "token"]
        environment = {**os.environ, "TERM": "xterm"}
        subprocess.run([*FLATSERVE, *register], stderr=terminal, env=environment, check=True)
        assert b"Uploading" in os.read(screen, 2**16)
        os.close(screen), os.close(terminal)
        with Client(address, token=(tmp_path / "token").read_text()) as client:
            assert [(g.name, g.sealed) for g in client.list()] == [("digits", False), ("m", True)]
            with pytest.raises(flatgraph.LimitExceededError, match="limit of 1000000"):
                client.register(bytes(10**6 + 1))
