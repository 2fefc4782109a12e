"""Sends one executor a request in several shapes. Each must get what a new executor gives."""

import numpy as np

import flatgraph
from tests.shapes.comparison import Refusal, assert_same
from tests.shapes.resizing import opened, variations

MOST_SHAPES = 4


def vary_shapes(graph, inputs, outputs, seed, timeout, limits):
    """Gives how many new shapes were bound to a plan."""

    def answer(executor, request):
        try:
            return executor.run(request, outputs, timeout, seed=0)
        except (flatgraph.DeadlineExceededError, flatgraph.LimitExceededError):
            raise  # both count earlier work, which differs between the executors
        except flatgraph.Error as error:
            # Why rows are not independent is found once, with the first batch that needs to know.
            message = str(error).partition(": with a batch of")[0]
            return Refusal(type(error), message, error.redacted)

    rng = np.random.default_rng(seed)
    graph = opened(graph) if rng.integers(4) else graph
    first, *others = variations(inputs, rng)
    executor, bound = flatgraph.Executor(graph, 2, **limits), 0
    answer(executor, first)
    for index in rng.permutation(len(others))[:MOST_SHAPES]:
        found = answer(executor, others[index])
        expected = answer(flatgraph.Executor(graph, 2, **limits), others[index])
        assert_same(found, expected, "a new executor's")
        bound += not isinstance(found, Refusal) and not found.planning_seconds
    return bound
