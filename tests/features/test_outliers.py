"""Outliers have a bounded effect on predictions, and their rows are reported."""

import numpy as np
import pandas as pd
import pytest
from model_cases import SCRIPTS
from scipy import sparse

from common import fit
from common.features.clipping import RangeClipper

pytestmark = pytest.mark.filterwarnings("ignore:column .* far outside")


def make_table(rng, row_count):
    table = pd.DataFrame(rng.normal(50, 10, (row_count, 3)).round(2), columns=list("abc"))
    return table.assign(y=3 * table.a + table.b + rng.normal(0, 5, row_count))


def compute_rmse(model, table):
    return np.sqrt(np.mean((model.predict(table) - table.y) ** 2))


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("neural_network", {}),
        ("neural_network", {"epochs": 50, "reduce": "pca"}),
        ("svm", {}),
        ("svm", {"kernel": "linear"}),
    ],
)
def test_outlier_has_bounded_effect(rng, script, options):
    model, new_rows = (
        fit(script, make_table(rng, 500), regression=True, **options),
        make_table(rng, 300),
    )
    predictions = [model.predict(new_rows[:1].assign(a=value))[0] for value in (1e4, 1e9, -1e9)]
    assert (
        predictions[0] == pytest.approx(predictions[1], rel=0.05)
        and np.abs(predictions).max() < 3 * new_rows.y.max()
    )
    new_rows.loc[7, "c"] = 999_999
    assert options.get("reduce") or compute_rmse(model, new_rows) < 9


def test_ridge_extrapolates_linearly(rng):
    model = fit("logistic_regression", make_table(rng, 500), regression=True)
    assert model.predict([[1e4, 50, 50]]) == pytest.approx(3e4, rel=0.05)


def test_sparse_and_dense_features_are_clipped_equally(rng):
    X = rng.normal(size=(40, 6)) * (rng.random((40, 6)) < 0.3)
    expected = np.clip(100 * X, 2 * X.min(0) - X.max(0), 2 * X.max(0) - X.min(0))
    assert np.allclose(RangeClipper().fit(X).transform(100 * X), expected)
    X_sparse = sparse.csr_array(X)
    assert np.allclose(RangeClipper().fit(X_sparse).transform(100 * X_sparse).toarray(), expected)


@pytest.mark.parametrize("script", [script for script in SCRIPTS if script != "naive_bayes"])
@pytest.mark.parametrize("outlier_area", [3e4, -1e6])
def test_log_target_bounds_every_prediction(rng, script, outlier_area):
    areas = rng.lognormal(7, 0.9, 300).round()
    table = pd.DataFrame({"area": areas, "y": 300 * areas**0.8 * rng.lognormal(0, 0.2, 300)})
    model = fit(script, table, regression=True, log_target=True, test_size=0)
    assert table.y.min() / 2.01 < model.predict([[outlier_area]])[0] < 2.01 * table.y.max()


@pytest.mark.parametrize("row_index", [0, 4320])
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"c": 999_999}, "'c' is far outside its training range"),
        ({"a": -500}, "'a' is far outside its training range"),
        ({"b": np.nan}, "'b' is missing"),
        (dict.fromkeys("abc", np.nan), "every column is missing or unknown"),
    ],
)
def test_single_out_of_distribution_row_is_reported_at_any_batch_size(
    cli, rng, row_index, overrides, message
):
    make_table(rng, 300).to_csv("t.csv", index=False)
    new_rows = make_table(rng, row_index + 1).clip(40, 60).assign(key="k")
    new_rows.loc[row_index, list(overrides)] = list(overrides.values())
    new_rows.to_csv("new.csv", index=False)
    result = cli("decision_tree", "--data t.csv --regression --predict new.csv")
    assert result.status == 0
    assert f"{message} in 1 of {row_index + 1:,} rows (row {row_index + 1})" in result.err


def test_missing_value_seen_in_training_emits_no_notice(cli, rng):
    for name in "t.csv", "new.csv":
        table = make_table(rng, 300)
        table.assign(b=table.b.mask(table.index % 9 == 0)).to_csv(name, index=False)
    result = cli("decision_tree", "--data t.csv --regression --predict new.csv")
    assert result.status == 0 and "missing" not in result.err
