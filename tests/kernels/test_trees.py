import itertools

import numpy as np
import pytest

from flatgraph.errors import InvalidArgumentError, LimitExceededError
from flatgraph.ops.trees import Branches, Forest, Votes
from flatgraph.trace.tensor import apply
from tests.support.tracing import compiled


def parts(rng, trees, targets, span, dtype, flag_count=4, count=60):
    """Branches lead only to later ones, which trees may share."""
    later = rng.integers(np.arange(count)[:, None] + 1, count + 9, (count, 2))
    branches = Branches(
        rng.integers(0, 5, count),
        rng.integers(-2, 3, count).astype(dtype),
        rng.integers(0, flag_count, count),
        np.where(later < count, later, count - 1 - later),
        rng.integers(-1, 9, trees),
    )
    named = rng.integers(0, targets - span + 1, (9, 1)) + np.arange(span)
    weights = rng.standard_normal(9 * span)
    return branches, Votes(np.arange(9).repeat(span), named.reshape(-1), weights, 9, targets)


def rows(rng, count, dtype):
    return rng.choice([-2, -1, 0, 0.5, 1, 2, np.nan, np.inf], (count, 5)).astype(dtype)


@pytest.mark.parametrize(
    ("trees", "targets", "span", "dtype", "aggregate", "flag_count"),
    [
        (1, 1, 1, "f4", "sum", 2),
        (3, 3, 3, "f8", "min", 4),
        (8, 1, 1, "f4", "sum", 2),
        (13, 19, 19, "f4", "sum", 2),
        (21, 7, 2, "f4", "max", 4),
    ],
)
def test_the_kernel_gives_the_references_bits(trees, targets, span, dtype, aggregate, flag_count):
    rng = np.random.default_rng(trees)
    forest = Forest.of(*parts(rng, trees, targets, span, dtype, flag_count), aggregate)
    x = rows(rng, 1003, dtype)
    expected = forest.evaluate(x)
    for count, threads in itertools.product((1, 6, 1003), (1, 3)):
        result = compiled(lambda x: apply(forest, x), x[:count], threads=threads)
        np.testing.assert_array_equal(result, expected[:count])


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("features", -1, "feature"),
        ("children", 60, "node"),
        ("children", -10, "node"),
        ("children", 0, "cycle"),
        ("roots", 60, "node"),
        ("leaves", 9, "leaf"),
        ("targets", 2, "target"),
    ],
)
def test_bad_trees_are_refused(field, value, message):
    branches, votes = parts(np.random.default_rng(0), 2, 2, 1, "f4")
    getattr(branches if field in branches._fields else votes, field)[0] = value
    with pytest.raises(InvalidArgumentError, match=message):
        Forest.of(branches, votes, "sum")


def test_rows_must_have_every_feature():
    forest = Forest.of(*parts(np.random.default_rng(0), 2, 2, 1, "f4"), "sum")
    with pytest.raises(InvalidArgumentError, match="at least 5 features"):
        compiled(lambda x: apply(forest, x), np.zeros((2, 4), "f4"))


def test_depth_has_a_limit():
    count = 2**14 + 1
    branches, votes = parts(np.random.default_rng(0), 1, 1, 1, "f4", count=count)
    branches.children[:-1, 0] = np.arange(1, count)
    with pytest.raises(LimitExceededError, match="deeper"):
        Forest.of(branches, votes, "sum")
