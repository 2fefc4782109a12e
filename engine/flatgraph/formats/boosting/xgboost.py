"""XGBoost's model, as `save_model` writes it in JSON or UBJSON."""

from collections.abc import Sequence

import numpy as np

from flatgraph.errors import InvalidArgumentError, UnsupportedError, quoted
from flatgraph.formats.boosting.documents import Fields
from flatgraph.formats.boosting.ensemble import Objective, graph_of, starts_of
from flatgraph.graph import Graph
from flatgraph.ir.types import FLOAT32, INT64, Array, DType
from flatgraph.limits import load_limits
from flatgraph.ops.primitive import require
from flatgraph.ops.trees import MISSING_IS_TRUE, TESTS_MEMBERSHIP, Branches, Forest, Sets, Votes
from flatgraph.trace import functions as fn

_NEWEST_MAJOR = 3
_CATEGORIES = 2**24  # XGBoost takes a higher number for no category at all
_NODE_BYTES, _VOTE_BYTES = 256, 64  # while the trees are built
_PLAIN = (
    "reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror reg:absoluteerror "
    "reg:quantileerror binary:logitraw rank:pairwise rank:ndcg rank:map"
)
_EXPONENTIAL = "count:poisson reg:gamma reg:tweedie survival:cox survival:aft"
_OBJECTIVES = {
    objective.name: objective
    for objective in (
        *(Objective(name) for name in _PLAIN.split()),
        *(Objective(name, link=fn.exp) for name in _EXPONENTIAL.split()),
        Objective("reg:logistic", link=fn.sigmoid),
        Objective("binary:logistic", "binary", fn.sigmoid),
        Objective("binary:hinge", "binary", lambda x: (x > 0).astype(x.dtype)),
        Objective("multi:softprob", "classes", fn.softmax),
        Objective("multi:softmax", "classes", fn.softmax),
    )
}


def import_model(document: object) -> Graph:
    top = Fields(document, "the file")
    learner, version = top["learner"], top.numbers("version", INT64)[:3].tolist()
    if version >= [_NEWEST_MAJOR + 1]:
        raise UnsupportedError(
            f"the model is of XGBoost {version[0]}, and the newest known here is {_NEWEST_MAJOR}"
        )
    sizes, name = learner["learner_model_param"], learner["objective"].text("name")
    width = max(sizes.count("num_class"), sizes.count("num_target", 1), 1)
    if name not in _OBJECTIVES:
        raise UnsupportedError(f"XGBoost's objective {quoted(name)} is not supported")
    if name == "reg:quantileerror" and width > 1 and version >= [3, 4]:  # it sorts them
        raise UnsupportedError("several quantiles in one model of XGBoost 3.4 are not supported")
    objective, base = _OBJECTIVES[name], _base_score(sizes.text("base_score"), width)
    # It is on the scale of the predictions, and must become a margin.
    if objective.link is fn.sigmoid or (name == "binary:logitraw" and version < [1, 3, 1]):
        require(((base >= 0) & (base <= 1)).all(), "base_score is not a probability")
        base = -np.log(1 / base.clip(1e-6, 1 - 1e-6) - 1)
    elif objective.link is fn.exp:
        base = np.log(base)
    return graph_of(_forest(learner, width), sizes.count("num_feature"), objective, base)


def _base_score(text: str, width: int) -> Array:
    """Since 3.1 it is a list."""
    require(text.count(",") in (0, width - 1), f"base_score does not fit its {width} targets")
    try:
        return np.array([float(number) for number in text.strip("[]").split(",")], FLOAT32)
    except ValueError:
        raise InvalidArgumentError(f"base_score is {quoted(text)}") from None


def _forest(learner: Fields, width: int) -> Forest:
    booster = learner["gradient_booster"]
    if (kind := booster.text("name")) not in ("gbtree", "dart"):
        raise UnsupportedError(f"XGBoost's booster {quoted(kind)} is not supported: only trees are")
    model = (booster["gbtree"] if "gbtree" in booster else booster)["model"]  # noqa: SIM401
    trees, groups = model.objects("trees"), model.numbers("tree_info", INT64)
    count = model["gbtree_model_param"].count("num_trees")
    require(len(trees) == groups.size == count, f"it does not have its {count} trees")
    scales = np.ones(count, FLOAT32)
    for holder in (booster, model):  # dart's weights have moved between releases
        if "weight_drop" in holder:
            weights = holder.numbers("weight_drop", FLOAT32)
            require(weights.size <= count, "weight_drop does not fit the trees")
            scales[: weights.size] = weights
    count = _trees_in_use(learner, model, width, count)
    nodes = _Nodes(trees[:count])
    branches, sets = nodes.branches()
    return Forest.of(branches, nodes.votes(groups, scales, width), "sum", sets)


def _trees_in_use(learner: Fields, model: Fields, width: int, count: int) -> int:
    """After early stopping, scikit-learn's interface stops at the best round. A Booster goes on."""
    attributes = learner["attributes"]
    if "scikit_learn" not in attributes or "best_iteration" not in attributes:
        return count
    rounds = attributes.count("best_iteration") + 1
    if "iteration_indptr" in model:
        ends = model.numbers("iteration_indptr", INT64)
        used = int(ends[rounds]) if rounds < ends.size else -1
    elif "best_ntree_limit" in attributes:  # before 2.0
        used = attributes.count("best_ntree_limit") * width
    else:
        used = rounds * width * model["gbtree_model_param"].count("num_parallel_tree", 1)
    require(0 < used <= count, "best_iteration is not one of its rounds")
    return used


class _Nodes:
    """Those of all the trees, end to end."""

    def __init__(self, trees: Sequence[Fields]) -> None:
        self._trees = trees
        self._sizes = np.array([tree["tree_param"].count("num_nodes") for tree in trees], INT64)
        require(self._sizes.all(), "a tree has no nodes")
        load_limits().check_memory(_NODE_BYTES * int(self._sizes.sum()), "building the trees")
        self._left = self._column("left_children", INT64)
        self._right = self._column("right_children", INT64)
        self._conditions = self._column("split_conditions", FLOAT32)  # or a leaf's value
        self._starts = starts_of(self._sizes)
        self._owners = np.repeat(np.arange(len(trees)), self._sizes)
        self._is_branch = inner = self._left != -1
        self._places = np.where(inner, inner.cumsum() - 1, -(~inner).cumsum())

    def _column(self, name: str, dtype: DType, is_optional: bool = False) -> Array:
        parts = [np.zeros(0, dtype)]
        for tree, size in zip(self._trees, self._sizes, strict=True):
            is_absent = is_optional and name not in tree
            parts.append(np.zeros(size, dtype) if is_absent else tree.numbers(name, dtype))
            require(parts[-1].size == size, f"a tree's {name} do not fit its {size} nodes")
        return np.concatenate(parts)

    def branches(self) -> tuple[Branches, Sets]:
        """A number goes left if it is below the condition, and a category if it is not listed."""
        inner = self._is_branch
        owners = self._owners[inner, None]
        sides = np.stack([self._right[inner], self._left[inner]], 1)
        is_there = (sides >= 0) & (sides < self._sizes[owners])
        require(is_there.all(), "a tree names a node that it does not have")
        children = self._places[sides + self._starts[owners]]
        kinds = self._column("split_type", INT64, is_optional=True)[inner]
        if (unknown := kinds[(kinds != 0) & (kinds != 1)]).size:
            raise UnsupportedError(f"XGBoost's split_type {unknown[0]} is not supported")
        is_set, conditions = kinds == 1, self._conditions[inner]
        below = np.where(conditions == -np.inf, np.nan, np.nextafter(conditions, -np.inf))
        missing = (self._column("default_left", INT64)[inner] != 0) ^ is_set
        branches = Branches(
            self._column("split_indices", INT64)[inner],
            np.where(is_set, 0, below),
            missing * MISSING_IS_TRUE + is_set * TESTS_MEMBERSHIP,
            np.where(is_set[:, None], children[:, ::-1], children),
            self._places[self._starts],
        )
        sets = self._sets(is_set.size)
        require((sets.spans[is_set, 1] > 0).all(), "a categorical split lists no categories")
        return branches, sets

    def _sets(self, branch_count: int) -> Sets:
        parts = [(np.zeros(0, INT64),) * 2]
        for tree, start, size in zip(self._trees, self._starts, self._sizes, strict=True):
            if (
                "categories_nodes" in tree
                and (nodes := tree.numbers("categories_nodes", INT64)).size
            ):
                require(((nodes >= 0) & (nodes < size)).all(), "categories_nodes are not all nodes")
                parts.append(_categories(tree, self._places[start + nodes]))
        owners, categories = map(np.concatenate, zip(*parts, strict=True))
        owners, categories = owners[owners >= 0], categories[owners >= 0]  # a pruned one is a leaf
        is_valid = (categories >= 0) & (categories < _CATEGORIES)
        require(is_valid.all(), f"a category is not from 0 to {_CATEGORIES - 1}")
        sizes = np.zeros(branch_count, INT64)
        np.maximum.at(sizes, owners, categories // 32 + 1)
        load_limits().check_memory(12 * int(sizes.sum()), "the trees' sets of categories")
        starts, words = starts_of(sizes), np.zeros(sizes.sum(), np.uint32)
        bits = (1 << categories % 32).astype(np.uint32)
        np.bitwise_or.at(words, starts[owners] + categories // 32, bits)
        return Sets(np.stack([starts, sizes], 1), words)

    def votes(self, groups: Array, scales: Array, width: int) -> Votes:
        is_leaf = ~self._is_branch
        owners = self._owners[is_leaf]
        leaves = np.arange(owners.size)
        lengths = {max(tree["tree_param"].count("size_leaf_vector", 1), 1) for tree in self._trees}
        if lengths <= {1}:
            weights = self._conditions[is_leaf] * scales[owners]
            return Votes(leaves, groups[owners], weights, leaves.size, width)
        if lengths != {width}:
            raise UnsupportedError("leaves for only some of the targets are not supported")
        load_limits().check_memory(_VOTE_BYTES * leaves.size * width, "building the trees")
        weights = np.concatenate([_leaf_vectors(tree, width) for tree in self._trees])
        targets = np.tile(np.arange(width), leaves.size)
        weights = (weights * scales[owners, None]).ravel()
        return Votes(leaves.repeat(width), targets, weights, leaves.size, width)


def _categories(tree: Fields, places: Array) -> tuple[Array, Array]:
    """Each that a tree lists, with its node's place."""
    names = "categories", "categories_segments", "categories_sizes"
    categories, starts, sizes = (tree.numbers(name, INT64) for name in names)
    require(
        sizes.size == places.size
        and ((sizes >= 0) & (sizes <= categories.size)).all()
        and sizes.sum() == categories.size
        and np.array_equal(starts, starts_of(sizes)),
        "a tree's categories do not fit its segments",
    )
    return places.repeat(sizes), categories


def _leaf_vectors(tree: Fields, width: int) -> Array:
    """Since 3.2 the leaves have a list of their own, in which a right child is a position."""
    rows = np.flatnonzero(tree.numbers("left_children", INT64) == -1)
    name = "leaf_weights" if "leaf_weights" in tree else "base_weights"
    if name == "leaf_weights":
        rows = tree.numbers("right_children", INT64)[rows]
    weights = tree.numbers(name, FLOAT32)
    fits = weights.size % width == 0 and ((rows >= 0) & (rows < weights.size // width)).all()
    require(fits, f"a tree's {name} do not fit its leaves")
    return weights.reshape(-1, width)[rows]
