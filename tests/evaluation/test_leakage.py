"""Columns that leak the target, and the naive forecast."""

import numpy as np
import pandas as pd
import pytest

from common import fit

LEAK_FACTORIES = {
    "a multiple": lambda y, rng: (1.2 * y, y),
    "a noisy curve": lambda y, rng: (np.exp(y + rng.normal(0, 0.1, len(y))), y),
    "a category": lambda y, rng: (np.where(y > 1, "closed", "open"), y > 1),
    "missingness": lambda y, rng: (np.where(y > 1, rng.random(len(y)), np.nan), y > 1),
}


@pytest.mark.parametrize("make_leak", LEAK_FACTORIES.values(), ids=LEAK_FACTORIES)
def test_leak_is_flagged_and_strong_predictor_is_not(cli, write_table, rng, make_leak):
    signal = rng.normal(size=600)
    leaky_column, y = make_leak(signal + rng.normal(0, 0.5, 600), rng)
    write_table(cause=signal, late=leaky_column, y=y)
    command_line = "--data t.csv" + " --regression" * (y.dtype == float)
    assert cli("decision_tree", f"{command_line} --json").report["suspect_columns"] == ["late"]
    assert "'late' alone" in cli("compare", f"{command_line} --models logistic_regression").out
    assert "target leakage" not in cli("decision_tree", f"{command_line} --drop late").out


@pytest.mark.parametrize("seed", range(10))
def test_iris_petals_are_not_flagged(examples, tmp_path, seed):
    table = pd.read_csv(tmp_path / "iris.csv").sample(frac=1, random_state=seed)
    assert fit("naive_bayes", table, target="species").report["suspect_columns"] == []


@pytest.mark.parametrize("time_option", ["", "--time year,month"])
def test_naive_forecast_repeats_last_season_per_series(cli, write_table, rng, time_option):
    months = pd.date_range("2010-01-01", periods=120, freq="MS").repeat(12)
    city_indices = np.tile(np.arange(12), 120)
    y = 100 * rng.random((12, 12))[city_indices, months.month - 1] + rng.normal(size=1440)
    time_columns = {"year": months.year, "month": months.month} if time_option else {"date": months}
    write_table(**time_columns, city=[f"c{city_index}" for city_index in city_indices], y=y)
    command_line = f"--data t.csv --regression --no_lags {time_option}"
    report, yearly_targets = (
        cli("logistic_regression", f"{command_line} --json").report,
        y.reshape(10, -1),
    )
    errors = yearly_targets[8:] - yearly_targets[7]
    assert report["naive_rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert report["naive_mae"] == pytest.approx(np.abs(errors).mean())
    assert "loses to the naive forecast" in cli("logistic_regression", command_line).out
    assert "loses to" in cli("compare", f"{command_line} --models logistic_regression").out


def test_naive_forecast_of_business_days_repeats_five_steps(cli, write_table, rng):
    y = np.append(np.linspace(0, 100, 400), 100 + rng.normal(size=100).cumsum())
    write_table(date=pd.bdate_range("2020-01-01", periods=500), y=y)
    report = cli("decision_tree", "--data t.csv --regression --json").report
    naive_forecast = np.resize(y[395:400], 100)
    assert report["naive_mae"] == pytest.approx(np.abs(y[400:] - naive_forecast).mean())
    shuffled_report = cli("decision_tree", "--data t.csv --regression --time none --json").report
    assert "naive_mae" not in shuffled_report


def test_no_warning_when_model_outperforms_naive_forecast(cli, examples):
    stdout = cli("logistic_regression", "--data sales.csv --target sold --regression --cv 3").out
    assert "naive forecast" in stdout and "loses" not in stdout
