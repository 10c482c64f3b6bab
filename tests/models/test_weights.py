"""Sample weights: an integer weight is equivalent to repeating the row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import each_classifier, each_script, make_blobs
from sklearn import linear_model, metrics
from sklearn.ensemble import AdaBoostClassifier

from common import load
from common.errors import InputError
from decision_tree import DecisionTree, TreeRegressor
from logistic_regression import LinearRegression, LogisticRegression
from naive_bayes import NaiveBayes
from neural_network import NeuralRegressor
from random_forest import ForestRegressor
from svm import LSSVM, LSSVMRegressor

DETERMINISTIC_ESTIMATORS = [
    *(LogisticRegression(), LogisticRegression(class_weight="balanced"), LinearRegression()),
    *(NaiveBayes(categorical=[3]), NaiveBayes(mode="multinomial", class_weight={0: 3})),
    *(DecisionTree(), DecisionTree(class_weight="balanced", min_samples_leaf=4, categorical=[3])),
    *(TreeRegressor(), LSSVM(), LSSVM(kernel="linear"), LSSVMRegressor()),
]


def compute_outputs(model, X):
    return getattr(model, "class_scores", model.predict)(X)


@pytest.mark.parametrize("model", DETERMINISTIC_ESTIMATORS, ids=lambda model: type(model).__name__)
@given(seed=st.integers(0, 999), row_count=st.sampled_from([40, 200]))
def test_integer_weights_equal_repeated_rows(model, seed, row_count):
    (X, y), w = (
        make_blobs(row_count, noise_std=2, seed=seed),
        np.random.default_rng(seed).integers(4, size=row_count),
    )
    X[:, 3], w[:3] = X[:, 3].round(), 1
    y = X[:, 0] * X[:, 1] if model.task.is_regression else y
    expected = compute_outputs(model.fit(X.repeat(w, axis=0), y.repeat(w)), X)
    assert np.allclose(compute_outputs(model.fit(X, y, sample_weight=w), X), expected, atol=1e-6)


def test_integer_weights_equal_repeated_rows_in_subsampled_tree(rng):
    (X, y), w = make_blobs(6000, noise_std=2), rng.integers(1, 4, size=6000)
    assert (
        DecisionTree().fit(X, y, w).rules()
        == DecisionTree().fit(X.repeat(w, 0), y.repeat(w)).rules()
    )


def test_fractional_weights_match_scikit_learn(rng):
    (X, y), w = make_blobs(200, noise_std=2), rng.uniform(0.1, 3, 200)
    for model, reference in [
        (LinearRegression(), linear_model.Ridge()),
        (LogisticRegression(), linear_model.LogisticRegression(tol=1e-9)),
    ]:
        assert np.allclose(model.fit(X, y, w).coef_, reference.fit(X, y, w).coef_, atol=2e-3)


@each_classifier
def test_sample_weight_changes_predicted_class(make_classifier):
    X, y = np.repeat([[0.0], [1]], 100, axis=0), np.tile(np.arange(100) < 25, 2)
    w = np.where(y & (X[:, 0] == 1), 9, 1)
    assert make_classifier().fit(X, y, sample_weight=w).predict([[0], [1]]).tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize("model", [ForestRegressor(), NeuralRegressor(epochs=99, l2=0)])
def test_stochastic_regressor_predicts_weighted_mean(model):
    y = np.arange(400) % 2 * 10.0
    model.fit(np.zeros((400, 1)), y, sample_weight=1 + 0.3 * y)
    assert model.predict([[0]])[0] == pytest.approx(8, abs=0.2)


def test_min_samples_leaf_ignores_class_weight():
    X, y = make_blobs(400, class_count=2, noise_std=3)
    tree = DecisionTree(class_weight={1: 30}, min_samples_leaf=12, prune=0).fit(X, y)
    assert tree.node_statistics_.row_counts.min() == 12


def test_tree_works_as_adaboost_base_estimator():
    (X, y), test_data = make_blobs(600, noise_std=1.5), make_blobs(2000, noise_std=1.5, seed=1)
    stump = DecisionTree(max_depth=1, max_branches=2)
    ensemble = AdaBoostClassifier(stump, n_estimators=30).fit(X, y)
    assert ensemble.score(*test_data) > stump.fit(X, y).score(*test_data) + 0.15


@each_classifier
@pytest.mark.parametrize("invalid_weight", [-1, np.nan, np.inf, 0])
def test_invalid_sample_weight_is_rejected(make_classifier, invalid_weight):
    with pytest.raises(InputError, match="sample_weight"):
        make_classifier().fit(
            *make_blobs(), sample_weight=np.append(invalid_weight, np.full(89, invalid_weight != 0))
        )


@pytest.mark.parametrize("script", ["logistic_regression", "decision_tree"])
def test_weight_option_matches_repeated_rows_in_training_and_scoring(cli, rng, script):
    table = pd.DataFrame({"x": rng.normal(size=300), "kind": rng.choice(list("abc"), 300)})
    table = table.assign(y=table.x**2 + (table.kind == "a"), n=rng.integers(4, size=300))
    table.to_csv("w.csv", index=False)
    table.loc[table.index.repeat(table.n)].drop(columns="n").to_csv("r.csv", index=False)
    weighted_report = cli(script, "--data w.csv --test w.csv --weight n --regression --json").report
    repeated_rows_report = cli(script, "--data r.csv --test r.csv --regression --json").report
    for name in "rmse", "mae", "r2", "baseline_rmse":
        assert weighted_report[name] == pytest.approx(repeated_rows_report[name], rel=1e-5)


@each_script
def test_weight_option_applies_to_classification_metrics(cli, write_table, rng, script):
    x, w = rng.normal(size=300), rng.uniform(500, 9000, 300)
    write_table(x=x, w=w, y=(y := (x + rng.normal(size=300) > 0).astype(int)))
    assert cli(script, "--data t.csv --weight w --save m.npz").status == 0
    report, loaded_model = cli(script, "--load m.npz --test t.csv --json").report, load("m.npz")
    predictions = loaded_model._compute_predictions(pd.DataFrame({"x": x}), {})
    positive_index = report["positive"]
    for name, metric, y_pred in [
        ("accuracy", metrics.accuracy_score, predictions.values),
        ("balanced_accuracy", metrics.balanced_accuracy_score, predictions.values),
        # Use the positive-class column: the other column may have float32 ties near 1.
        (
            "auc",
            metrics.roc_auc_score,
            predictions.scores[:, positive_index] * (1 if positive_index else -1),
        ),
    ]:
        assert report[name] == pytest.approx(metric(y, y_pred, sample_weight=w), abs=1e-6)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2], "line 3: the weight is negative"),
        ([None, 1], "line 2: the weight is missing"),
        ([0, 0], "all zero"),
    ],
)
def test_invalid_weight_in_file_is_rejected(cli, write_table, weights, message):
    write_table(x=[1, 2], w=weights, y=["a", "b"])
    assert message in cli("svm", "--data t.csv --weight w").error
