"""Smoothing compared with pandas; base forecasts and lag features on synthetic series."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from series_cases import make_panel

from common.data.series.future import make_future_rows
from common.data.series.history import History, find_same_phase
from common.features.lags import LagFeatures
from common.features.smoothing import compute_exponential_mean, compute_moving_mean

values_with_missing = st.lists(st.floats(-1e3, 1e3) | st.just(np.nan), min_size=1, max_size=70).map(
    lambda values: np.array([np.nan, *values])
)


@given(values_with_missing, st.floats(0.01, 1), st.integers(1, 5))
def test_smoothing_by_phase_matches_pandas(x, rate, season_length):
    phases = pd.Series(x).groupby(np.arange(len(x)) % season_length)
    expected = phases.transform(lambda phase: phase.ewm(alpha=rate, ignore_na=True).mean())
    previous_steps = (np.arange(len(x)) - season_length).clip(0)
    np.testing.assert_allclose(
        compute_exponential_mean(x, rate, previous_steps), expected, atol=1e-7
    )


@given(values_with_missing, st.integers(1, 12))
def test_moving_mean_matches_pandas(x, window_size):
    expected = pd.Series(x).rolling(window_size, min_periods=1).mean()
    np.testing.assert_allclose(compute_moving_mean(x, window_size), expected, atol=1e-7)


@given(st.integers(1, 99), st.integers(1, 99), st.integers(1, 12))
def test_find_same_phase_matches_brute_force(origin, horizon, season_length):
    expected = max(
        (step for step in range(origin + 1) if (origin + horizon - step) % season_length == 0),
        default=0,
    )
    assert find_same_phase(np.array(origin + horizon), np.array(origin), season_length) == expected


def test_find_same_date_accounts_for_leap_years(read_table):
    dates = pd.date_range("2019-01-01", "2020-12-01")
    table = pd.DataFrame({"date": dates, "y": np.arange(len(dates))})
    history = History.fit(read_table(table.to_csv(index=False), "regress"))
    origins = np.array([len(dates)] * 2)
    assert (
        dates[history.find_same_date(origins + np.array([24, 389]), origins) - 1].tolist()
        == [pd.Timestamp("2019-12-25")] * 2
    )


def fit_lags(data, horizon):
    data.horizon = horizon
    lag_features = LagFeatures.from_data(data, None)
    return lag_features, *lag_features.fit_transform(data, 0, 5000)


def test_base_forecast_reproduces_exact_seasonality(read_table, rng):
    seasonal_pattern = rng.normal(size=12)
    table = pd.DataFrame(
        {"date": pd.date_range("2000", periods=60, freq="MS"), "y": [*seasonal_pattern] * 5}
    )
    data = read_table(table.to_csv(index=False), "regress")
    _, base_forecast = fit_lags(data, 12)[0].transform(make_future_rows(data.schema, 24))
    np.testing.assert_allclose(
        base_forecast.to_targets(np.zeros(24)), [*seasonal_pattern] * 2, atol=1e-6
    )


def test_lag_features_and_targets_are_invariant_to_series_scale(read_table, rng):
    panel = make_panel(rng)
    scaled_panel = panel.assign(y=panel.y * np.where(panel.store == "s2", 1e6, 1))
    original_examples, scaled_examples = (
        fit_lags(read_table(table.to_csv(), "regress"), 6)[1] for table in (panel, scaled_panel)
    )
    np.testing.assert_allclose(original_examples.X, scaled_examples.X, atol=1e-6)
    np.testing.assert_allclose(original_examples.y, scaled_examples.y, atol=1e-6)


def test_base_forecast_is_robust_to_one_zero_target(read_table, rng):
    table = pd.DataFrame({"date": pd.date_range("2020", periods=200), "y": rng.normal(100, 3, 200)})
    table.loc[199, "y"] = 0.1
    data = read_table(table.to_csv(index=False), "regress")
    _, base_forecast = fit_lags(data, 7)[0].transform(make_future_rows(data.schema, 7))
    np.testing.assert_allclose(base_forecast.to_targets(np.zeros(7)), 100, atol=15)


def test_promotion_effect_is_recovered(read_table, rng):
    panel = make_panel(rng, 120, 10)
    panel["promotion"] = (rng.random(len(panel)) < 0.2).astype(int)
    panel["y"] *= np.exp(0.5 * panel.promotion)
    data = read_table(panel.to_csv(index=False), "regress")
    effects = fit_lags(data, 6)[0].effects_[1:].ravel()
    difference = effects[panel.promotion == 1].mean() - effects[panel.promotion == 0].mean()
    assert difference == pytest.approx(0.5, abs=0.05)
