"""LightGBM's files, against LightGBM."""

import re

import lightgbm
import numpy as np
import pytest

import flatgraph
from tests.support.boosted_trees import (
    POSITIVE,
    SHARES,
    THREE,
    TWO,
    VALUES,
    X,
    answers,
    check_prediction,
    lightgbm_model,
    probes,
)
from tests.support.tracing import is_all_native

OBJECTIVES = {
    "regression regression_l1 huber fair quantile mape": VALUES,
    "poisson gamma tweedie": POSITIVE,
    "cross_entropy cross_entropy_lambda": SHARES,
    "binary lambdarank rank_xendcg": TWO,
}
CLASSES = {"labels": THREE, "objective": "multiclass", "num_class": 3}
MODELS = {
    **{n: {"objective": n, "labels": y} for names, y in OBJECTIVES.items() for n in names.split()},
    "classes": CLASSES,
    "one against all": {**CLASSES, "objective": "multiclassova", "sigmoid": 0.7},
    "steep": {"labels": TWO, "objective": "binary", "sigmoid": 2.5},
    "square root": {"labels": VALUES - 2, "reg_sqrt": True},
    "custom": {"objective": lambda scores, data: (scores - VALUES, np.ones(len(scores)))},
    "dart": {**CLASSES, "boosting": "dart", "drop_rate": 0.5, "skip_drop": 0},
    "forest": {**CLASSES, "boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1},
    "zero is missing": {"zero_as_missing": True, "rounds": 20},
    "nothing is missing": {"use_missing": False, "rounds": 20},
    "leaves alone": {"min_gain_to_split": 1e9},
}


def rows_for(text):
    return probes(" ".join(re.findall("^threshold=(.*)", text, re.M)).split(), "f8")


@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees_with_lightgbm(name):
    booster = lightgbm_model(**MODELS[name])
    text = booster.model_to_string()
    x = rows_for(text)
    check_prediction(answers(text.encode(), x), booster.predict(x, num_threads=1), 1e-12)


@pytest.mark.parametrize("name", ["binary", "zero is missing"])
def test_it_is_compiled_whole_and_compares_in_float64(name):
    booster = lightgbm_model(**MODELS[name] | {"rounds": 20})
    text = booster.model_to_string()
    executor, x = flatgraph.Executor(flatgraph.load(text.encode()), 2), rows_for(text)
    x[::50, 0], x[1::50, 3:] = np.inf, -np.inf
    for rows in (x, x.astype("f4")):
        check_prediction(executor.run({"X": rows}), booster.predict(rows, num_threads=1), 1e-12)
    assert is_all_native(executor)


def test_early_stopping_leaves_the_best_rounds_in_the_file():
    parameters = {"learning_rate": 0.8, "early_stopping_round": 3, "num_threads": 1, "verbose": -1}
    held_out = lightgbm.Dataset(X[200:], VALUES[200:])
    data = lightgbm.Dataset(X[:200], VALUES[:200])
    booster = lightgbm.train(parameters, data, valid_sets=[held_out], keep_training_booster=True)
    assert booster.best_iteration < booster.current_iteration()
    check_prediction(answers(booster.model_to_string().encode(), X), booster.predict(X), 1e-12)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_editor_may_save_it_again(encoding):
    text = lightgbm_model(**MODELS["forest"]).model_to_string()
    edited = answers(text.replace("\n", "\r\n").encode(encoding), X)
    assert np.array_equal(edited["probabilities"], answers(text.encode(), X)["probabilities"])


def test_linear_trees_are_refused():
    with pytest.raises(flatgraph.UnsupportedError, match="linear_tree"):
        flatgraph.load(lightgbm_model(linear_tree=True).model_to_string().encode())


INVALID, UNSUPPORTED = flatgraph.InvalidArgumentError, flatgraph.UnsupportedError


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("left_child", "0", INVALID, "cycle"),
        ("left_child", "11", INVALID, "node that it does not have"),
        ("right_child", "-13", INVALID, "node that it does not have"),
        ("right_child", "9" * 30, INVALID, "list of numbers"),
        ("split_feature", "5", INVALID, "more than its 5 features"),
        ("threshold", "", INVALID, "threshold"),
        ("num_leaves", "2000000000", INVALID, "does not fit"),
        ("num_class", "2", INVALID, "each class"),
        ("cat_boundaries", "99", INVALID, "out of order"),
        ("cat_threshold", "-1", INVALID, "32-bit"),
        ("tree_sizes", "1 1", INVALID, "trees are missing"),
        ("decision_type", "12", UNSUPPORTED, "decision_type 12"),
        ("objective", "new", UNSUPPORTED, '"new"'),
        ("objective", "regression cubed", UNSUPPORTED, '"cubed"'),
        ("version", "v5", UNSUPPORTED, '"v5"'),
    ],
)
def test_a_bad_model_is_refused(name, value, error, message):
    text = re.sub(
        rf"^{name}=\S+", f"{name}={value}", lightgbm_model().model_to_string(), flags=re.M
    )
    with pytest.raises(error, match=message):
        flatgraph.load(text.encode())


def test_a_file_has_bounds():
    data = lightgbm_model().model_to_string().encode()
    with pytest.raises(INVALID, match=r"LightGBM.*cut short"):
        flatgraph.load(data[: data.index(b"Tree=3")])
    with pytest.raises(flatgraph.LimitExceededError, match="memory limit"):
        flatgraph.load(data, memory_limit=len(data))
