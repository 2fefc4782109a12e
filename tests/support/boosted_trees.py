"""Small models of XGBoost and LightGBM, trained on a table with gaps, zeros and categories."""

import lightgbm
import numpy as np
import xgboost

import flatgraph

_random = np.random.default_rng(0)
X = _random.standard_normal((400, 5))
X[:, 3] *= _random.random(400) < 0.6
X[:, 4] = _random.choice([0, 1, 2, 5, 31, 32, 33, 70], 400)
VALUES = X[:, 0] * X[:, 1] + X[:, 2] + 2 * (X[:, 3] == 0) + X[:, 3] + X[:, 4] % 3
X[:, 1:][_random.random((400, 4)) < 0.1] = np.nan
POSITIVE, SHARES = np.exp(VALUES / 4), VALUES.argsort().argsort() / 400
TWO, THREE = (SHARES > 0.6).astype(int), (SHARES * 3).astype(int)
ODD = [0, -0.0, 1e-36, -1e-36, -0.5, -1, 0.5, 1.5, 31.9, 64, 71, 96, 2**24, 3e9, -3e9, np.nan]


def xgboost_model(labels=VALUES, rounds=4, **parameters):
    types = "qqqqq" if "multi_strategy" in parameters else "qqqqc"  # it cannot train both yet
    data = xgboost.DMatrix(X, labels, feature_types=[*types], enable_categorical=True, nthread=1)
    objective = parameters.get("objective", "")
    if objective.startswith("rank"):
        data.set_group([20] * 20)
    if objective == "survival:aft":
        data.set_info(label_lower_bound=labels, label_upper_bound=labels)
    return xgboost.train({"nthread": 1, "max_depth": 4, **parameters}, data, rounds)


def lightgbm_model(labels=VALUES, rounds=4, **parameters):
    data = lightgbm.Dataset(X, labels, group=[20] * 20, categorical_feature=[4])
    small = {"num_leaves": 12, "min_data_in_leaf": 5, "min_data_per_group": 5, "cat_smooth": 1}
    return lightgbm.train({"num_threads": 1, "verbose": -1, **small, **parameters}, data, rounds)


def probes(thresholds, dtype):
    """The table, and rows with odd values, or with those at and next to the thresholds."""
    at = np.asarray(thresholds, dtype)
    at = at[abs(at) < 1e30]
    values = np.concatenate([at, np.nextafter(at, np.inf), np.nextafter(at, -np.inf)])
    random, rows = np.random.default_rng(1), np.tile(X, (6, 1)).astype(dtype)
    for choices, share in (values, 0.5), (ODD, 0.15):
        is_changed = random.random(rows.shape) < share
        rows[is_changed] = random.choice(choices if len(choices) else ODD, is_changed.sum())
    return np.concatenate([X.astype(dtype), rows])


def answers(model, x, backend="reference", outputs=None):
    return flatgraph.Executor(flatgraph.load(model), 2, backend).run({"X": x}, outputs)


def check_prediction(result, expected, tolerance):
    """`expected` is what a Booster's `predict` gives."""
    if "variable" in result:
        got = result["variable"]
    else:
        got, label = result["probabilities"], result["label"]
        assert np.array_equal(label, got.argmax(1) if label.ndim == 1 else got > 0.5)
        if expected.ndim == 1:
            expected = np.stack([1 - expected, expected], 1)
    np.testing.assert_allclose(got, expected.reshape(len(got), -1), tolerance, tolerance)
