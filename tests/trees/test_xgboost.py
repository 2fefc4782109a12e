"""XGBoost's files, against XGBoost."""

import json

import numpy as np
import pytest
import xgboost

import flatgraph
from tests.support.batches import check_batch
from tests.support.boosted_trees import (
    POSITIVE,
    SHARES,
    THREE,
    TWO,
    VALUES,
    X,
    answers,
    check_prediction,
    probes,
    xgboost_model,
)
from tests.support.tracing import is_all_native

PAIR = np.stack([VALUES, -POSITIVE], 1)
OBJECTIVES = {
    "reg:squarederror reg:pseudohubererror reg:absoluteerror": VALUES,
    "reg:squaredlogerror count:poisson reg:gamma reg:tweedie survival:cox survival:aft": POSITIVE,
    "reg:logistic": SHARES,
    "binary:logistic binary:logitraw binary:hinge rank:pairwise rank:ndcg rank:map": TWO,
}
CLASSES = {"labels": THREE, "objective": "multi:softprob", "num_class": 3}
MODELS = {
    **{n: {"objective": n, "labels": y} for names, y in OBJECTIVES.items() for n in names.split()},
    "classes": CLASSES,
    "quantile": {"objective": "reg:quantileerror", "quantile_alpha": 0.8},
    "targets": {"labels": PAIR},
    "labels": {"labels": PAIR.mean(0) < PAIR, "objective": "binary:logistic"},
    "vector leaves": {**CLASSES, "multi_strategy": "multi_output_tree"},
    "dart": {**CLASSES, "booster": "dart", "rate_drop": 0.5},
    "forest": {**CLASSES, "num_parallel_tree": 3, "subsample": 0.6, "rounds": 2},
    "one-hot": {"max_cat_to_onehot": 100},
    "leaves alone": {"gamma": 1e9},
    "no trees": {"rounds": 0},
}


def rows_for(booster):
    found = booster.save_raw("json").decode().split('"split_conditions":')[1:]
    return probes([n for text in found for n in json.loads(text[: text.index("]") + 1])], "f4")


@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees_with_xgboost(name):
    booster = xgboost_model(**MODELS[name])
    x = rows_for(booster)
    for format in ("json", "ubj"):
        data = booster.save_raw(format)
        check_prediction(answers(data, x), booster.inplace_predict(x), 1e-5)
    margins = booster.inplace_predict(x, predict_type="margin").reshape(len(x), -1)
    np.testing.assert_allclose(answers(data, x, outputs="margin")["margin"], margins, 1e-5, 1e-5)


@pytest.mark.parametrize("name", ["binary:logistic", "classes"])
def test_it_is_compiled_whole_and_batched(name):
    booster = xgboost_model(**MODELS[name], rounds=9)
    x, executor = rows_for(booster), flatgraph.Executor(flatgraph.load(booster.save_raw()), 2)
    check_prediction(executor.run({"X": x}), booster.inplace_predict(x), 1e-5)
    assert is_all_native(executor)
    check_batch(executor, [{"X": rows} for rows in (x[:1], x[1:8])])
    with pytest.raises(flatgraph.InvalidArgumentError):
        executor.run({"X": np.zeros((2, 6), "f4")})


def test_softmax_gives_its_label():
    booster = xgboost_model(**CLASSES | {"objective": "multi:softmax"})
    assert np.array_equal(answers(booster.save_raw(), X)["label"], booster.inplace_predict(X))


def test_pruned_nodes_are_passed_over():
    parameters = {"tree_method": "exact", "gamma": 20, "nthread": 1}
    booster = xgboost.train(parameters, xgboost.DMatrix(X, VALUES), 3)
    assert b'"num_deleted":"0"' not in booster.save_raw("json")
    check_prediction(answers(booster.save_raw(), X), booster.inplace_predict(X), 1e-5)


def test_early_stopping_is_as_in_the_interface_that_saved_it(tmp_path):
    model = xgboost.XGBClassifier(early_stopping_rounds=3, n_jobs=1, num_parallel_tree=2)
    model.fit(X[:200], THREE[:200], eval_set=[(X[200:], THREE[200:])], verbose=False)
    booster = model.get_booster()
    assert model.best_iteration + 1 < booster.num_boosted_rounds()
    model.save_model(tmp_path / "m.json")
    check_prediction(answers(tmp_path / "m.json", X), model.predict_proba(X), 1e-5)
    check_prediction(answers(booster.save_raw(), X), booster.inplace_predict(X), 1e-5)
    older = json.loads((tmp_path / "m.json").read_text())
    del older["learner"]["gradient_booster"]["model"]["iteration_indptr"]
    check_prediction(answers(json.dumps(older).encode(), X), model.predict_proba(X), 1e-5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_editor_may_save_it_again(encoding):
    data = xgboost_model().save_raw("json")
    text = "\n" + json.dumps(json.loads(data), indent=2).replace("\n", "\r\n")
    assert np.array_equal(
        answers(text.encode(encoding), X)["variable"], answers(data, X)["variable"]
    )


def test_a_linear_booster_is_refused():
    booster = xgboost.train({"booster": "gblinear", "nthread": 1}, xgboost.DMatrix(X, VALUES), 1)
    with pytest.raises(flatgraph.UnsupportedError, match="gblinear"):
        flatgraph.load(booster.save_raw())


INVALID, UNSUPPORTED = flatgraph.InvalidArgumentError, flatgraph.UnsupportedError


def replaced(item, name, value):
    """Wherever the name is. In a list, it is the first entry that is replaced."""
    if isinstance(item, list):
        return [replaced(each, name, value) for each in item]
    if not isinstance(item, dict):
        return item
    item = {key: replaced(each, name, value) for key, each in item.items()}
    if item.get(name):
        item[name] = [value, *item[name][1:]] if isinstance(item[name], list) else value
    return item


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("left_children", 0, INVALID, "cycle"),
        ("left_children", 1000, INVALID, "node that it does not have"),
        ("right_children", -1, INVALID, "node that it does not have"),
        ("left_children", 1.5, INVALID, "whole numbers"),
        ("left_children", 10**30, INVALID, "whole numbers"),
        ("split_conditions", "a", INVALID, "list of numbers"),
        ("split_indices", 5, INVALID, "more than its 5 features"),
        ("split_indices", -1, INVALID, "feature"),
        ("tree_info", 1, INVALID, "target"),
        ("categories", -1, INVALID, "a category is not"),
        ("categories_sizes", 2**62, INVALID, "segments"),
        ("categories_nodes", 1000, INVALID, "categories_nodes"),
        ("num_nodes", "3", INVALID, "do not fit"),
        ("num_trees", "-1", INVALID, "num_trees"),
        ("base_score", "[1,2]", INVALID, "base_score"),
        ("trees", 1, INVALID, "not an object"),
        ("num_nodes", "2000000000", flatgraph.LimitExceededError, "memory limit"),
        ("split_type", 2, UNSUPPORTED, "split_type 2"),
        ("objective", {"name": "reg:new"}, UNSUPPORTED, "reg:new"),
        ("version", 4, UNSUPPORTED, "XGBoost 4"),
    ],
)
def test_a_bad_model_is_refused(name, value, error, message):
    document = replaced(json.loads(xgboost_model().save_raw("json")), name, value)
    with pytest.raises(error, match=message):
        flatgraph.load(json.dumps(document).encode())


@pytest.mark.parametrize("format", ["json", "ubj"])
def test_a_file_that_is_cut_short_says_so(format):
    data = xgboost_model(rounds=1).save_raw(format)
    for size in range(20, len(data), 37):
        with pytest.raises(INVALID, match=r"XGBoost.*cut short"):
            flatgraph.load(data[:size])


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (b'{"learner":' + b"[" * 10**5, flatgraph.LimitExceededError, "nested"),
        (b"{i\x07learner" + b"[" * 10**5, flatgraph.LimitExceededError, "nested"),
        (b'{"learner":[' + b"[]," * 10**6, flatgraph.LimitExceededError, "memory limit"),
        (b"{i\x07learner[$Z#L\x7f" + bytes(7), INVALID, "counted numbers"),
        (b"{i\x07learner[$d#L\x7f" + bytes(7), INVALID, "cut short"),
        (b"{i\x07learnerSi\xff", INVALID, "length"),
    ],
    ids=range(6),
)
def test_a_document_has_bounds(data, error, message):
    with pytest.raises(error, match=message):
        flatgraph.load(data, memory_limit=2**26)
