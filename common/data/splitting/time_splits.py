"""Split rows by time, so that every scored row is later than the training rows."""

from itertools import pairwise

import numpy as np

from common.data.dataset import Dataset
from common.errors import InputError

Split = tuple[np.ndarray, np.ndarray]  # (training row indices, test row indices)

MIN_BACKTEST_ROWS, MAX_BACKTESTS = 30, 5


def make_backtests(data: Dataset, count: int) -> list[Split]:
    """Return `count` splits whose consecutive test windows end at the last time and each
    contain `data.horizon` distinct times.
    The windows shrink if the first split would have fewer training times than test times.
    """
    times = get_distinct_times(data)
    window_length = min(data.horizon or len(times) // 5, len(times) // (count + 1))
    if not window_length:
        raise InputError(
            f"{count} folds need {count + 1} distinct times, got {len(times)}: reduce `cv`"
        )
    return _split_at(data, times[len(times) - window_length * count :: window_length])


def choose_backtest_count(data: Dataset, min_row_count: float = MIN_BACKTEST_ROWS) -> int:
    """Return the number of backtests that scores `min_row_count` rows. It is at least 1, and
    otherwise at most MAX_BACKTESTS and within the last third of the times."""
    times = get_distinct_times(data)
    window_length = data.horizon or max(1, len(times) // 5)
    required_split_count = min_row_count / (
        window_length * np.count_nonzero(data.times == times[-1])
    )
    return int(
        max(1, min(np.ceil(required_split_count), len(times) // (3 * window_length), MAX_BACKTESTS))
    )


def get_distinct_times(data: Dataset) -> np.ndarray:
    assert data.times is not None
    return np.unique(data.times[~np.isnan(data.times)])


def make_time_series_splits(data: Dataset, quantiles: np.ndarray) -> list[Split]:
    """Return one split per time cutoff, with the cutoffs at the given `quantiles`.

    Each split trains on the rows before its cutoff and tests on those up to the next cutoff. Rows
    with equal times stay together, rows with a missing time are excluded, and no group is on both
    sides.
    """
    assert data.times is not None
    sorted_times = np.sort(data.times[~np.isnan(data.times)])
    unique_times = np.unique(sorted_times)
    if len(unique_times) <= len(quantiles):
        raise InputError(
            f"{len(unique_times)} distinct times are too few for a time split; expected at least "
            f"{len(quantiles) + 1}: set `time='none'`"
        )
    cutoff_indices = np.searchsorted(
        unique_times, sorted_times[(quantiles * len(sorted_times)).astype(int)]
    )
    # Make the cutoffs strictly increasing, with enough distinct times left for the later ones.
    offsets = np.arange(len(quantiles))
    cutoff_indices = (
        np.maximum.accumulate(
            (cutoff_indices - offsets).clip(1, len(unique_times) - len(quantiles))
        )
        + offsets
    )
    return _split_at(data, unique_times[cutoff_indices])


def _split_at(data: Dataset, cutoffs: np.ndarray) -> list[Split]:
    times = data.times
    assert times is not None
    splits = []
    for start, stop in pairwise([*cutoffs, np.inf]):
        is_train, is_test = times < start, (times >= start) & (times < stop)
        if data.groups is not None:
            is_test &= ~np.isin(data.groups, data.groups[is_train])
        if not is_test.any():
            raise InputError(
                f"every test row of the split by {data.split_by.get('time')} has a `group` that "
                "also occurs in the training set: set only `group` or only `time`"
            )
        splits.append((np.flatnonzero(is_train), np.flatnonzero(is_test)))
    return splits
