"""Automatic selection of the forest's `min_samples_split`."""

import numpy as np
import pytest

from random_forest import ForestRegressor, RandomForest


@pytest.mark.parametrize("has_split", [False, True])
def test_node_size_increases_with_target_noise(rng, has_split):
    X = rng.uniform(-1, 1, (3000, 2))
    signal, split = np.sin(4 * X).prod(axis=1), (np.arange(2000), np.arange(2000, 3000))
    noiseless_forest, noisy_forest = (
        ForestRegressor(n_estimators=20).fit(X, y, split=split if has_split else None)
        for y in (signal, signal + rng.normal(0, 2, 3000))
    )
    assert noiseless_forest.min_samples_split_ <= 5 and noisy_forest.min_samples_split_ >= 40


def test_explicit_node_size_is_used(rng):
    X, y = rng.normal(size=(2, 300, 1))
    forest = ForestRegressor(n_estimators=5, min_samples_split=301).fit(X, y[:, 0])
    assert np.ptp(forest.predict(X)) == 0 and forest.chosen_params() == {"min_samples_split": 301}


def test_rare_pure_class_is_recalled_among_noisy_labels(rng):
    x, y = np.linspace(0, 1, 3000)[:, None], rng.integers(2, size=3000)
    y[1500:1515] = 2
    assert (RandomForest().fit(x, y).predict(x[1503:1512]) == 2).all()
