"""Convert pandas Periods to dates, without pandas."""

import numpy as np

from common.errors import InputError

MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
MONTHS_PER_PERIOD = {"Y": 12, "A": 12, "Q": 3, "M": 1}
NUMPY_UNITS = {"D": "D", "h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
NUMPY_UNITS |= {"H": "h", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}  # before pandas 2.2


def compute_period_starts(name: str, ordinals: np.ndarray, frequency: str) -> np.ndarray:
    """Return each period's start time. A missing value in `ordinals` is None.
    `frequency` is an alias such as `M`, or `Q-DEC`, whose suffix is the end of the cycle."""
    is_missing = np.array([ordinal is None for ordinal in ordinals], bool)
    filled_ordinals = np.where(is_missing, 0, ordinals).astype(np.int64)
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    if unit in MONTHS_PER_PERIOD:
        start_times = (
            filled_ordinals * MONTHS_PER_PERIOD[unit] + MONTHS.index(anchor or "DEC") - 11
        ).astype("M8[M]")
    elif unit == "W":  # week 1 of W-SUN starts on 1969-12-29
        start_times = (7 * filled_ordinals + WEEKDAYS.index(anchor or "SUN") - 10).astype("M8[D]")
    elif unit == "B":
        start_times = np.busday_offset(np.datetime64("1970-01-01"), filled_ordinals)
    elif unit in NUMPY_UNITS:
        start_times = filled_ordinals.astype(f"M8[{NUMPY_UNITS[unit]}]")
    else:
        raise InputError(f"column {name!r} has period frequency {frequency!r}: convert it to dates")
    return np.where(is_missing, np.datetime64("NaT", "us"), start_times.astype("M8[us]"))
