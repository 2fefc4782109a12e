import os
import sys
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import pytest

from flatserve.process import wake_without_preempting
from flatserve.serving.threads import ThreadPool


@pytest.mark.skipif(sys.platform != "linux", reason="the policy is Linux's")
@pytest.mark.parametrize("cores", [1, 2])
def test_threads_give_up_preempting_only_on_one_core(cores):
    usable = sorted(os.sched_getaffinity(0))
    if len(usable) < cores or os.sched_getscheduler(0) != os.SCHED_OTHER:
        pytest.skip("it needs the cores, and the usual policy")
    policies = SimpleQueue()

    def serve():
        os.sched_setaffinity(0, usable[:cores])
        wake_without_preempting()
        ThreadPool().submit(lambda: policies.put(os.sched_getscheduler(0)))

    with ThreadPoolExecutor(1) as thread:
        thread.submit(serve).result()
    assert policies.get(timeout=60) == (os.SCHED_BATCH if cores == 1 else os.SCHED_OTHER)
