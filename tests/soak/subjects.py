"""A real server for a long run, and ways to watch and to load it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from flatserve import Client
from tests.support.processes import started
from tests.support.watching import fetch

MB = 10**6


class Subject:
    def __init__(self, running, client):
        self.running, self.client = running, client
        self.process = psutil.Process(running.process.pid)

    def megabytes(self):
        return self.process.memory_info().rss / MB

    def peak_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / MB

    def cores_used(self, seconds):
        before = sum(self.process.cpu_times()[:2])
        time.sleep(seconds)
        return (sum(self.process.cpu_times()[:2]) - before) / seconds

    def metric(self, name, **labels):
        families = text_string_to_metric_families(fetch(self.running.metrics_url)[1])
        samples = (s for family in families for s in family.samples)
        wanted = (s for s in samples if s.name == f"flatserve_{name}")
        return sum(s.value for s in wanted if labels.items() <= s.labels.items())


@contextmanager
def subject(*arguments, **options):
    with (
        started("--log-level", "error", *arguments, **options) as running,
        Client(running.address, timeout=600, retries=0) as client,
    ):
        yield Subject(running, client)


@contextmanager
def repeating(work, threads=1):
    """Gives the list of what `work` returns. An error in it ends the scenario."""
    done, results = threading.Event(), []

    def loop():
        while not done.is_set():
            results.append(work())

    with ThreadPoolExecutor(threads) as pool:
        loops = [pool.submit(loop) for _ in range(threads)]
        try:
            yield results
        finally:
            done.set()
        for finished in loops:
            finished.result()
