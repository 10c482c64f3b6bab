"""Network training on rare sparse inputs and after early stopping."""

import numpy as np
import pytest
from scipy import sparse

from common.optim import input_scales
from neural_network import NeuralRegressor


def make_ratings(rng, item_count, row_count=6000):
    """Return one-hot users and items, and a target with effect std 0.4 and noise std 1."""
    column_indices = np.column_stack(
        [rng.integers(300, size=row_count), 300 + rng.zipf(1.1, row_count) % item_count]
    )
    X = sparse.csr_array(
        (np.ones(2 * row_count), column_indices.ravel(), 2 * np.arange(row_count + 1)),
        shape=(row_count, 300 + item_count),
    )
    return X, X @ rng.normal(0, 0.4, X.shape[1]) + rng.normal(size=row_count)


@pytest.mark.parametrize("item_count", [4000, 20_000])
def test_network_does_not_diverge_on_rare_inputs(rng, item_count):
    X, y = make_ratings(rng, item_count)
    model = NeuralRegressor().fit(X[:5000], y[:5000])
    assert model.score(X[5000:], y[5000:]) > -0.1 and max(model.history_["loss"]) < 1
    assert np.abs(model.network_.parameters).max() < input_scales.MAX_SCALE


def test_degraded_weights_after_early_stopping_are_discarded(rng, monkeypatch):
    X = rng.normal(size=(600, 3))
    original_backpropagate = NeuralRegressor.backpropagate

    def backpropagate_wrong_targets(self, network, x, t, *args):
        return original_backpropagate(self, network, x, t + 50 * hasattr(self, "held_out_"), *args)

    monkeypatch.setattr(NeuralRegressor, "backpropagate", backpropagate_wrong_targets)
    model = NeuralRegressor().fit(X, X[:, 0])
    assert max(model.history_["loss"]) > 100 and model.score(X, X[:, 0]) > 0.9
