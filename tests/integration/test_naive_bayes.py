import numpy as np
import pytest
from model_cases import make_blobs
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from decision_tree import DecisionTree
from naive_bayes import NaiveBayes
from random_forest import RandomForest

each_mode = pytest.mark.parametrize("mode", ["gaussian", "multinomial"])


@pytest.mark.parametrize("shape", [(100, 5), (9000, 200)])
def test_gaussian_matches_scikit_learn(shape):
    X, y = make_blobs(*shape, noise_std=2)
    expected = GaussianNB().fit(X, y).predict_proba(X)
    assert np.allclose(NaiveBayes().fit(X, y).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize(
    "params", [{"mode": "multinomial", "levels": 5}, {"categorical": range(4)}]
)
def test_categorical_likelihood_matches_scikit_learn(params):
    X, y = make_blobs(300, noise_std=2)
    X = X.clip(-2, 2).round()
    expected = CategoricalNB(alpha=0.5).fit(X + 2, y).predict_proba(X + 2)
    assert np.allclose(NaiveBayes(alpha=0.5, **params).fit(X, y).predict_proba(X), expected)


@each_mode
def test_probabilities_do_not_underflow_with_1000_features(mode):
    X, y = make_blobs(60, 1000)
    proba = NaiveBayes(mode=mode).fit(X, y).predict_proba(X + 50)
    assert np.isfinite(proba).all() and np.allclose(proba.sum(axis=1), 1)


@each_mode
def test_feature_missing_only_at_prediction_is_ignored(mode):
    X, y = make_blobs(noise_std=2)
    expected = NaiveBayes(mode=mode).fit(X[:, 1:], y).predict_proba(X[:, 1:])
    model = NaiveBayes(mode=mode).fit(X, y)
    X[:, 0] = np.nan
    assert np.allclose(model.predict_proba(X), expected)


@each_mode
def test_missingness_is_predictive(mode):
    y = np.arange(60) % 2
    X = np.where(y, np.nan, np.arange(60))[:, None]
    assert NaiveBayes(mode=mode).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    "model", [NaiveBayes(), NaiveBayes(mode="multinomial"), DecisionTree(), RandomForest()]
)
def test_predictions_are_invariant_to_feature_scale_and_offset(model):
    x, y = np.array([[0.0], [1], [10], [11]]), [0, 0, 1, 1]
    noise = np.array([[1e9], [-1e9], [1e9], [-1e9]])
    for X in x * 1e-7, x * 1e9, x + 1.7e9, np.hstack([x, noise]):
        assert list(model.fit(X, y).predict(X)) == y
