"""The conditions of a strict container, without an image."""

import os
import subprocess

import numpy as np
import pytest

import flatserve
from tests.deploy.launching import announced, running
from tests.deploy.tools import sandbox
from tests.support.models import DIGITS
from tests.support.processes import FLATSERVE


@pytest.mark.parametrize(
    "home",
    [
        pytest.param({"HOME": "/"}, id="as Docker sets it"),
        pytest.param({}, id="unset"),
    ],
)
def test_it_serves_as_an_unknown_user_with_no_home_and_nowhere_to_write(home):
    variables = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    command = (
        *sandbox("54321:54321"),
        *FLATSERVE,
        "serve",
        DIGITS,
        "--port",
        "0",
        "--http-port",
        "0",
    )
    with running(*command, env=variables | home, stdout=subprocess.PIPE) as server:
        address, _ = announced(server)
        image = np.loadtxt(DIGITS.with_name("seven.csv"), delimiter=",")[None]
        with flatserve.Client(address) as client:
            assert client.infer("digits", {"image": image})["digit"] == [7]
