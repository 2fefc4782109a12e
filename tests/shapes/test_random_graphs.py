"""Bound plans against exact ones, over random graphs. SHAPE_ROUNDS=20 runs 20 times as many."""

import os

import numpy as np
import pytest

from tests.shapes.comparison import Comparison
from tests.shapes.random_graphs import IMAGE_LAYERS, ROUND, Network, layers_of
from tests.shapes.resizing import EDGES

SEEDS = range(ROUND * int(os.environ.get("SHAPE_ROUNDS", "1")))


def name_of(seed):
    return f"{seed}-" + "-".join(layer.__name__ for layer in layers_of(seed))


def sequences(rng, width):
    def edge():
        return rng.choice(EDGES)

    sizes = [(2, 12, 4), (3, 2 * rng.integers(1, 9), 2), (2, edge(), 7), (edge() % 18, edge(), 3)]
    sizes += [(2, 2, 2), (2, 3, 5), (1, edge(), 1), (1, edge(), 1), (2, 1, 0), (2, 0, 3), (0, 6, 2)]
    for batch, length, past in sizes:
        yield {"x": (batch, length, width), "past": (batch, past, 2)}
    yield {"x": (2, 12, width), "past": (3, 4, 2)}
    yield {"x": (2, 12, width + 1), "past": (2, 4, 2)}


def images(rng, width):
    def edge():
        return rng.choice(EDGES[:17])

    sizes = [(2, 16, 12), (3, 8, 20), (2, edge(), edge()), (2, edge(), edge()), (2, 2, 3)]
    sizes += [(1, 12, 24), (1, edge(), edge()), (2, 1, edge()), (2, 4, 0), (0, 8, 8)]
    for batch, *sides in sizes:
        yield {"x": (batch, width, *sides)}
    yield {"x": (2, width + 1, 16, 12)}


@pytest.mark.parametrize("seed", SEEDS, ids=name_of)
def test_a_random_graph(seed):
    rng, layers = np.random.default_rng(seed), layers_of(seed)
    net, tensors = Network(rng), ["x"]
    for layer in layers:
        tensors.append(layer(net, tensors[-1]))
    requests = list((images if layers[0] in IMAGE_LAYERS else sequences)(rng, net.input_width))
    ranks = {name: len(shape) for name, shape in requests[0].items()}
    graph = net.graph(ranks, [tensors[-1], net.pick(*tensors[1:])])
    comparison = Comparison(graph, threads=1 + seed % 2)
    for shapes in requests:
        inputs = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        comparison.check(inputs, net.is_plain_alike)
    assert comparison.counts["planned"]
    print(name_of(seed), dict(comparison.counts), comparison.pinning, comparison.fallbacks[:1])
