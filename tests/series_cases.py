"""Generators of series with known structure."""

import numpy as np
import pandas as pd

REGRESSORS = ["logistic_regression", "neural_network", "random_forest", "svm", "decision_tree"]


def make_panel(rng, step_count=72, series_count=6, freq="MS"):
    """Return seasonal random walks whose scales span two orders of magnitude."""
    seasonal_component = 0.3 * np.sin(2 * np.pi * np.arange(step_count) / 12)[:, None]
    random_walk = rng.normal(0.005, 0.03, (step_count, series_count)).cumsum(axis=0)
    y = np.geomspace(20, 2000, series_count) * np.exp(seasonal_component + random_walk)
    return pd.DataFrame(
        {
            "date": pd.date_range("2015-01-01", periods=step_count, freq=freq).repeat(series_count),
            "store": [f"s{k}" for k in range(series_count)] * step_count,
            "y": y.ravel(),
        }
    )


def format_period_names(periods, period_format):
    """Format `periods`; only Period supports %q (quarter), and only Timestamp %V (ISO week)."""
    return list((periods if "%q" in period_format else periods.start_time).strftime(period_format))


def compute_rmse(predictions, expected):
    return np.sqrt(np.mean((np.asarray(predictions) - np.asarray(expected)) ** 2))
