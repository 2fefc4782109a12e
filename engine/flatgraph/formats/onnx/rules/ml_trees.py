"""Ensembles of trees."""

from collections.abc import Callable
from functools import cache
from typing import Literal, TypeAlias, get_args

import numpy as np

from flatgraph.errors import InvalidArgumentError, quoted
from flatgraph.formats.onnx.rules.ml_scores import (
    NOTHING,
    Transform,
    both_classes,
    chosen,
    class_labels,
    listed,
    require_two_sided,
    samples,
    transformed,
)
from flatgraph.formats.onnx.rules.registry import op
from flatgraph.ir.types import FLOAT32, FLOAT64, INT64, STRING, Array, DType
from flatgraph.ops.primitive import require
from flatgraph.ops.trees import (
    IDENTITIES,
    MISSING_IS_TRUE,
    TESTS_EQUALITY,
    Aggregate,
    Branches,
    Forest,
    Votes,
)
from flatgraph.trace import functions as fn
from flatgraph.trace.tensor import Tensor, apply, holding

Function: TypeAlias = Literal["AVERAGE", "SUM", "MIN", "MAX"]

_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _LEAF = range(8)
_MODES = {f"BRANCH_{name}": code for code, name in enumerate("LEQ LT GTE GT EQ NEQ".split())}
_MODES["LEAF"] = _LEAF
_AGGREGATES: dict[str, Aggregate] = {"AVERAGE": "sum", "SUM": "sum", "MIN": "min", "MAX": "max"}
_HINTS = "nodes_hitrates", "nodes_hitrates_as_tensor"


def _columns(what: str, *columns: tuple[Array, DType]) -> list[Array]:
    require(len({x.size for x, _ in columns}) == 1, f"the lists of {what} differ in length")
    return [listed(x, dtype, f"a list of {what}") for x, dtype in columns]


def _either(plain: Array, tensor: Array) -> Array:
    """Numbers that come as a list of float32, or as a tensor."""
    require(not (plain.size and tensor.size), "a list is given twice, once as a tensor")
    return tensor if tensor.size else listed(plain, FLOAT32, "a list of numbers")


def _plain_tests(branches: Branches, modes: Array, dtype: DType) -> Branches:
    """Every mode as `<=` or `==`. The flags come in as whether a missing value counts as true."""
    thresholds = branches.thresholds.astype(dtype)
    with np.errstate(all="ignore"):
        below = np.where(thresholds == -np.inf, np.nan, np.nextafter(thresholds, -np.inf))
    is_negated = (modes == _GTE) | (modes == _GT) | (modes == _NEQ)
    # No number passes a NaN threshold, whichever way the test points.
    never = np.isnan(thresholds) & is_negated & (modes != _NEQ)
    thresholds = np.where(
        never, np.inf, np.where((modes == _LT) | (modes == _GTE), below, thresholds)
    )
    missing = ((branches.flags != 0) | (modes == _NEQ)) ^ is_negated
    return branches._replace(
        thresholds=thresholds,
        flags=missing * MISSING_IS_TRUE + ((modes == _EQ) | (modes == _NEQ)) * TESTS_EQUALITY,
        children=np.where(is_negated[:, None], branches.children[:, ::-1], branches.children),
    )


def _narrowed(column: Array) -> Array:
    """In the smallest type that holds its values exactly."""
    for dtype in (np.int8, np.int16, np.int32) if column.dtype.kind == "i" else (np.float32,):
        with np.errstate(over="ignore"):
            narrow = column.astype(dtype, copy=False)
        if narrow.itemsize < column.itemsize and np.array_equal(narrow, column):
            return narrow
    return column


def _widened(column: Array) -> Array:
    return column.astype(INT64) if column.dtype.kind == "i" else column


def _scorer(branches: Branches, modes: Array, votes: Votes, function: Function = "SUM") -> fn.Unary:
    """It computes in float64 if the samples or the thresholds are, and otherwise in float32."""
    aggregate = _AGGREGATES[function]
    least = FLOAT64 if branches.thresholds.dtype == FLOAT64 else FLOAT32
    # Samples of the other type need a forest of their own, so these stay, in the least room.
    branches = Branches(*map(_narrowed, branches))
    modes, columns, counts = _narrowed(modes), list(map(_narrowed, votes[:3])), votes[3:]

    @cache
    def forest(dtype: DType) -> Forest:
        leaves, targets, weights = map(_widened, columns)
        with np.errstate(all="ignore"):
            tests = _plain_tests(Branches(*map(_widened, branches)), modes, dtype)
            return Forest.of(tests, Votes(leaves, targets, weights, *counts), aggregate)

    forest(least)  # so that bad trees are refused at load

    def scores(x: Tensor) -> Tensor:
        x = samples(x, FLOAT64 if x.dtype == FLOAT64 else least)
        totals = apply(forest(x.dtype), x)
        if aggregate != "sum":  # a target with no votes scores 0
            return fn.where(fn.equal(totals, IDENTITIES[aggregate]), 0, totals)
        return totals / branches.roots.size if function == "AVERAGE" else totals

    return scores


class _NumberedNodes:
    """The older form: one list of branches and leaves, which name each other by tree and id."""

    def __init__(
        self,
        trees: Array,
        ids: Array,
        names: Array,
        features: Array,
        thresholds: Array,
        if_false: Array,
        if_true: Array,
        missing: Array,
    ) -> None:
        missing = missing if missing.size else np.zeros(ids.size, INT64)
        names, thresholds, trees, ids, features, if_false, if_true, missing = _columns(
            "nodes",
            (names, STRING),
            (thresholds, FLOAT64 if thresholds.dtype == FLOAT64 else FLOAT32),
            *((x, INT64) for x in (trees, ids, features, if_false, if_true, missing)),
        )
        try:
            modes = np.fromiter(map(_MODES.__getitem__, names), np.uint8, names.size)
        except KeyError as error:
            raise InvalidArgumentError(f"{quoted(error.args[0])} is not a kind of node") from None
        keys = self._keys(trees, ids)
        order = np.argsort(keys, kind="stable")
        self._sorted_keys = keys[order]
        require(np.diff(self._sorted_keys).all(), "two nodes of a tree have the same id")
        inner = modes != _LEAF
        places = np.where(inner, inner.cumsum() - 1, -(~inner).cumsum())
        self._sorted_places = places[order]
        children = [self._find(trees[inner], side[inner]) for side in (if_false, if_true)]
        roots = places[np.sort(np.unique(trees, return_index=True)[1])]  # each tree's first node
        self.modes, self.leaf_trees = modes[inner], trees[~inner]
        self.branches = Branches(
            features[inner], thresholds[inner], missing[inner], np.stack(children, 1), roots
        )

    def votes(self, trees: Array, ids: Array, targets: Array, weights: Array, count: int) -> Votes:
        trees, ids, targets, weights = _columns(
            "weights", (trees, INT64), (ids, INT64), (targets, INT64), (weights, FLOAT64)
        )
        leaves = ~self._find(trees, ids)
        kept = leaves >= 0  # old converters gave weights to branches too
        return Votes(leaves[kept], targets[kept], weights[kept], self.leaf_trees.size, count)

    def _find(self, trees: Array, ids: Array) -> Array:
        keys = self._keys(trees, ids)
        found = self._sorted_keys.searchsorted(keys)
        is_there = (found < self._sorted_keys.size).all() and (
            self._sorted_keys[found] == keys
        ).all()
        require(is_there, "a tree names a node that it does not have")
        return np.asarray(self._sorted_places[found])

    @staticmethod
    def _keys(trees: Array, ids: Array) -> Array:
        require(not ((trees | ids) >> 31).any(), "an id of a tree or a node is out of range")
        return np.asarray(trees << 32 | ids)


def _plus(scores: Tensor, base: Array) -> Tensor:
    return scores + holding(base.astype(scores.dtype)) if base.any() else scores


@op("ai.onnx.ml.TreeEnsembleRegressor", prepared=True, ignores=_HINTS)
def tree_ensemble_regressor(
    *,
    n_targets: int,
    nodes_treeids: Array,
    nodes_nodeids: Array,
    nodes_modes: Array,
    nodes_featureids: Array,
    nodes_falsenodeids: Array,
    nodes_truenodeids: Array,
    target_treeids: Array,
    target_nodeids: Array,
    target_ids: Array,
    nodes_values: Array = NOTHING,
    nodes_values_as_tensor: Array = NOTHING,
    nodes_missing_value_tracks_true: Array = NOTHING,
    target_weights: Array = NOTHING,
    target_weights_as_tensor: Array = NOTHING,
    base_values: Array = NOTHING,
    base_values_as_tensor: Array = NOTHING,
    aggregate_function: Function = "SUM",
    post_transform: Transform = "NONE",
) -> fn.Unary:
    nodes = _NumberedNodes(
        *(nodes_treeids, nodes_nodeids, nodes_modes, nodes_featureids),
        _either(nodes_values, nodes_values_as_tensor),
        *(nodes_falsenodeids, nodes_truenodeids, nodes_missing_value_tracks_true),
    )
    weights = _either(target_weights, target_weights_as_tensor)
    votes = nodes.votes(target_treeids, target_nodeids, target_ids, weights, n_targets)
    base = listed(_either(base_values, base_values_as_tensor), FLOAT64, "base_values")
    require(base.size in (0, n_targets), f"it has {base.size} base values, not {n_targets}")
    score = _scorer(nodes.branches, nodes.modes, votes, aggregate_function)
    voted_for = _voted_for(nodes, votes) if n_targets > 1 and base.any() else None

    def predict(x: Tensor) -> Tensor:
        scores = _plus(score(x), base).astype(FLOAT32)
        # Among several targets, one with no vote does not get its base value either.
        scores = fn.where(voted_for(x), scores, 0) if voted_for else scores
        return transformed(scores, post_transform)

    return predict


@op("ai.onnx.ml.TreeEnsembleClassifier", prepared=True, ignores=_HINTS)
def tree_ensemble_classifier(
    *,
    nodes_treeids: Array,
    nodes_nodeids: Array,
    nodes_modes: Array,
    nodes_featureids: Array,
    nodes_falsenodeids: Array,
    nodes_truenodeids: Array,
    class_treeids: Array,
    class_nodeids: Array,
    class_ids: Array,
    nodes_values: Array = NOTHING,
    nodes_values_as_tensor: Array = NOTHING,
    nodes_missing_value_tracks_true: Array = NOTHING,
    class_weights: Array = NOTHING,
    class_weights_as_tensor: Array = NOTHING,
    base_values: Array = NOTHING,
    base_values_as_tensor: Array = NOTHING,
    classlabels_int64s: Array = NOTHING,
    classlabels_strings: Array = NOTHING,
    post_transform: Transform = "NONE",
) -> Callable[[Tensor], list[Tensor]]:
    labels = class_labels(classlabels_int64s, classlabels_strings)
    nodes = _NumberedNodes(
        *(nodes_treeids, nodes_nodeids, nodes_modes, nodes_featureids),
        _either(nodes_values, nodes_values_as_tensor),
        *(nodes_falsenodeids, nodes_truenodeids, nodes_missing_value_tracks_true),
    )
    weights = _either(class_weights, class_weights_as_tensor)
    votes = nodes.votes(class_treeids, class_nodeids, class_ids, weights, labels.size)
    base = listed(_either(base_values, base_values_as_tensor), FLOAT64, "base_values")
    fits = base.size in (0, labels.size) or (base.size, labels.size) == (1, 2)
    require(fits, f"it has {base.size} base values for {labels.size} classes")
    make = _two_classes if labels.size == 2 else _many_classes
    return make(nodes, votes, base, labels, post_transform)


def _voted_for(nodes: _NumberedNodes, votes: Votes) -> Callable[[Tensor], Tensor] | None:
    """Tells which classes got any vote, for which the trees are walked again. None if all must."""
    _, trees, sizes = np.unique(nodes.leaf_trees, return_inverse=True, return_counts=True)
    width = votes.target_count
    cells = np.sort(votes.leaves * width + votes.targets)
    leaves, targets = np.divmod(cells[np.diff(cells, prepend=-1) > 0], width)
    pairs, voters = np.unique(trees[leaves] * width + targets, return_counts=True)
    if np.unique(pairs[voters == sizes[pairs // width]] % width).size == width:
        return None  # each has a tree whose every leaf votes for it
    count = _scorer(nodes.branches, nodes.modes, votes._replace(weights=np.ones(votes.leaves.size)))
    return lambda x: count(x) > 0


def _many_classes(
    nodes: _NumberedNodes, votes: Votes, base: Array, labels: Tensor, transform: Transform
) -> Callable[[Tensor], list[Tensor]]:
    """A class with neither a vote nor a base value cannot win."""
    score = _scorer(nodes.branches, nodes.modes, votes)
    voted_for = None if base.size or (votes.weights > 0).all() else _voted_for(nodes, votes)

    def classify(x: Tensor) -> list[Tensor]:
        scores = _plus(score(x), base)
        running = fn.where(voted_for(x), scores, -np.inf) if voted_for else scores
        best = fn.gather(labels, fn.arg_reduce("max", running, [1]))
        return [best, transformed(scores.astype(FLOAT32), transform)]

    return classify


def _two_classes(
    nodes: _NumberedNodes, votes: Votes, base: Array, labels: Tensor, transform: Transform
) -> Callable[[Tensor], list[Tensor]]:
    """Converters give weights to the first class alone, and mean them for the second."""
    is_one_sided = np.unique(votes.targets).size == 1
    is_probability = is_one_sided and bool((votes.weights >= 0).all())
    bar = 0.5 if is_probability else 0
    if not is_one_sided and labels.dtype != STRING:
        labels = holding(np.arange(2))
    has_second = bool(votes.targets.any())
    score = _scorer(nodes.branches, nodes.modes, votes._replace(target_count=1 + has_second))
    voted_for = _voted_for(nodes, votes) if has_second else None
    if base.size < 2 and (not has_second or (voted_for and not is_one_sided)):
        require_two_sided(transform)

    def by_first(scores: Tensor) -> list[Tensor]:
        first = _plus(fn.slice_axis(scores, 1, 0, 1), base[:1])
        if base.size < 2:
            return [first, both_classes(first.astype(FLOAT32), transform, is_probability)]
        both = fn.pad(first, [(0, 0), (0, 1)])
        return [first, transformed(both.astype(FLOAT32), transform)]

    def by_second(scores: Tensor, is_voted: Tensor | None) -> list[Tensor]:
        if base.size == 2:
            scores = both_classes(_plus(fn.slice_axis(scores, 1, 0, 1), base[1:]), "NONE", False)
        else:
            scores = _plus(scores, np.pad(base, (0, 1)))
        scores = scores if is_voted is None else fn.where(is_voted, scores, 0)
        return [fn.slice_axis(scores, 1, 1, 2), transformed(scores.astype(FLOAT32), transform)]

    def classify(x: Tensor) -> list[Tensor]:
        scores, is_voted = score(x), voted_for(x) if voted_for else None
        results = by_second(scores, is_voted) if has_second else by_first(scores)
        if is_voted is not None and not is_one_sided:
            is_second = fn.slice_axis(is_voted, 1, 1, 2)
            pairs = zip(results, by_first(scores), strict=True)
            results = [fn.where(is_second, *pair) for pair in pairs]
        return [chosen(labels, results[0] > bar), results[1]]

    return classify


@op("ai.onnx.ml.TreeEnsemble", since=5, prepared=True, ignores=_HINTS)
def tree_ensemble(
    *,
    n_targets: int,
    tree_roots: Array,
    nodes_modes: Array,
    nodes_featureids: Array,
    nodes_splits: Array,
    nodes_falsenodeids: Array,
    nodes_falseleafs: Array,
    nodes_truenodeids: Array,
    nodes_trueleafs: Array,
    leaf_targetids: Array,
    leaf_weights: Array,
    nodes_missing_value_tracks_true: Array = NOTHING,
    membership_values: Array = NOTHING,
    aggregate_function: Literal[0, 1, 2, 3] = 1,
    post_transform: Literal[0, 1, 2, 3, 4] = 0,
) -> fn.Unary:
    missing = nodes_missing_value_tracks_true
    missing = missing if missing.size else np.zeros(nodes_modes.size, INT64)
    sides = nodes_falsenodeids, nodes_truenodeids, nodes_falseleafs, nodes_trueleafs
    thresholds, modes, features, missing, *links = _columns(
        "nodes",
        (nodes_splits, FLOAT64 if nodes_splits.dtype == FLOAT64 else FLOAT32),
        *((x, INT64) for x in (nodes_modes, nodes_featureids, missing, *sides)),
    )
    require(((modes >= 0) & (modes <= _MEMBER)).all(), "a node's mode is not valid")
    ids, roots = np.stack(links[:2], 1), listed(tree_roots, INT64, "tree_roots")
    children = np.where(np.stack(links[2:], 1), ~ids, ids)
    is_known = np.append(ids, roots).min(initial=0) >= 0
    require(
        is_known and np.append(children, roots).max(initial=-1) < modes.size,
        "a tree names a node that it does not have",
    )
    branches = Branches(features, thresholds, missing, children, roots)
    if (modes == _MEMBER).any():
        members = listed(membership_values, thresholds.dtype, "membership_values")
        branches, modes = _without_sets(branches, modes, members)
    targets, weights = _columns("leaves", (leaf_targetids, INT64), (leaf_weights, FLOAT64))
    votes = Votes(np.arange(targets.size), targets, weights, targets.size, n_targets)
    score = _scorer(branches, modes, votes, get_args(Function)[aggregate_function])
    return lambda x: transformed(score(x), get_args(Transform)[post_transform]).astype(x.dtype)


def _without_sets(branches: Branches, modes: Array, members: Array) -> tuple[Branches, Array]:
    """A test for membership fails into a chain of tests for equality. NaN ends each set."""
    owners, ends = np.flatnonzero(modes == _MEMBER), np.isnan(members)
    require(
        ends.sum() == owners.size and ends[-1], "membership_values must have a set for each test"
    )
    # The NaN gets a link of the chain too, which nothing passes, so that no chain is empty.
    owner = owners[ends.cumsum() - ends]
    links = modes.size + np.arange(members.size)
    chains = branches.children[owner]
    chains[~ends, 0] = links[~ends] + 1
    children = np.concatenate([branches.children, chains])
    children[owners, 0] = links[np.append(True, ends[:-1])]
    thresholds = np.append(branches.thresholds, members)
    thresholds[owners] = np.nan
    features = np.append(branches.features, branches.features[owner])
    flags = np.pad(branches.flags, (0, members.size))
    modes = np.pad(np.where(modes == _MEMBER, _EQ, modes), (0, members.size), constant_values=_EQ)
    return Branches(features, thresholds, flags, children, branches.roots), modes
