"""Each run here is a new process, since a process loads the tape once."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.models import DIGITS, ROOT

SCRIPT = f"""
import numpy as np, flatgraph
from flatgraph.runtime import compiler
compiled, original = [], compiler.optimized_module
compiler.optimized_module = lambda *a: compiled.append(a) or original(*a)
image = np.loadtxt({str(DIGITS.with_name("seven.csv"))!r}, delimiter=",")
result = flatgraph.Executor(flatgraph.load({str(DIGITS)!r}), 2).run({{"image": [image] * 500}})
assert (result["digit"] == 7).all() and sum(t.nanoseconds for t in result.timings) > 0
print(len(compiled))
"""


def run(cache, prelude="", **environment):
    """How many kernels were compiled, and what was logged."""
    variables = {**os.environ, "FLATGRAPH_CACHE_DIR": str(cache), **environment}
    command = [sys.executable, "-c", prelude + SCRIPT]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return int(done.stdout), done.stderr.splitlines()


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    assert run(folder)[0] > 0
    return folder


def test_a_second_process_compiles_nothing(warm):
    before = files(warm)
    assert run(warm) == (0, [])
    assert files(warm) == before


def test_without_the_cycle_counter_as_on_macos_and_windows(warm):
    assert run(warm, "import platform; platform.machine = lambda: 'arm64'") == (0, [])


def test_a_damaged_cache_is_rebuilt(warm, tmp_path):
    cache = shutil.copytree(warm, tmp_path / "cache")
    for path in files(cache):
        data = path.read_bytes()
        path.write_bytes(data[: len(data) // 2])
    assert run(cache)[0] > 0


def test_an_edited_kernel_gets_its_own_code(warm, tmp_path):
    package = shutil.copytree(ROOT / "engine" / "flatgraph", tmp_path / "flatgraph")
    with (package / "kernels" / "vector_math.py").open("a") as source:
        source.write("# edited\n")
    assert run(warm, PYTHONPATH=str(tmp_path))[0] > 0


def test_the_plainest_cpu_gets_its_own_code_and_the_same_answer(warm):
    assert run(warm, NUMBA_CPU_NAME="generic")[0] > 0


def test_with_nowhere_to_write_it_runs_with_one_warning(tmp_path):
    (tmp_path / "a file").touch()
    _, log = run(tmp_path / "a file" / "cache")
    assert len(log) == 1
    assert "FLATGRAPH_CACHE_DIR" in log[0]
