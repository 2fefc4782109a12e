"""Limits hold for a bound plan as for a traced one, and memory is flat over many shapes."""

import gc
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flatgraph
from tests.shapes import random_graphs as layers
from tests.shapes.comparison import Comparison, Refusal, assert_same
from tests.support.tracing import stages

WIDTH = 8


def graph_of(*chain):
    net, x = layers.Network(np.random.default_rng(0)), "x"
    net.width = WIDTH
    for layer in chain:
        x = layer(net, x)
    return net.graph({"x": 3, "past": 3}, [x])


def request(rng, batch, length, past=3):
    shapes = {"x": (batch, length, WIDTH), "past": (batch, past, 2)}
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def words(refusal):
    return re.sub(r"needs \d+ bytes", "", refusal.message)


def bytes_needed(refusal):
    return int(re.search(r"needs (\d+) bytes", refusal.message)[1])


@pytest.mark.parametrize(
    "chain",
    [
        (layers.attention,),
        (layers.chosen_by_values, layers.attention),
        (layers.growing_loop, layers.attention),
    ],
    ids=lambda chain: "-".join(layer.__name__ for layer in chain),
)
def test_the_memory_limit_refuses_at_the_same_size_in_the_same_words(rng, chain):
    graph, limit = graph_of(*chain), 200_000
    warm = Comparison(graph, memory_limit=limit)

    def answer(length):
        inputs = request(np.random.default_rng(length), 2, length, length)
        found = warm.answer(warm.executor, inputs)
        assert_same(found, warm.new_answer(inputs), "a new executor's")
        if isinstance(found, Refusal):
            assert found.kind is flatgraph.LimitExceededError
            plain = warm.plain_answer(inputs)
            # The tables of earlier stages are counted, and those of open sizes are a little larger.
            is_one_stage = not any(stage.following for stage in stages(warm.executor))
            if is_one_stage:
                assert found == plain
            elif isinstance(plain, Refusal):
                assert words(found) == words(plain)
            else:
                assert limit < bytes_needed(found) < 1.02 * limit
        return found

    fits, too_long = 9, 4000
    assert not isinstance(answer(fits), Refusal)
    assert isinstance(answer(too_long), Refusal)
    while too_long - fits > 1:
        middle = (fits + too_long) // 2
        is_refused = isinstance(answer(middle), Refusal)
        fits, too_long = (fits, middle) if is_refused else (middle, too_long)
    assert limit / 2 < answer(fits).footprint <= limit


@pytest.mark.parametrize("size", [-1, -(2**63), 2**20, 2**31, 2**32, 2**61, 2**62, 2**63 - 1])
def test_a_shape_that_is_fed_is_refused_when_it_is_absurd(rng, size):
    net = layers.Network(rng)
    total = net.op("ReduceSum", net.op("Expand", "x", "shape"), [0])
    comparison = Comparison(net.graph({"x": 0, "shape": 1}, [total], integers=["shape"]))
    for sizes in ([3, 4], [5, 2], [size, size], [4, 2**10 * size if 0 < size < 2**40 else size]):
        answer = comparison.check({"x": np.array(2, np.float32), "shape": np.array(sizes)})
        assert isinstance(answer, Refusal) == (sizes not in ([3, 4], [5, 2]))


def test_the_step_limit_holds_for_a_shape_that_comes_later(rng):
    net = layers.Network(rng)
    comparison = Comparison(net.graph({"x": 2}, [net.op("Det", "x")]), step_limit=0.001)
    answers = [comparison.check({"x": np.eye(n, dtype=np.float32)}) for n in (3, 4, 1500)]
    assert [isinstance(answer, Refusal) for answer in answers] == [False, False, True]
    assert "step limit" in answers[-1].message


MIXED = layers.after_the_past, layers.attention, layers.chosen_by_values, layers.layer_norm


def test_memory_and_the_number_of_plans_stay_flat(rng):
    executor = flatgraph.Executor(graph_of(*MIXED), 1)
    shapes = [(b, n, p) for b in range(2, 5) for n in range(2, 26) for p in range(20, 40)]
    held, plans = [], []
    tracemalloc.start()
    try:
        for quarter in np.array_split(rng.permutation(shapes), 4):
            for sizes in quarter:
                executor.run(request(rng, *sizes))
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
            plans.append((len(stages(executor)), executor.cached_bytes))
    finally:
        tracemalloc.stop()
    assert plans[0] == plans[-1]
    assert plans[-1][0] <= 4
    assert held[-1] - held[0] < 2**20  # recent bindings are remembered, up to about this much


def test_threads_may_bind_one_plan_to_different_shapes_while_plans_are_dropped(rng):
    graph = graph_of(*MIXED)
    requests = [request(rng, *rng.integers(1, (4, 20, 9))) for _ in range(60)]
    alone, shared = (flatgraph.Executor(graph, 2, plan_limit=limit) for limit in (128, 8))
    with ThreadPoolExecutor(4) as pool:
        for inputs, answer in zip(requests, pool.map(shared.run, requests), strict=True):
            assert_same(answer, alone.run(inputs), "that of one thread")
