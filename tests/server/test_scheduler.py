"""The cores are shared among graphs by the time that they use."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from flatserve.limits import Limits
from flatserve.serving import scheduler as module
from flatserve.serving.scheduler import Scheduler
from tests.support import models, stock
from tests.support.models import mark_of, marked_graph
from tests.support.watching import wait_until


class Request:
    size, kind, seconds = 1, None, math.inf


def simulate(monkeypatch, lengths, cores, most_running):
    """Each graph always has requests waiting. Gives the share of the cores that each gets."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    scheduler, left, used = Scheduler(Limits(max_running=most_running), 1), {}, Counter()

    def begin(runs):
        left.update({run: lengths[run.queue.name] for run in runs})

    for name in lengths:
        begin(scheduler.submit(name, [Request() for _ in range(20)])[0])
    while clock.now < 100:
        done, speed = min(left, key=left.get), min(cores / len(left), 1)
        work = left[done]
        clock.now += work / speed
        for run in left:
            left[run] -= work
            used[run.queue.name] += work
        del left[done]
        begin(scheduler.end(done))
        begin(scheduler.submit(done.queue.name, [Request()])[0])
    return {name: seconds / cores / clock.now for name, seconds in used.items()}


@pytest.mark.parametrize(("cores", "most_running"), [(1, 1), (2, 4), (8, 8)])
@pytest.mark.parametrize("graphs", [2, 3, 12])
def test_busy_graphs_get_equal_time_however_long_their_runs(
    monkeypatch, cores, most_running, graphs
):
    lengths = {str(n): (0.5, 0.01, 0.1)[n % 3] for n in range(graphs)}
    shares = simulate(monkeypatch, lengths, cores, most_running)
    assert shares == pytest.approx(dict.fromkeys(lengths, 1 / graphs), rel=0.15)


def test_a_graph_that_was_idle_goes_first():
    scheduler = Scheduler(Limits(max_running=1), 1)
    (first,), _ = scheduler.submit("a", [Request() for _ in range(20)])
    scheduler.submit("b", [Request() for _ in range(20)])
    assert scheduler.submit("c", [Request()]) == ([], [])
    assert [run.queue.name for run in scheduler.end(first)] == ["c"]


def test_two_graphs_whose_runs_never_end_do_not_hold_up_a_third(start, monkeypatch):
    monkeypatch.setattr("flatserve.serving.short_runs.LONGEST_SECONDS", 0)
    server, client = start(limits=Limits(max_running=4))
    for id in (1, 2):
        client.register(models.endless_graph(), id=id)
    client.register(marked_graph(3), "third")
    send = client._channel.unary_unary("/graph.GraphInferenceServer/InferenceRequest").future
    calls = [
        send(stock.request(1 + n % 2, {"in": np.float32(1)}, outputs=["out"])) for n in range(40)
    ]
    wait_until(lambda: server.scheduler.running + server.scheduler.waiting == 40)
    assert mark_of(client, "third") == 3
    for call in calls:
        call.cancel()
    wait_until(lambda: not server.scheduler.queues)


def test_a_request_does_not_run_in_the_turn_that_it_frees_for_a_profile(start, monkeypatch):
    """A submit starts whatever may start, as when a graph's share has grown since the last."""
    monkeypatch.setattr("flatserve.serving.short_runs.LONGEST_SECONDS", 0)
    server, client = start()
    scheduler, x = server.scheduler, {"in": np.ones((5000, 4), "f4")}
    client.register(marked_graph(3), "g")
    with ThreadPoolExecutor(1) as pool:
        scheduler._may_start = lambda queue: False
        profile = pool.submit(client.profile, "g", x, runs=1, timeout=30)
        wait_until(lambda: scheduler.waiting)
        del scheduler._may_start
        assert client.infer("g", x)["out"].tolist() == [3, 3]
        assert profile.exception() is None
