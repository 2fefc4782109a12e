"""The ops of ai.onnx.ml, one at a time, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx import helper

import flatgraph
from tests.support.onnx_models import check_op, model_of

TRANSFORMS = "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"
MODES = [f"BRANCH_{name}" for name in "LEQ LT GTE GT EQ NEQ".split()]
X = np.random.default_rng(0).standard_normal((9, 3)).astype("f4")
GRID = np.random.default_rng(0).choice([-1, 0, 0.5, 1, np.nan, -np.inf], (40, 3)).astype("f4")


def check(op, x, outputs=1, **attributes):
    return check_op(f"ai.onnx.ml.{op}", [x], outputs=outputs, rtol=1e-4, atol=1e-5, **attributes)


def trees(rng, prefix, targets, low=-1.0, share=1.0):
    """Six full trees of three branches. A leaf votes for about this share of the targets."""
    tree, node = np.divmod(np.arange(42), 7)
    is_branch = node < 3
    votes = [
        (t, n, target)
        for t, n in zip(tree[~is_branch], node[~is_branch], strict=True)
        for target in targets
        if target == targets[0] or rng.random() < share
    ]
    lists = {
        "nodes_treeids": tree * 3,
        "nodes_nodeids": node,
        "nodes_modes": np.where(is_branch, rng.choice(MODES, 42), "LEAF"),
        "nodes_featureids": rng.integers(0, 3, 42),
        "nodes_values": rng.choice([-1, 0, 1, -np.inf, np.nan], 42),
        "nodes_missing_value_tracks_true": rng.integers(0, 2, 42),
        "nodes_truenodeids": (2 * node + 1) * is_branch,
        "nodes_falsenodeids": (2 * node + 2) * is_branch,
        f"{prefix}_treeids": np.array(votes)[:, 0] * 3,
        f"{prefix}_nodeids": np.array(votes)[:, 1],
        f"{prefix}_ids": np.array(votes)[:, 2],
        f"{prefix}_weights": rng.uniform(low, 1, len(votes)) / 6,
    }
    return {name: values.tolist() for name, values in lists.items()}


@pytest.mark.parametrize("function", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("count", [1, 3])
def test_tree_regressor(function, count):
    rng = np.random.default_rng(count)
    for transform, x in zip(TRANSFORMS, [GRID, GRID.astype("f8"), GRID, GRID], strict=True):
        lists = trees(rng, "target", range(count), share=0.2)
        rest = {"n_targets": count, "aggregate_function": function, "post_transform": transform}
        check("TreeEnsembleRegressor", x, base_values=[0.5, 0.0, 1.0][:count], **lists, **rest)


@pytest.mark.parametrize("voted", [(0,), (1,), (0, 1)], ids=str)
@pytest.mark.parametrize("base", [None, [0.1], [0.1, -0.2]], ids=str)
@pytest.mark.parametrize("low", [0, -1])
def test_trees_for_two_classes(voted, base, low):
    rng = np.random.default_rng(1)
    for transform, share in zip(TRANSFORMS, (1, 0.1, 0.1, 1), strict=True):
        # With one base value, ONNX Runtime leaves the score of a class with no vote unwritten.
        lists = trees(rng, "class", voted, low, 1 if base == [0.1] else share)
        rest = {"base_values": base, "post_transform": transform}
        check("TreeEnsembleClassifier", GRID, 2, classlabels_int64s=[5, 7], **lists, **rest)


@pytest.mark.parametrize("base", [None, [0.1, -0.2, 0.0]], ids=str)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_trees_for_many_classes(base, transform):
    lists = trees(np.random.default_rng(2), "class", range(3), -3, 0.1)
    rest = {"base_values": base, "post_transform": transform}
    check("TreeEnsembleClassifier", GRID, 2, classlabels_strings=list("abc"), **lists, **rest)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_truenodeids", 7, "does not have"),
        ("nodes_nodeids", 1, "same id"),
        ("nodes_treeids", -1, "out of range"),
        ("nodes_modes", "BRANCH", "kind of node"),
        ("target_ids", 1, "target"),
    ],
)
def test_bad_trees_are_refused_at_load(name, value, message):
    lists = trees(np.random.default_rng(0), "target", [0])
    lists[name][0] = value
    op = "TreeEnsembleRegressor"
    node = helper.make_node(op, ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, **lists)
    with pytest.raises(flatgraph.InvalidArgumentError, match=message):
        flatgraph.load(model_of([node], {"x": X}, ["y"]))


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("count", "classes"), [(1, 2), (2, 2), (3, 3)])
def test_linear_models(transform, count, classes):
    model = {
        "coefficients": X[-count:].ravel().tolist(),
        "intercepts": X[0, :count].tolist(),
        "post_transform": transform,
    }
    check("LinearClassifier", X, 2, classlabels_ints=[4, 6, 8][:classes], **model)
    check("LinearRegressor", X, targets=count, **model)


def test_probit():
    p = np.float32([[0.01], [0.3], [0.8]])
    check("LinearRegressor", p, coefficients=[1.0], post_transform="PROBIT")


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_machines(kernel):
    rng = np.random.default_rng(3)

    def numbers(count):
        return rng.standard_normal(count).tolist()

    shared = {
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.5, 3.0],
        "support_vectors": numbers(18),
    }
    for one_class in (0, 1):
        rest = {"coefficients": numbers(6), "rho": [0.1], "one_class": one_class}
        check("SVMRegressor", X, n_supports=6, **shared, **rest)
    for sizes, odds, transform in itertools.product(
        ([2, 4], [1, 2, 2, 1]), (0, 1), TRANSFORMS[::2]
    ):
        pairs = len(sizes) * (len(sizes) - 1) // 2
        rest = {"prob_a": numbers(pairs), "prob_b": numbers(pairs)} if odds else {}
        rest |= {"coefficients": numbers(6 * len(sizes) - 6), "rho": numbers(pairs)}
        rest |= {"classlabels_ints": [3, 5, 7, 9][: len(sizes)], "post_transform": transform}
        check("SVMClassifier", X, 2, vectors_per_class=sizes, **shared, **rest)


@pytest.mark.parametrize(("classes", "rho"), [(2, [0.1]), (3, [-0.5]), (3, [0.1, 0.2, 0.3])])
def test_support_vector_machines_without_vectors(classes, rho):
    rest = {"coefficients": X[:classes].ravel().tolist(), "kernel_params": [0.0] * 3}
    check("SVMClassifier", X, 2, classlabels_strings=list("abc")[:classes], rho=rho, **rest)
    check("SVMRegressor", X, coefficients=X[0].tolist(), rho=rho[:1], kernel_params=[0.0] * 3)


WHOLE = np.int64([[1, 0, -4], [0, 0, 0], [-1, -2, -4]])
WORDS = np.array([["a", "é"], ["", "b"]], object)


@pytest.mark.parametrize(
    ("op", "x", "attributes"),
    [
        ("Scaler", X, {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 2.0, 1.0]}),
        ("Scaler", WHOLE[0], {"offset": [0.5], "scale": [3.0]}),
        *(("Normalizer", x, {"norm": n}) for n in ("MAX", "L1", "L2") for x in (X[0], WHOLE)),
        (
            "Imputer",
            GRID,
            {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan},
        ),
        ("Imputer", GRID, {"imputed_value_floats": [7.0]}),
        ("Imputer", WHOLE, {"imputed_value_int64s": [7], "replaced_value_int64": -4}),
        ("Binarizer", X, {"threshold": 0.3}),
        ("OneHotEncoder", WHOLE, {"cats_int64s": [0, -4]}),
        ("OneHotEncoder", GRID, {"cats_int64s": [0, 1]}),
        ("OneHotEncoder", WORDS, {"cats_strings": ["é", "a", "é"]}),
        ("OneHotEncoder", WHOLE[:2], {"cats_int64s": [0, -4, 1], "zeros": 0}),
        ("CategoryMapper", WORDS, {"cats_strings": ["é", "a"], "cats_int64s": [0, 1]}),
        ("CategoryMapper", WHOLE, {"cats_strings": ["é", "a"], "cats_int64s": [0, 1]}),
        ("LabelEncoder", GRID, {"keys_floats": [1.0, 0.5], "values_strings": ["a", "b"]}),
        ("LabelEncoder", WORDS, {"keys_strings": ["", "b"], "values_floats": [1.5, 2.0]}),
        ("LabelEncoder", WHOLE, {"keys_int64s": [1, -4, 9], "values_int64s": [5, 6, 7]}),
    ],
)
def test_features(op, x, attributes):
    check(op, x, **attributes)


def test_picking_and_joining_features():
    for x in (X, X[0], WORDS):
        check_op("ai.onnx.ml.ArrayFeatureExtractor", [x], [np.int64([[1], [0], [1]])])
    check_op("ai.onnx.ml.FeatureVectorizer", [X, X * 2], inputdimensions=[2, 5])


def test_a_label_encoder_finds_nan_and_the_last_of_equal_keys():
    """As the standard says. ONNX Runtime does neither in version 2."""
    lists = {"keys_floats": [1.0, np.nan, 1.0], "values_int64s": [5, 6, 7]}
    node = helper.make_node("LabelEncoder", ["x"], ["y"], domain="ai.onnx.ml", **lists)
    inputs = {"x": np.float32([np.nan, 1, 2])}
    result = flatgraph.Executor(flatgraph.load(model_of([node], inputs, ["y"]))).run(inputs)
    assert result["y"].tolist() == [6, 7, -1]
