"""The conditions of a strict container, without an image."""

import os
import subprocess

import numpy as np
import pytest

import flatserve
from tests.deploy.launching import announced, running
from tests.deploy.tools import missing, tool
from tests.support.models import DIGITS
from tests.support.processes import FLATSERVE

UNKNOWN_USER = "--unshare-user --uid 54321 --gid 54321 --cap-drop ALL".split()
READ_ONLY = "--ro-bind / / --dev /dev --remount-ro /dev".split()


@pytest.mark.parametrize(
    "home",
    [
        pytest.param({"HOME": "/"}, id="as Docker sets it"),
        pytest.param({}, id="unset"),
    ],
)
def test_it_serves_as_an_unknown_user_with_no_home_and_nowhere_to_write(home):
    sandbox = tool("bwrap"), "--die-with-parent", *UNKNOWN_USER, *READ_ONLY
    trial = subprocess.run([*sandbox, "true"], capture_output=True, text=True)
    if trial.returncode:
        missing(f"needs user namespaces: {trial.stderr}")

    variables = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    command = *FLATSERVE, "serve", DIGITS, "--port", "0", "--http-port", "0"
    with running(*sandbox, *command, env=variables | home, stdout=subprocess.PIPE) as server:
        address, _ = announced(server)
        image = np.loadtxt(DIGITS.with_name("seven.csv"), delimiter=",")[None]
        with flatserve.Client(address) as client:
            assert client.infer("digits", {"image": image})["digit"] == [7]
