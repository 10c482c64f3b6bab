"""Calendar arithmetic on times in seconds since 1970."""

import numpy as np

DAY = 86_400
WEEK = 7 * DAY
YEAR = 365.2425 * DAY


def to_months(times: np.ndarray) -> np.ndarray:
    """Return the number of whole months from January 1970 to each of `times`."""
    return np.floor(times).astype(np.int64).astype("M8[s]").astype("M8[M]").astype(np.int64)


def from_months(months: np.ndarray) -> np.ndarray:
    """Return the start time of each of `months`, which are month offsets from January 1970."""
    return np.asarray(months).astype(np.int64).astype("M8[M]").astype("M8[s]").astype(float)


def compute_iso_year_start(years: np.ndarray) -> np.ndarray:
    """Return the start of ISO week 1 in each of `years`: the Monday of the week of 4 January."""
    january_4 = from_months(12 * (years - 1970)) + 3 * DAY
    return january_4 - (january_4 + 3 * DAY) % WEEK  # 1970 began on a Thursday
