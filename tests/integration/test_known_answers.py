"""Default hyperparameters on synthetic datasets that expose silent accuracy losses."""

import numpy as np
import pytest
import table_cases as cases
from scipy import stats
from sklearn import linear_model
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from table_cases import compute_recall

from decision_tree import DecisionTree, TreeRegressor
from logistic_regression import LogisticRegression
from naive_bayes import NaiveBayes
from neural_network import NeuralNetwork
from random_forest import RandomForest
from svm import LSSVM

each_tree_model = pytest.mark.parametrize("model_class", [DecisionTree, RandomForest])


def make_exact_logistic_regression():
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10)


@each_tree_model
def test_trees_isolate_extreme_tail_of_feature(model_class, rng):
    X, y, *test_data = cases.make_rare_tail(rng)
    assert compute_recall(model_class().fit(X, y), *test_data) >= 0.95


@each_tree_model
def test_trees_isolate_rare_sentinel_value(model_class, rng):
    x = np.append(np.full(20, -99999), rng.normal(size=19_980))
    fitted_model = model_class().fit(x[:, None], x == -99999)
    assert fitted_model.predict_proba([[-99999], [x[20:].min()]])[:, 1].tolist() == [1, 0]


@pytest.mark.parametrize("model_class", [DecisionTree, RandomForest, NaiveBayes])
def test_informative_feature_with_800_categories_is_learned(model_class, rng):
    X, y, *test_data = cases.make_many_categories(rng)
    assert model_class(categorical=[0]).fit(X, y).score(*test_data) >= 0.98


@pytest.mark.parametrize(
    ("model_class", "max_regret"), [(DecisionTree, 0.036), (RandomForest, 0.027)]
)
def test_irrelevant_categories_do_not_reduce_accuracy(model_class, max_regret, rng):
    """Regret is the Bayes rule's accuracy minus the model's, on the same test rows."""
    regrets = []
    for _ in range(3):
        X, y, X_test, y_test = cases.make_noise_categories(rng)
        bayes_accuracy = np.mean((X_test[:, 3] + X_test[:, 4] > 0) == y_test)
        regrets.append(
            bayes_accuracy - model_class(categorical=[0, 1, 2]).fit(X, y).score(X_test, y_test)
        )
    assert np.mean(regrets) <= max_regret


def test_tree_prunes_splits_on_noise_categories(rng):
    X = np.column_stack([rng.integers(2, size=2000), rng.integers(200, size=(2000, 2))])
    tree = DecisionTree(categorical=[0, 1, 2]).fit(X, X[:, 0] ^ (rng.random(2000) < 0.2))
    assert len(tree.rules()) == 2


def test_stump_ignores_irrelevant_categories_with_gini_or_class_weights(rng):
    X = np.column_stack([rng.integers(100, size=4000), rng.normal(size=4000)])
    y = X[:, 1] + 3 * rng.normal(size=4000) > 5
    for params in {"criterion": "gini"}, {"class_weight": "balanced"}:
        stump = DecisionTree(categorical=[0], max_depth=1, prune=0, **params).fit(X, y)
        assert stump.feature_importances_[1] == 1


def test_regression_tree_prunes_split_on_irrelevant_categories(rng):
    X = rng.integers(200, size=(2000, 1))
    assert len(TreeRegressor(categorical=[0]).fit(X, rng.normal(size=2000)).rules()) == 1


def test_balanced_class_weight_raises_forest_minority_recall(rng):
    X, y, *_ = cases.make_imbalanced_classes(rng)
    X_positive = rng.normal(loc=[1, 1, 0, 0], size=(4000, 4))
    forests = [
        RandomForest(),
        RandomForest(class_weight="balanced"),
        RandomForestClassifier(30, class_weight="balanced", min_samples_split=8, random_state=0),
    ]
    unweighted_recall, balanced_recall, reference_recall = (
        forest.fit(X, y).predict(X_positive).mean() for forest in forests
    )
    assert balanced_recall > unweighted_recall + 0.13
    assert balanced_recall > reference_recall - 0.13


def test_naive_bayes_classifies_sparse_binary_features(rng):
    X, y, *test_data = cases.make_sparse_flags(rng)
    assert NaiveBayes().fit(X, y).score(*test_data) > 0.88


@pytest.mark.parametrize("script", ["logistic_regression", "neural_network"])
def test_difference_of_collinear_features_is_learned(cli, rng, script):
    """The network matches the Bayes rule; logistic regression matches its L2-penalized optimum."""
    X, y, X_test, y_test = cases.make_collinear_features(rng)
    np.savez("t.npz", x_train=X, y_train=y, x_test=X_test, y_test=y_test)
    if script == "logistic_regression":
        reference = make_pipeline(StandardScaler(), make_exact_logistic_regression()).fit(X, y)
        expected = reference.score(X_test, y_test)
    else:
        expected = np.mean((X_test[:, 1] > X_test[:, 0]) == y_test)
    assert cli(script, "--data t.npz --json").report["accuracy"] > expected - 0.005


@pytest.mark.parametrize("model_class", [LogisticRegression, NeuralNetwork])
def test_rare_class_recall_matches_exact_logistic_regression(model_class, rng):
    """The positive class is the top 0.1% of feature 0."""
    X, y, *_ = cases.make_rare_class(rng)
    X_positive = rng.normal(size=(2000, X.shape[1]))
    X_positive[:, 0] = stats.norm.isf(0.001 * rng.random(2000))
    reference_recall = make_exact_logistic_regression().fit(X, y).predict(X_positive).mean()
    fitted_model = model_class().fit(X, y)
    assert fitted_model.predict(X_positive).mean() >= reference_recall - 0.005 > 0.4
    if model_class is LogisticRegression:
        assert fitted_model.predict_proba(X)[:, 1].sum() == pytest.approx(y.sum(), rel=2e-3)


def test_svm_default_tol_reaches_converged_recall(monkeypatch, rng):
    """With 20 positives in 4,000 rows, the iterative solver agrees with the direct solver."""
    y, class_mean = np.arange(4000) < 20, np.repeat([1.8, 0], 3)
    X = rng.normal(size=(4000, 6)) + y[:, None] * class_mean
    X_positive = rng.normal(class_mean, size=(2000, 6))

    def fit_and_predict(max_direct_size):
        monkeypatch.setattr("svm.MAX_DIRECT_SIZE", max_direct_size)
        return LSSVM(class_weight="balanced").fit(X, y).predict(X_positive)

    iterative_predictions, direct_predictions = fit_and_predict(0), fit_and_predict(len(y))
    assert iterative_predictions.mean() == pytest.approx(direct_predictions.mean(), abs=0.02)
    assert np.mean(iterative_predictions != direct_predictions) < 0.04
