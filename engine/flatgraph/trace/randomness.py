"""The random numbers of one run."""

from collections import Counter

import numpy as np

from flatgraph.ir.block import Source


class Randomness:
    """Each draw has its own stream, so a seeded run does not depend on the order of its nodes."""

    def __init__(self, seed: int | None) -> None:
        self._seed = seed
        self._draws: Counter[Source] = Counter()

    def generator(self, node: Source, node_seed: int) -> np.random.Generator:
        self._draws[node] += 1
        if self._seed is None and not node_seed:
            return np.random.default_rng()
        words = self._seed or 0, node_seed, node.id, self._draws[node]
        return np.random.default_rng([word % 2**64 for word in words])
