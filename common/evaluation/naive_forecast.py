"""The seasonal naive forecast, which repeats each series' last season, and the scale of the MASE.

    MASE = the mean over the series of (mean |y - prediction|) / (mean |y_t - y_(t-m)| in training)

with m the season length, t a time step and s a series. Like the model, the forecast and the scale
use only the training rows.
"""

from dataclasses import dataclass

import numpy as np

from common.data.dataset import Dataset
from common.data.series.history import History, find_same_phase
from common.features.smoothing import compute_exponential_mean, compute_mean, shift_series


@dataclass
class NaiveForecast:
    values: np.ndarray  # for each scored row
    season_length: int  # 1 repeats the last value
    horizon: int | None = None  # None unless the rows are series
    mase_weights: np.ndarray | None = None  # the MASE is the rows' mean of weight * |error|


def make_seasonal_forecast(history: History, test: Dataset) -> NaiveForecast:
    """Forecast each `test` row by the latest earlier target of its series and phase. The
    fallbacks are the series' latest target, then the overall mean."""
    y, m, (t, s) = history.y, history.season_length, history.find_positions(test)
    origins = history.find_origins(t, s)
    same_phase_targets = compute_exponential_mean(
        y, 1.0, (np.arange(len(y)) - m).clip(0)
    )  # which fills the missing steps
    values = same_phase_targets[find_same_phase(t, origins, m), s]
    values = np.where(np.isnan(values), y[origins, s], values)

    scales = np.where(s >= 0, compute_mean(np.abs(y - shift_series(y, m)))[s], 0)
    # A new or constant series has no scale, and is skipped. If all are, the errors are not scaled.
    is_defined, weights = scales > 0, np.ones(len(s))
    if is_defined.any():
        series_weights = np.bincount(s[is_defined], test.w[is_defined], y.shape[1])
        divisors = np.where(is_defined, scales * series_weights[s], np.inf)
        weights = test.w.sum() / np.count_nonzero(series_weights) / divisors
    values = np.where(s >= 0, values, np.nanmean(y))
    return NaiveForecast(values, m, history.measure_horizon(test), weights)


def make_naive_forecast(train: Dataset, test: Dataset) -> NaiveForecast | None:
    """Forecast `test` from `train`. Irregular events have no season in steps, so they repeat the
    mean target at the last time. Return None unless the data is a regression in time."""
    if train.schema.series_index:
        return make_seasonal_forecast(History.fit(train), test)
    if train.times is None or test.times is None or not train.schema.task.is_regression:
        return None
    is_last = train.times == np.nanmax(train.times)
    return NaiveForecast(np.full(test.row_count, train.labels[is_last].mean()), 1)
