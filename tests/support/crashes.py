"""Kills a server while it writes, and checks its store against what it had acknowledged."""

import itertools
import random
import threading
from contextlib import suppress

import flatserve
from tests.support import models
from tests.support.processes import started

NAMES = "a", "b", "../c"


def kill_during_writes(store, kills, weight_bytes, longest_life):
    """Returns how many changes were acknowledged, and how many kills left a write half done."""
    chance, marks = random.Random(0), itertools.count(1)
    possible = {name: {None} for name in NAMES}  # a mark, or None for no graph
    acknowledged = interrupted = 0
    for life in range(kills + 1):
        with (
            started("--store", store, "--log-level", "error") as running,
            flatserve.Client(running.address, retries=0) as client,
        ):
            listed = {info.name: info for info in client.list()}
            assert not [info.error for info in listed.values() if info.error]
            for name in NAMES:
                found = models.mark_of(client, name) if name in listed else None
                assert found in possible[name], f"{name} is {found}, not one of {possible[name]}"
                possible[name] = {found}
            if life == kills:
                break
            killer = threading.Timer(chance.uniform(0, longest_life), running.process.kill)
            with suppress(flatserve.UnavailableError):
                while True:
                    name = chance.choice(NAMES)
                    forgets = None not in possible[name] and chance.random() < 0.3
                    mark = None if forgets else next(marks)
                    possible[name].add(mark)
                    if forgets:
                        client.forget(name)
                    else:
                        client.replace(models.marked_graph(mark, weight_bytes), name)
                    possible[name] = {mark}
                    acknowledged += 1
                    if killer.ident is None:
                        killer.start()
            running.process.wait()
        interrupted += any((store / "scratch").iterdir())
    return acknowledged, interrupted
