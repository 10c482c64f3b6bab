"""Decide by a backtest inside the training rows whether a model uses lag features."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from common.data.dataset import Dataset
from common.data.series.future import require_series_index
from common.data.series.history import History
from common.data.splitting.time_splits import (
    Split,
    choose_backtest_count,
    get_distinct_times,
    make_backtests,
)
from common.evaluation.naive_forecast import make_seasonal_forecast
from common.inference.forecasting import LagBacktest
from common.inference.trained_model import TrainedModel
from common.parallel.processes import choose_worker_count, map_in_processes

MIN_STEP_COUNT = 12
MIN_WINDOW_COUNT = 3  # summed over the series
TRIAL_EXAMPLES, TRIAL_ROWS = 3000, 50_000  # max training rows of a trial: with lags, without
# The relative MASE reduction required to omit lags. A backtest that is shorter than a season may
# miss the seasonal peak, which only the lags forecast, so it needs a larger reduction.
MIN_GAIN, PARTIAL_SEASON_MIN_GAIN = 0.1, 0.5

Fit = Callable[[Dataset], TrainedModel]


def can_backtest(data: Dataset) -> bool:
    return bool(data.schema.series_index) and len(get_distinct_times(data)) >= MIN_STEP_COUNT


def run_lag_backtest(fit_with_lags: Fit, fit_without_lags: Fit, data: Dataset) -> LagBacktest:
    """Return the MASE of `fit_with_lags` and `fit_without_lags` on the last steps of `data`."""
    splits = _choose_splits(data)
    tasks = [(fit, split) for fit in (fit_without_lags, fit_with_lags) for split in splits]
    worker_count = choose_worker_count(len(tasks) * data.X.size)
    errors = map_in_processes(_compute_error, data, tasks, worker_count)
    mase_without_lags, mase_with_lags = np.reshape(errors, (2, -1)).mean(axis=1).tolist()
    return LagBacktest(mase_with_lags, mase_without_lags)


def _compute_error(data: Dataset, task: tuple[Fit, Split]) -> float:
    """Return the MASE on the test rows of `task`, a (fit function, split of `data`) pair."""
    fit, split = task
    train, test = map(data.take, split)
    weights = make_seasonal_forecast(History.fit(train), test).mase_weights
    errors = np.abs(test.labels - fit(train).predict(test).values)
    return float(np.average(weights * errors, weights=test.w))


def _choose_splits(data: Dataset) -> list[Split]:
    """Return backtest splits whose test windows lie in the last half of the time steps of `data`.
    Errors within one series and window are strongly correlated, so the number of splits times the
    number of series is at least MIN_WINDOW_COUNT."""
    series_count = require_series_index(data.schema, "lags").series_count
    backtest_count = max(choose_backtest_count(data), math.ceil(MIN_WINDOW_COUNT / series_count))
    max_window_length = len(get_distinct_times(data)) // (2 * backtest_count)
    return make_backtests(
        replace(data, horizon=min(data.horizon or max_window_length, max_window_length)),
        backtest_count,
    )


def should_use_lags(backtest: LagBacktest, data: Dataset) -> bool:
    """Return True unless `backtest` on `data` has a clearly lower MASE without lags."""
    test_indices = np.concatenate([indices for _, indices in _choose_splits(data)])
    step_count = len(get_distinct_times(data.take(test_indices)))
    has_full_season = step_count >= History.fit(data).season_length
    min_gain = MIN_GAIN if has_full_season else PARTIAL_SEASON_MIN_GAIN
    return backtest.without_lags >= (1 - min_gain) * backtest.with_lags
