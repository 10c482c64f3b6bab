"""Prediction intervals, the log transform and the lower bound on predictions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import SCRIPTS

from common import fit
from common.data.dataset import Dataset
from common.errors import InputError
from common.inference.intervals import ConformalIntervals
from common.inference.target_transform import TargetTransform
from common.tasks.metrics import Predictions
from common.tasks.task import REGRESSION


def fit_intervals(errors):
    data = Dataset.from_arrays(np.zeros((len(errors), 1)), errors, REGRESSION)
    return ConformalIntervals.fit(
        data, Predictions.from_values(np.zeros(len(errors))), TargetTransform()
    ), data


@pytest.mark.parametrize("distribution", ["normal", "exponential", "lognormal"])
@pytest.mark.parametrize("row_count", [19, 99, 999])
def test_mean_coverage_matches_level_for_any_distribution(rng, distribution, row_count):
    sample_errors, coverages = getattr(rng, distribution), []
    for _ in range(8000 // row_count + 30):
        intervals, data = fit_intervals(sample_errors(size=row_count) - 0.7)
        lower, upper = intervals.predict(data, Predictions.from_values(np.zeros(row_count)), 0.9)[0]
        errors = sample_errors(size=2000) - 0.7
        coverages.append(np.mean((lower <= errors) & (errors <= upper)))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.02)


@given(seed=st.integers(0, 999), sign=st.sampled_from([-1, 1]))
def test_skewed_errors_give_narrower_asymmetric_interval(seed, sign):
    errors = sign * (np.random.default_rng(seed).exponential(size=2000) - 0.3)
    intervals, data = fit_intervals(errors)
    bounds = intervals.predict(data, Predictions.from_values(np.zeros(2000)), 0.9)[0]
    assert sign * bounds.sum() > 1 and np.ptp(bounds) < 1.5 * np.quantile(np.abs(errors), 0.9)


def make_stores(rng, row_count):
    store_means = np.geomspace(10, 2000, 20)[store_indices := rng.integers(20, size=row_count)]
    table = pd.DataFrame({"store": [f"S{store_index}" for store_index in store_indices]})
    return table.assign(y=store_means * rng.lognormal(0, 0.15, row_count)), store_indices // 5


def make_zero_inflated_table(rng, row_count):
    x = rng.normal(size=row_count)
    is_buyer = rng.random(row_count) < 1 / (1 + np.exp(1.8 - 1.5 * x))
    return pd.DataFrame({"a": x, "y": is_buyer * rng.lognormal(5, 0.5, row_count)}), x > 1


def make_noisy_sensor(rng, row_count):
    """Return a table whose `sensor` column affects the noise variance but not the mean."""
    x, is_old = rng.normal(size=row_count), rng.random(row_count) < 0.3
    noise = np.where(is_old, 3, 0.5) * rng.normal(size=row_count)
    return pd.DataFrame({"x": x, "sensor": np.where(is_old, "old", "new"), "y": x + noise}), is_old


@pytest.mark.parametrize("make_table", [make_stores, make_zero_inflated_table, make_noisy_sensor])
@pytest.mark.parametrize("script", ["logistic_regression", "decision_tree", "neural_network"])
def test_coverage_holds_within_subgroups(rng, script, make_table):
    model = fit(script, make_table(rng, 2000)[0], regression=True, test_size=0)
    test_table, subgroups = make_table(rng, 8000)
    is_covered = test_table.y.between(*model.predict_interval(test_table).T)
    assert is_covered.groupby(subgroups).mean().min() > 0.78  # a fixed width gives 0.55 to 0.72
    assert 0.86 < is_covered.mean() < 0.96  # tied errors, as at zero, can only raise coverage


@pytest.mark.parametrize("small_target", [0.01, 1e-9])
def test_log_offset_is_robust_to_one_near_zero_target(rng, small_target):
    table = make_zero_inflated_table(rng, 1500)[0]
    prediction_sums = [
        fit("logistic_regression", training_table, regression=True, log_target=True)
        .predict(table)
        .sum()
        for training_table in (
            table,
            table.assign(y=table.y.mask(table.index == table.y.idxmin(), small_target)),
        )
    ]
    assert prediction_sums[1] == pytest.approx(prediction_sums[0], rel=0.03)


@pytest.fixture
def prices(write_table, rng):
    for name, row_count in ("t.csv", 800), ("new.csv", 2000):
        sizes = rng.normal(size=row_count)
        write_table(name, size=sizes, y=np.exp(5 + sizes + rng.normal(0, 0.3, row_count)))


@pytest.mark.parametrize("script", [script for script in SCRIPTS if script != "naive_bayes"])
def test_log_target_intervals_cover_and_scale_with_value(cli, prices, script):
    command_line = (
        "--data t.csv --regression --log_target --interval 0.8 --test new.csv --scored s.csv"
    )
    report, scored_table = cli(script, f"{command_line} --json").report, pd.read_csv("s.csv")
    assert (
        report["coverage"]
        == scored_table.truth.between(scored_table.lower, scored_table.upper).mean()
    )
    assert report["coverage"] == pytest.approx(0.8, abs=0.05)
    assert (
        np.corrcoef(
            np.log(scored_table.upper - scored_table.lower), np.log(scored_table.prediction)
        )[0, 1]
        > 0.8
    )
    assert np.median(scored_table.prediction / scored_table.truth) == pytest.approx(1, abs=0.05)


def test_loaded_blend_gives_intervals_at_new_level(cli, write_table, rng):
    for name in "t.csv", "new.csv":  # ridge misses the step, and the tree the linear terms
        X = rng.normal(size=(9, 3000))
        y = X[1:].sum(axis=0) + 4 * (np.abs(X[0]) > 0.7) + rng.normal(size=3000)
        write_table(name, **dict(zip("abcdefghi", X)), y=y)
    command_line = "--data t.csv --regression --models logistic_regression,decision_tree --cv 3"
    report = cli("compare", f"{command_line} --interval 0.5 --save m.npz --json").report
    assert report["used"] == "blend" and report["coverage"] == pytest.approx(0.5, abs=0.05)
    loaded_report = cli("compare", "--load m.npz --test new.csv --interval 0.9 --json").report
    assert loaded_report["coverage"] == pytest.approx(0.9, abs=0.03)


def test_nonnegative_target_has_nonnegative_predictions(prices, tmp_path):
    table = pd.read_csv(tmp_path / "t.csv")
    model = fit("logistic_regression", table, regression=True)
    assert model.predict(table).min() == 0 == model.predict_interval(table).min()
    signed_table = table.assign(y=table.y - table.y.min() - 1)
    assert fit("logistic_regression", signed_table, regression=True).predict(table).min() < -1


def test_log_target_accepts_zeros_and_rejects_negatives(rng):
    x = rng.normal(size=300)
    table = pd.DataFrame({"x": x, "y": np.rint(np.expm1(2 + x).clip(0))})
    model = fit("logistic_regression", table, regression=True, log_target=True)
    assert table.y.min() == 0 and model.predict([[1.0]]) == pytest.approx(np.expm1(3), rel=0.05)
    with pytest.raises(InputError, match="the minimum is -1"):
        fit("svm", table.assign(y=table.y - 1), regression=True, log_target=True)


def test_interval_is_rejected_for_insufficient_rows_or_classification(cli, write_table):
    write_table(x=[1, 5, 3, 4, 2, 9, 7, 7], y=[1, 5, 2, 7, 2, 8, 6, 7])
    command_line = "--data t.csv --interval 0.9"
    assert "needs more training rows" in cli("decision_tree", f"{command_line} --regression").error
    assert "needs --regression" in cli("decision_tree", command_line).error
