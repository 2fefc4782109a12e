import itertools

import numpy as np
import pytest

from flatgraph.errors import InvalidArgumentError, LimitExceededError
from flatgraph.ops.trees import Branches, Forest, Sets, Votes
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


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sets(rng, dtype):
    spans, words = rng.integers(0, 3, (60, 2)), rng.integers(0, 2**32, 4)
    forest = Forest.of(*parts(rng, 9, 1, 1, dtype, 8), "sum", Sets(spans, words))
    odd = [-np.inf, -33, -1, -0.5, 31.5, 2**32 + 1, 1e30, np.inf, np.nan]
    x = rng.choice([*range(70), *odd * 4], (500, 5)).astype(dtype)
    np.testing.assert_array_equal(compiled(lambda x: apply(forest, x), x), forest.evaluate(x))
    with pytest.raises(InvalidArgumentError, match="word of a set"):
        Forest.of(*parts(rng, 9, 1, 1, dtype, 8), "sum", Sets(spans, words[:3]))


def symmetric(rng, depths, targets, dtype):
    tests, children, roots, leaves = [], [], [], 0
    for depth in depths:
        count, below = 2**depth - 1, np.arange(1, 2 ** (depth + 1) - 1).reshape(-1, 2)
        roots.append(len(tests) if depth else ~leaves)
        children += np.where(below < count, len(tests) + below, ~(leaves + below - count)).tolist()
        for level in range(depth):
            test = rng.integers(5), rng.choice([-np.inf, -1, 0, 1, np.inf]), rng.integers(2)
            tests += [test] * 2**level
        leaves += count + 1
    features, thresholds, flags = map(np.array, zip(*tests, strict=True))
    branches = Branches(
        features, thresholds.astype(dtype), flags, *map(np.array, (children, roots))
    )
    named = np.divmod(np.arange(leaves * targets), targets)
    return branches, Votes(*named, rng.standard_normal(leaves * targets), leaves, targets)


@pytest.mark.parametrize(("targets", "dtype"), [(1, "f4"), (3, "f8"), (19, "f4")])
def test_symmetric_trees_give_the_walks_bits(rng, every_width, targets, dtype):
    forest = Forest.of(*symmetric(rng, [4] * 11 + [2, 0], targets, dtype), "sum")
    assert forest.levels
    x = rows(rng, 1003, dtype)
    for count in (1, 1003) if targets == 1 else (1003,):
        result = compiled(lambda x: apply(forest, x), x[:count])
        np.testing.assert_array_equal(result, forest.evaluate(x[:count]))


@pytest.mark.parametrize("field", ["features", "thresholds", "flags"])
def test_one_odd_branch_spoils_the_symmetry(rng, field):
    branches, votes = symmetric(rng, [3] * 8, 1, "f4")
    column = getattr(branches, field)
    column[-1] = not column[-1]
    assert Forest.of(branches, votes, "sum").levels is None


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
