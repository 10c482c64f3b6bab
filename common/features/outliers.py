"""Limit the effect of an isolated outlier, such as a store closure, on the smoothed states."""

import numpy as np

from common.features.smoothing import compute_mean, shift_series

MAX_DEVIATIONS = 4.0  # in mean absolute deviations


def clip_outliers(z: np.ndarray, z_adjusted: np.ndarray) -> np.ndarray:
    """Return `z` with its outliers clipped. A value must be extreme both in `z` and in the
    seasonally adjusted `z_adjusted`, so that a peak that recurs each season is kept."""
    raw_excess, adjusted_excess = _compute_excess(z), _compute_excess(z_adjusted)
    return z - raw_excess.clip(np.minimum(adjusted_excess, 0), np.maximum(adjusted_excess, 0))


def _compute_excess(x: np.ndarray) -> np.ndarray:
    """Return each value's deviation from the median of the previous three, in excess of
    MAX_DEVIATIONS. A level shift is therefore clipped for only two steps."""
    lag_1, lag_2, lag_3 = (shift_series(x, lag) for lag in (1, 2, 3))
    deviations = x - lag_1.clip(np.minimum(lag_2, lag_3), np.maximum(lag_2, lag_3))
    limit = MAX_DEVIATIONS * compute_mean(np.abs(deviations))
    return np.nan_to_num(deviations - deviations.clip(-limit, limit))
