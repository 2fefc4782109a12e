"""Control groups, on made-up file trees laid out as the kernel's cgroup documentation says."""

import os
import subprocess
import sys

import pytest

from flatgraph.machine import usable_cores, usable_memory

V2 = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "31 23 0:27 {0} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "32 23 0:28 {0} /sys/fs/cgroup/cpu,cpuacct rw master:9 - cgroup cgroup rw,cpu,cpuacct\n"
    "33 23 0:29 {0} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
)
V1_GROUPS = "5:cpuset:/\n4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\n0::/\n"


def v1_files(group, quota, memory):
    return {
        f"cpu,cpuacct/{group}cpu.cfs_quota_us": quota,
        f"cpu,cpuacct/{group}cpu.cfs_period_us": 100_000,
        f"memory/{group}memory.limit_in_bytes": memory,
    }


@pytest.mark.parametrize(
    ("mounts", "groups", "files", "cores", "memory"),
    [
        ("", "", {}, 8, None),
        (V2, "0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, 8, None),
        (V2, "0::/\n", {"cpu.max": "250000 100000", "memory.max": 1000}, 3, 1000),
        (V2, "0::/\n", {"cpu.max": "1000 100000"}, 1, None),
        (V2, "0::/\n", {"cpu.max": "6400000 100000", "memory.max": 2**60}, 8, None),
        (V2, "0::/\n", {"cpu.max": "nonsense", "memory.max": ""}, 8, None),
        (
            V2,
            "0::/a/b\n",
            {"a/cpu.max": "2 1", "a/b/cpu.max": "4 1", "a/memory.max": 9, "a/b/memory.max": 7},
            2,
            7,
        ),
        (V1.format("/"), V1_GROUPS, v1_files("docker/a/", 150_000, 500), 2, 500),
        (V1.format("/docker/a"), V1_GROUPS, v1_files("", 400_000, 600), 4, 600),
        (V1.format("/"), V1_GROUPS, v1_files("docker/a/", -1, 2**63 - 4096), 8, None),
    ],
)
def test_the_tightest_bound_wins(tmp_path, monkeypatch, mounts, groups, files, cores, memory):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    physical = usable_memory(tmp_path)
    texts = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    for name, text in {"proc/self/mountinfo": mounts, "proc/self/cgroup": groups, **texts}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (usable_cores(tmp_path), usable_memory(tmp_path)) == (cores, memory or physical)


BLAS_SCRIPT = """
import sys, numpy, threadpoolctl
from flatgraph import machine
blas = threadpoolctl.ThreadpoolController().select(prefix="libscipy_openblas")
blas.limit(limits=2)
machine.usable_cores = lambda: int(sys.argv[1])
machine.fit_blas_to_quota()
print(*(library["num_threads"] for library in blas.info()))
"""


@pytest.mark.parametrize(("quota", "expected"), [("1", "1"), ("4", "2")])
def test_a_quota_lowers_the_threads_of_blas_and_never_raises_them(quota, expected):
    command = [sys.executable, "-c", BLAS_SCRIPT, quota]
    threads = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    if not threads:
        pytest.skip("this NumPy has another BLAS")
    assert threads == expected
