"""Duplicate rows are grouped in every split; rows that match by chance are not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import SCRIPTS
from scipy.special import expit

from common import fit
from common.data.dataset import Dataset
from common.data.schema import Schema, make_numbered_columns
from common.data.splitting.duplicates import find_duplicate_groups
from common.data.splitting.splitter import Splitter
from random_forest import ForestRegressor
from svm import LSSVMRegressor

REGRESSORS = [script for script in SCRIPTS if script != "naive_bayes"]
given_seed = given(seed=st.integers(0, 10**6))


def make_dataset(X, y):
    classes = None if y.dtype.kind == "f" else np.unique(y).tolist()
    return Dataset(X, y, Schema(make_numbered_columns(X.shape[1]), classes=classes))


def make_table(rng, row_count, is_discrete=False):
    """Return features a, b, c and a target with unit noise."""
    shape = row_count, 3
    X = rng.integers(-4, 4, shape) / 2 if is_discrete else rng.normal(size=shape).round(3)
    return pd.DataFrame(X, columns=list("abc")).assign(y=X[:, 0] + rng.normal(size=row_count))


def duplicate_rows(table, rng):
    return pd.concat([table, table], ignore_index=True).sample(frac=1, random_state=rng)


@pytest.mark.parametrize("split_attribute", [None, "groups", "times"])
@given_seed
def test_duplicates_never_span_train_and_test(split_attribute, seed):
    rng = np.random.default_rng(seed)
    source_indices = rng.integers(300, size=400)
    data = make_dataset(
        rng.normal(size=(300, 2))[source_indices], rng.integers(2, size=300)[source_indices]
    )
    if split_attribute:
        setattr(data, split_attribute, rng.integers(40, size=400))
    splitter = Splitter(seed)
    outer_splits = [splitter.make_holdout(data, 0.2), *splitter.make_folds(data)]
    for train_indices, test_indices in [
        *outer_splits,
        splitter.make_validation_split(data),
        *splitter.make_inner_folds(data),
    ]:
        assert (
            len(train_indices)
            and len(test_indices)
            and not set(source_indices[train_indices]) & set(source_indices[test_indices])
        )


@pytest.mark.parametrize("copy_count", [2, 3])
@pytest.mark.parametrize("level_count", [10, 1000])
@given_seed
def test_replicated_table_is_grouped_by_features_only(copy_count, level_count, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(level_count, size=(400, 3)), rng.integers(2, size=400)
    groups = find_duplicate_groups(
        make_dataset(np.tile(X, (copy_count, 1)), np.tile(y, copy_count))
    )
    assert np.mean(groups[:400] == groups[-400:]) > 0.9
    unique_indices, counts = np.unique(X, axis=0, return_inverse=True, return_counts=True)[1:]
    for unique_index in np.flatnonzero(counts == 2):  # whether or not their targets agree
        assert len(set(groups[:400][unique_indices.ravel() == unique_index])) == 1


@pytest.mark.parametrize("level_count", [2, 5, 8])
@pytest.mark.parametrize("noise", [0, 0.3])
@given_seed
def test_rows_that_match_by_chance_are_not_grouped(level_count, noise, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(level_count, size=(600, 3))
    y = (X.sum(axis=1) + (rng.random(600) < noise)) % 2
    assert find_duplicate_groups(make_dataset(X, y)) is None


@pytest.mark.parametrize(("product_count", "noise"), [(200, 1.0), (20, 0.0)])
@given_seed
def test_repeated_entity_attributes_are_not_duplicates(product_count, noise, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(product_count, 4))[rng.integers(product_count, size=800)]
    assert find_duplicate_groups(make_dataset(X, X[:, 0] + noise * rng.normal(size=800))) is None


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("is_discrete", [False, True])
def test_duplicating_rows_does_not_inflate_classification_scores(rng, script, is_discrete):
    table = make_table(rng, 300, is_discrete)
    table["y"] = table.y + rng.normal(size=300) > 0
    original_report, duplicated_report = (
        fit(script, training_table, cv=3).report
        for training_table in (table, duplicate_rows(table, rng))
    )
    assert (
        duplicated_report["log_loss"] > original_report["log_loss"] - 0.06
        and duplicated_report["auc"] < original_report["auc"] + 0.1
    )
    assert duplicated_report["log_loss"] < 0.8  # calibration on duplicates would be overconfident
    assert original_report["duplicate_rows"] < 10 and duplicated_report["duplicate_rows"] >= 280


@pytest.mark.parametrize("script", REGRESSORS)
@pytest.mark.parametrize("is_discrete", [False, True])
def test_duplicating_rows_does_not_reduce_rmse_or_interval_width(rng, script, is_discrete):
    table, test_table = make_table(rng, 600, is_discrete), make_table(rng, 2000, is_discrete)
    original_model, duplicated_model = (
        fit(script, training_table, regression=True, cv=2)
        for training_table in (table, duplicate_rows(table, rng))
    )
    assert duplicated_model.report["rmse"] > 0.85 * original_model.report["rmse"]
    original_intervals, duplicated_intervals = (
        original_model.predict_interval(test_table),
        duplicated_model.predict_interval(test_table),
    )
    assert np.diff(duplicated_intervals).mean() > 0.85 * np.diff(original_intervals).mean()
    assert test_table.y.between(*duplicated_intervals.T).mean() == pytest.approx(0.9, abs=0.08)


@pytest.mark.parametrize("sampling", ["drawn with replacement", "repeated"])
def test_oversampling_does_not_inflate_auc(cli, rng, sampling):
    table = make_table(rng, 800)
    table["y"] = (rng.random(800) < expit(table.a - 2)).astype(int)
    minority_rows = table[table.y == 1]
    extra_rows = (
        [minority_rows] * 5
        if sampling == "repeated"
        else [minority_rows.sample(600, replace=True, random_state=rng)]
    )
    pd.concat([table, *extra_rows]).to_csv("t.csv", index=False)
    arguments = "--data t.csv --models logistic_regression,random_forest,svm --cv 3"
    report = cli("compare", f"{arguments} --json").report
    assert max(entry["metrics"]["auc"] for entry in report["models"]) < 0.85  # Bayes AUC: 0.75
    assert report["best"] != "random_forest"
    result = cli("compare", "--data t.csv --models naive_bayes")
    assert result.status == 0 and "duplicate row(s)" in result.out


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_duplicate_images_do_not_inflate_accuracy(cli, rng, dtype):
    images, y = rng.integers(256, size=(200, 8, 8)).astype(dtype), rng.integers(2, size=200)
    np.savez("t.npz", x=np.tile(images, (2, 1, 1)), y=np.tile(y, 2))
    report = cli("svm", "--data t.npz --cv 3 --json").report
    assert report["duplicate_rows"] == 200 and report["accuracy"] < 0.65


def test_duplicated_panel_is_split_by_time(read_table, rng):
    index = pd.MultiIndex.from_product([pd.date_range("2024-01-01", periods=30), list("abcde")])
    table = index.to_frame(False, ["date", "shop"]).assign(y=rng.normal(size=150))
    assert (
        read_table(duplicate_rows(table, rng).to_csv(index=False), "regress").split_type == "time"
    )


@pytest.mark.parametrize(
    "model", [ForestRegressor(n_estimators=30), LSSVMRegressor(C="auto", gamma=9)]
)
def test_out_of_bag_and_leave_one_out_respect_groups(rng, model):
    X, y = np.tile(rng.normal(size=(150, 3)), (2, 1)), np.tile(rng.normal(size=150), 2)
    correlations = []
    for groups in None, np.tile(np.arange(150), 2):
        out_of_fold = model.fit(X, y, groups=groups).held_out_
        correlations.append(
            np.corrcoef(out_of_fold.outputs[:, 0], y[out_of_fold.row_indices])[0, 1]
        )
    assert correlations[0] > 0.7 and correlations[1] < 0.35


def test_frequent_row_is_not_grouped_but_oversampled_minority_rows_are(rng):
    X = rng.normal(size=(300, 3))
    source_indices = np.concatenate([np.arange(300), np.full(100, 9), np.arange(4).repeat(70)])
    groups = find_duplicate_groups(make_dataset(X[source_indices], source_indices < 4))
    assert (
        len(set(groups[source_indices == 9])) == 101 and len(set(groups[source_indices < 4])) == 4
    )
