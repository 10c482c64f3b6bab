import multiprocessing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import make_blobs, save_and_load
from scipy import stats
from sklearn.ensemble import RandomForestClassifier

from common.trees.statistics import make_root_level
from random_forest import ForestRegressor, RandomForest


def test_forest_finds_only_nonconstant_feature():
    X, y = np.zeros((40, 100)), np.arange(40) % 2
    X[:, 57] = y
    forest = RandomForest(n_estimators=5, max_features=1).fit(X, y)
    assert np.array_equal(forest.predict_proba(X)[:, 1], y) and forest.feature_importances_[57] == 1


def test_forest_resamples_features_when_candidates_are_constant():
    X, y = np.tile(np.eye(30), (20, 1)), np.tile(np.arange(30) % 3, 20)
    proba = RandomForest(n_estimators=4, max_features=1, workers=1).fit(X, y).predict_proba(X)
    assert np.array_equal(proba, np.eye(3)[y])


@given(seed=st.integers(0, 999), sample_size=st.integers(50, 200))
def test_level_sample_preserves_class_totals(seed, sample_size):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, 4000, p=[0.8, 0.195, 0.005])
    level = make_root_level(
        RandomForest().encode_training_features(rng.random((4000, 1))), y, np.ones((2, 4000), int)
    )
    sample, class_counts = level.sample_rows(sample_size, rng), np.bincount(y)
    assert len(sample.row_indices) < 1500 and np.array_equal(sample.y, y[sample.row_indices])
    assert (
        np.allclose(sample.totals.T, class_counts, rtol=0.6)
        and (sample.totals[2] == class_counts[2]).all()
    )


def test_each_node_samples_features_independently():
    X, y = make_blobs(300, noise_std=0.1)
    forest = RandomForest(n_estimators=40, max_features=1, max_depth=1).fit(X, y)
    assert set(forest.nodes_.feature[forest.nodes_.roots]) == {0, 1, 2, 3}


def test_bootstrap_leaves_one_over_e_of_rows_out_of_bag():
    oob_count = len(RandomForest(n_estimators=1).fit(*make_blobs(3000)).held_out_.row_indices)
    assert oob_count / 3000 == pytest.approx(1 / np.e, abs=0.03)


def test_oob_accuracy_matches_test_accuracy():
    X, y = make_blobs(2000, noise_std=2.5)
    forest = RandomForest(n_estimators=40, min_samples_split=2).fit(X, y)
    assert forest.score(X, y) > 0.99
    assert forest.oob_score_ == pytest.approx(
        forest.score(*make_blobs(4000, noise_std=2.5, seed=1)), abs=0.04
    )


@pytest.mark.parametrize(
    "start_method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_forest_is_independent_of_worker_count(start_method):
    X, y = make_blobs(20_000, noise_std=2)
    original_method = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(start_method, force=True)
    try:
        forests = [
            RandomForest(n_estimators=24, max_depth=3, workers=worker_count).fit(X, y)
            for worker_count in (1, 2, 3)
        ]
    finally:
        multiprocessing.set_start_method(original_method, force=True)
    for forest in forests[1:]:
        assert np.array_equal(forest.nodes_.thresholds, forests[0].nodes_.thresholds)
        assert np.array_equal(forest.predict_proba(X), forests[0].predict_proba(X))
    nodes = forests[0].nodes_
    tree_predictions = {
        nodes.outcomes[
            nodes.outcome[nodes.find_leaves(X, np.arange(50), np.full(50, root))]
        ].tobytes()
        for root in nodes.roots
    }
    assert len(tree_predictions) == 24


def test_oob_r2_matches_test_r2():
    X = np.random.default_rng(0).normal(size=(6000, 4))
    y = X[:, 0] * X[:, 1] + X[:, 3]
    forest = ForestRegressor(n_estimators=40).fit(X[:3000, :3], y[:3000])
    assert forest.oob_score_ == pytest.approx(forest.score(X[3000:, :3], y[3000:]), abs=0.05)


def test_oob_accuracy_is_unbiased_with_class_weights():
    X, y = make_blobs(12_000, class_count=2, noise_std=3)
    mask = (y == 0) | (np.arange(len(y)) % 16 == 1)
    X, y = X[mask], y[mask]
    forest = RandomForest(class_weight="balanced", min_samples_leaf=20).fit(X[:3000], y[:3000])
    assert forest.oob_score_ == pytest.approx(forest.score(X[3000:], y[3000:]), abs=0.025)


def test_saved_forest_with_many_classes_uses_under_8_bytes_per_node(tmp_path):
    X = np.random.default_rng(0).normal(size=(4000, 5))
    forest = RandomForest(n_estimators=6).fit(X, np.arange(4000) % 2000)
    assert np.array_equal(save_and_load(forest, tmp_path).predict(X), forest.predict(X))
    assert (tmp_path / "stored.npz").stat().st_size < 8 * len(forest.nodes_.feature)


def test_min_samples_split_limits_node_count():
    X, y = make_blobs(2000, noise_std=2.5)
    node_counts = [
        len(
            RandomForest(n_estimators=3, min_samples_split=min_samples_split)
            .fit(X, y)
            .nodes_.feature
        )
        for min_samples_split in (2, 8, 100, 2001)
    ]
    assert node_counts[0] > node_counts[1] > node_counts[2] > node_counts[3] == 3


def test_rare_class_recall_matches_scikit_learn(rng):
    """The positive class is the top 0.15% of feature 0; the other four features are noise."""
    X, X_test = rng.normal(size=(20_000, 5)), rng.normal(size=(1000, 5))
    X_test[:, 0] = stats.norm.isf(0.0015 * rng.random(1000))
    y = X[:, 0] > stats.norm.isf(0.0015)
    reference_recall = RandomForestClassifier(random_state=0).fit(X, y).predict(X_test).mean()
    tolerance = 1 / y.sum()  # the recall that one positive training row accounts for
    assert RandomForest().fit(X, y).predict(X_test).mean() >= reference_recall - tolerance


def test_predictions_are_independent_of_dtype_and_batch_size():
    """The training values differ by about 1e-6, so float32 cannot represent the thresholds."""
    rng = np.random.default_rng(0)
    X = 1 + rng.normal(size=(300, 2)) * 1e-6
    forest = RandomForest(n_estimators=45, workers=1).fit(X, rng.integers(3, size=300))
    X_test = (1 + rng.normal(size=(9000, 2)) * 1e-6).astype(np.float32)
    batch_proba = forest.predict_proba(X_test)
    assert np.array_equal(batch_proba, forest.predict_proba(X_test.astype(float)))
    assert np.array_equal(batch_proba[:1], forest.predict_proba(X_test[:1]))
