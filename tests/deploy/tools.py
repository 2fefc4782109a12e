"""The programs that these tests drive, and the files under test.

DEPLOY_TESTS=quick makes a missing program a failure instead of a skip. DEPLOY_TESTS=all does too,
and also builds the image.
"""

import json
import os
import shutil
import subprocess
import time
import urllib.request

import pytest
import yaml

from tests.support.models import ROOT

DOCKER = ROOT / "docker"
LEVEL = os.environ.get("DEPLOY_TESTS")

_SEARCHED = os.pathsep.join([str(ROOT / ".venv/tools/bin"), os.environ.get("PATH", os.defpath)])
_WITHOUT_PROXIES = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def missing(reason):
    (pytest.fail if LEVEL else pytest.skip)(reason)


def tool(name):
    return shutil.which(name, path=_SEARCHED) or missing(f"needs {name}: see docs/docker.md")


def run(*command, **options):
    """The command's output, which is also the message if it fails."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def read_yaml(path):
    return yaml.safe_load((DOCKER / path).read_text())


def dashboard():
    return json.loads((DOCKER / "grafana/dashboards/flatserve.json").read_text())


def alerts():
    groups = read_yaml("prometheus/alerts.yaml")["groups"]
    return [rule for group in groups for rule in group["rules"]]


def get(url):
    with _WITHOUT_PROXIES.open(url, timeout=60) as reply:
        return reply.read().decode()


def eventually(attempt, what):
    """The first true result of `attempt`."""
    deadline = time.monotonic() + 120
    while not (result := attempt()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result
