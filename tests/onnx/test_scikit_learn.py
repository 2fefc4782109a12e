"""Models as skl2onnx exports them by default, against scikit-learn and ONNX Runtime."""

import warnings

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn import compose, ensemble, impute, linear_model, pipeline, preprocessing, svm, tree

import flatgraph
from tests.support.batches import check_batch
from tests.support.onnx_models import peer_answers
from tests.support.tracing import is_all_native

FEW = {"n_estimators": 12, "random_state": 0}


def prepared_regression():
    numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    categories = preprocessing.OneHotEncoder(handle_unknown="ignore")
    columns = compose.make_column_transformer((numbers, [0, 1, 2, 3]), (categories, [4]))
    return pipeline.make_pipeline(columns, linear_model.LogisticRegression())


MODELS = {
    "forest": (lambda: ensemble.RandomForestClassifier(**FEW), [0, 1, 2]),
    "binary forest": (lambda: ensemble.RandomForestClassifier(**FEW), [3, 8]),
    "named forest": (lambda: ensemble.RandomForestClassifier(**FEW), ["ash", "elm", "oak"]),
    "regression forest": (lambda: ensemble.RandomForestRegressor(**FEW), None),
    "tree": (lambda: tree.DecisionTreeClassifier(random_state=0), [0, 1, 2]),
    "boosting": (lambda: ensemble.GradientBoostingClassifier(**FEW), [0, 1, 2]),
    "binary boosting": (lambda: ensemble.GradientBoostingClassifier(**FEW), [0, 1]),
    "regression boosting": (lambda: ensemble.GradientBoostingRegressor(**FEW), None),
    "pipeline": (prepared_regression, [0, 1, 2]),
    "binary pipeline": (prepared_regression, [0, 1]),
    "support vectors": (svm.SVR, None),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees_with_its_source(name):
    (make, classes), rng = MODELS[name], np.random.default_rng(0)
    x = rng.standard_normal((500, 5)).astype("f4")
    x[:, 4] = rng.integers(0, 4, 500)
    y = x[:, 0] * x[:, 1] + x[:, 2] + x[:, 4] / 2
    if classes:
        y = np.array(classes)[y.argsort().argsort() * len(classes) // len(y)]
    if "pipeline" in name:
        x[:, :4][rng.random((500, 4)) < 0.1] = np.nan
    model = make().fit(x[:200], y[:200])
    with warnings.catch_warnings(action="ignore"):
        exported = to_onnx(model, x[:1]).SerializeToString()
    graph = flatgraph.load(exported)
    executor, reference = flatgraph.Executor(graph, 2), flatgraph.Executor(graph, 2, "reference")
    assert all(len(y) == 0 for y in executor.run({"X": x[:0]}).values())
    if "named" not in name:  # strings are not batched
        check_batch(executor, [{"X": rows} for rows in (x[:1], x[1:8], x[8:9])])
    for batch in (x[-1:], x[-7:], x[200:]):
        peer = list(peer_answers(exported, {"X": batch}).values())
        for ours in (list(each.run({"X": batch}).values()) for each in (executor, reference)):
            if not classes:
                np.testing.assert_allclose(ours[0], peer[0], 1e-5, 1e-5)
                np.testing.assert_allclose(ours[0][:, 0], model.predict(batch), 1e-5, 1e-5)
                continue
            odds = model.predict_proba(batch)
            np.testing.assert_allclose(ours[1], odds, atol=1e-5)
            np.testing.assert_allclose(
                ours[1], [[p[c] for c in classes] for p in peer[1]], atol=1e-5
            )
            is_clear = np.diff(np.sort(odds))[:, -1] > 1e-5  # rounding decides a tie
            for labels in (peer[0], model.predict(batch)):
                assert ours[0][is_clear].tolist() == labels[is_clear].tolist()
    assert is_all_native(executor) == (name != "named forest")
