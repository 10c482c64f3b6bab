"""Causal filters along axis 0 of a (steps + 1, ...) array. They skip NaN, and row 0 is all NaN."""

import numpy as np


def shift_series(x: np.ndarray, step_count: int) -> np.ndarray:
    """Return x[t - step_count] for each t, or NaN before the start."""
    return x[(np.arange(len(x)) - step_count).clip(0)]


def compute_exponential_mean(
    x: np.ndarray, rate: float, previous_steps: np.ndarray | None = None
) -> np.ndarray:
    """Return the exponentially weighted mean of x[t], x[previous_steps[t]], and so on, for each t.

    Each observed value has 1 - `rate` times the weight of the one after it. By default
    previous_steps[t] = t - 1. Each iteration doubles the number of values that are summed.
    """
    previous_steps = (np.arange(len(x)) - 1).clip(0) if previous_steps is None else previous_steps
    is_observed = ~np.isnan(x)
    total, decay = np.where(is_observed, rate * x, 0), np.where(is_observed, 1 - rate, 1)
    while previous_steps.any():
        total += decay * total.take(previous_steps, axis=0)
        decay *= decay.take(previous_steps, axis=0)
        previous_steps = previous_steps[previous_steps]
    return total / np.where(decay < 1, 1 - decay, np.nan)  # the weights sum to 1 - decay


def compute_moving_mean(x: np.ndarray, window_length: int) -> np.ndarray:
    """Return the mean of the `window_length` values up to each t."""
    is_observed = ~np.isnan(x)
    sums, counts = np.where(is_observed, x, 0).cumsum(axis=0), is_observed.cumsum(axis=0)
    sums, counts = (
        sums - shift_series(sums, window_length),
        counts - shift_series(counts, window_length),
    )
    return sums / np.where(counts, counts, np.nan)


def compute_mean(x: np.ndarray, axis: int = 0) -> np.ndarray:
    """Return the mean of the observed values along `axis`, or 0 if there are none."""
    return np.nansum(x, axis) / np.maximum((~np.isnan(x)).sum(axis), 1)
