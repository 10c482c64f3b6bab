"""Estimators and kernel products on sparse matrices."""

import numpy as np
import pytest
from model_cases import make_blobs
from scipy.sparse import csr_array, random_array
from sklearn.naive_bayes import MultinomialNB

from common.kernels.points import Points
from logistic_regression import LinearRegression, LogisticRegression
from naive_bayes import NaiveBayes
from neural_network import NeuralNetwork
from svm import LSSVM


@pytest.mark.parametrize("mode", ["gaussian", "multinomial"])
def test_naive_bayes_treats_sparse_columns_as_counts(rng, mode):
    X, y = csr_array(rng.poisson(0.1, (200, 50))), np.arange(200) % 3
    expected = MultinomialNB().fit(X, y).predict_proba(X)
    assert np.allclose(NaiveBayes(mode=mode).fit(X, y).predict_proba(X), expected)
    assert np.allclose(NaiveBayes(counts=range(50)).fit(X.toarray(), y).predict_proba(X), expected)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LogisticRegression(epochs=3),
        LSSVM(),
        LSSVM(kernel="poly"),
        LinearRegression(),
    ],
)
@pytest.mark.parametrize("column_count", [300, 1600])
def test_sparse_and_dense_inputs_give_equal_outputs(model, column_count):
    X = random_array((200, column_count), density=0.01, format="csr", random_state=0)
    y = np.arange(200) % 3
    compute_outputs = getattr(model, "class_scores", model.predict)
    model.fit(X.toarray(), y)
    expected = compute_outputs(X.toarray())
    assert np.allclose(compute_outputs(X), expected, atol=1e-4)
    model.fit(X, y)
    assert np.allclose(compute_outputs(X), expected, atol=0.01)


@pytest.mark.parametrize("dense_column_count", [0, 3, 400])
@pytest.mark.parametrize("row_count", [1, 300])
def test_sparse_dot_product_is_exact_for_any_dense_column_count(rng, dense_column_count, row_count):
    densities = np.where(rng.permutation(400) < dense_column_count, 0.9, 0.002)
    X, Z = (rng.normal(size=(n, 400)) * (rng.random((n, 400)) < densities) for n in (20, row_count))
    x_points, z_points = (Points(csr_array(values), np.zeros(400)) for values in (X, Z))
    assert np.allclose(x_points.dot(z_points), X @ Z.T)
    assert np.array_equal(z_points.values.toarray(), Z)


def test_network_scores_match_on_sparse_and_dense_input():
    X, y = make_blobs(column_count=300)
    X[X < 1.2] = 0
    dense_model, sparse_model = (
        NeuralNetwork(hidden=(8,), epochs=20, dropout=0.2).fit(x, y) for x in (X, csr_array(X))
    )
    assert np.allclose(
        sparse_model.class_scores(csr_array(X)), dense_model.class_scores(X), atol=1e-3
    )
