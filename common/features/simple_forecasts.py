"""Exponential smoothing forecasts of series z, from an origin o to a time t, h = t - o steps on.

A season has m steps. Let smooth_r(x) be the exponentially weighted mean of x, at rate r. Isolated
outliers of z are clipped first (outliers.py), and d is computed without z's overall trend.

    d     = z - (the mean of the last m values of z)        the deviation from the trend
    S     = smooth_g(d), over the steps of one phase        the seasonal index
    level = smooth_a(z - S of the previous season)
    drift = smooth_b((z - z m steps earlier) / m)           with b = 1 / (10 m)

    f = level[o] + S[u] + k (H + 1 / a - 1) drift[o]        with H = (1 - exp(-b h)) / b

where u is the latest time up to o with the phase of t. H is h, damped so that a drift is not
extrapolated for longer than the steps that it averages. The level is a mean of values whose average
age is 1 / a - 1 steps, so the drift covers those steps too.

No single setting fits every series, so there is a forecast f for each level rate a, drift factor k
and seasonal profile: a fast or a slow rate g, the peaks alone, the mean over all series, or the
index of a day within a week. If m is a week and the history spans a year, each profile adds the
peaks of a yearly index, and one more profile adds that whole index.

lags.py also uses `slope`, a more recent drift, and `scale`, the mean absolute one-step error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from common.data.series.history import History, find_same_phase
from common.features.outliers import clip_outliers
from common.features.smoothing import (
    compute_exponential_mean,
    compute_mean,
    compute_moving_mean,
    shift_series,
)

LEVEL_RATES = (1.0, 0.25, 0.04)
DRIFT_FACTORS = (0.0, 0.7)
FAST_RATE, SLOW_RATE = 0.3, 0.02  # of the seasonal index
PEAK_THRESHOLD = 3.0  # in mean absolute errors of the index

FindSource = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (t, o) -> u


@dataclass
class SeasonalIndex:
    values: np.ndarray  # (steps + 1, series) S
    past_values: np.ndarray  # S of the previous season; in the first season, its own
    find_source: FindSource


class SimpleForecasts:
    """The smoothed states of the series `z`, which has the shape and NaNs of `history.y`."""

    def __init__(self, z: np.ndarray, history: History) -> None:
        m, self._history = history.season_length, history
        self.b = 1 / (10 * m)
        z = clip_outliers(z, self._remove_season(z))
        differences = (z - shift_series(z, m)) / m
        self.drift = np.nan_to_num(compute_exponential_mean(differences, self.b))
        # The slope is a drift that is smoothed at a higher rate.
        self.slope = np.nan_to_num(compute_exponential_mean(differences, min(0.3, 1 / m)))
        # A trend within the first season would be mistaken for part of its pattern.
        z_detrended = z - compute_mean(differences) * np.arange(len(z))[:, None]
        self.profiles = self._make_profiles(z_detrended)
        z_adjusted = [
            z - sum(S.past_values for S in seasonal_indices)
            for seasonal_indices in self.profiles.values()
        ]
        self.levels = [[compute_exponential_mean(x, a) for a in LEVEL_RATES] for x in z_adjusted]
        # The one-step forecast uses the slow seasonal index and the middle level rate.
        one_step_forecast = shift_series(self.levels[0][1], 1)
        self.scale = self._compute_scale(z, np.abs(z_adjusted[0] - one_step_forecast))

    def forecast(self, t: np.ndarray, o: np.ndarray, s: np.ndarray) -> np.ndarray:
        """Return f for series `s`, with shape (profiles, level rates, drift factors, rows)."""
        f = np.empty((len(self.profiles), len(LEVEL_RATES), len(DRIFT_FACTORS), len(t)))
        H, drift, k = self.damp_horizon(t - o), self.drift[o, s], np.array(DRIFT_FACTORS)[:, None]
        for i, (seasonal_indices, levels) in enumerate(zip(self.profiles.values(), self.levels)):
            S_u = sum(S.values[S.find_source(t, o), s] for S in seasonal_indices)
            for j, (a, level) in enumerate(zip(LEVEL_RATES, levels)):
                f[i, j] = level[o, s] + S_u + k * (H + 1 / a - 1) * drift
        return f

    def damp_horizon(self, h: np.ndarray) -> np.ndarray:
        """Return the damped horizon H for the horizon `h`, or 0 where `h` <= 0."""
        return (1 - np.exp(-self.b * h.clip(0))) / self.b

    def _remove_season(self, z: np.ndarray) -> np.ndarray:
        """Return `z` minus its slow seasonal index, to distinguish outliers from seasonal peaks."""
        m = self._history.season_length
        if m == 1:
            return z
        seasonal_indices = self._fit_indices(z, m, partial(find_same_phase, season_length=m))
        return z - seasonal_indices["slow"].past_values

    def _compute_scale(self, z: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Return a blend of the exponential and overall means of the absolute one-step `errors`."""
        m = self._history.season_length
        errors[np.arange(len(z))[:, None] < self._history.first + m] = np.nan  # fitted exactly
        # A series that is too short takes its mean absolute change, or else that of all series.
        differences = np.abs(z - shift_series(z, 1))
        pooled_mean = compute_mean(differences.ravel())
        for x in differences, errors:
            pooled_mean = np.where(np.isnan(x).all(axis=0), pooled_mean, compute_mean(x))
        recent_errors = compute_exponential_mean(errors, 0.1 / m**0.5)
        scale = 0.2 * pooled_mean + 0.8 * recent_errors  # never near 0
        return np.where(np.isnan(scale), pooled_mean, scale)

    def _make_profiles(self, z: np.ndarray) -> dict[str, list[SeasonalIndex]]:
        """Return, by name, each alternative seasonal pattern as a list of indices to sum."""
        history, profiles = self._history, dict[str, list[SeasonalIndex]]()
        if not history.season_lengths:
            return {"none": []}
        *shorter_lengths, m = history.season_lengths
        seasonal_indices = self._fit_indices(z, m, partial(find_same_phase, season_length=m))
        profiles = {name: [index] for name, index in seasonal_indices.items()}
        if shorter_lengths:
            (daily_length,) = shorter_lengths
            find_source = partial(find_same_phase, season_length=daily_length)
            profiles["daily"] = [self._fit_indices(z, daily_length, find_source)["slow"]]
        if history.has_extra_year:
            end = np.array([history.step_count])
            year_length = int((end - history.find_same_date(end, end - 1))[0])
            z_adjusted = z - seasonal_indices["slow"].past_values
            yearly_indices = self._fit_indices(z_adjusted, year_length, history.find_same_date)
            profiles = {
                name: [*profile, yearly_indices["peaks"]] for name, profile in profiles.items()
            }
            profiles["yearly"] = [
                seasonal_indices["slow"],
                yearly_indices.get("pooled", yearly_indices["fast"]),
            ]
        return profiles

    def _fit_indices(
        self, z: np.ndarray, m: int, find_source: FindSource
    ) -> dict[str, SeasonalIndex]:
        """Return each kind of index for a season of `m` steps, by name."""
        t = np.arange(len(z))
        previous_steps = find_source(t, t - 1)
        # Within a series' first season, the mean is of that whole season.
        window_ends = np.maximum(t[:, None], np.minimum(self._history.first + m - 1, t[-1]))
        d = z - np.take_along_axis(compute_moving_mean(z, m), window_ends, axis=0)
        fast_index = compute_exponential_mean(d, FAST_RATE, previous_steps)
        threshold = PEAK_THRESHOLD * compute_mean(np.abs(d - fast_index[previous_steps])) + 1e-30
        values_by_name = {
            "slow": compute_exponential_mean(d, SLOW_RATE, previous_steps),
            "fast": fast_index,
            "peaks": fast_index
            * (1 - 1 / (1 + (fast_index / threshold) ** 4)),  # near 0 below the threshold
        }
        if z.shape[1] > 1:
            amplitude = compute_mean(np.abs(d)) + 1e-30
            values_by_name["pooled"] = (
                compute_mean(fast_index / amplitude, axis=1)[:, None] * amplitude
            )
            values_by_name["pooled"][np.isnan(fast_index).all(axis=1)] = np.nan
        return {
            name: SeasonalIndex(
                np.nan_to_num(S),
                np.nan_to_num(np.where(np.isnan(S[previous_steps]), S, S[previous_steps])),
                find_source,
            )
            for name, S in values_by_name.items()
        }
