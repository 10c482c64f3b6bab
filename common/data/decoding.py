"""Convert a column of X back to the categories, dates or numbers of the user's table."""

import numpy as np

from common.data.schema import CategoryColumn, Column, DateColumn
from common.data.tables.period_names import format_periods


def decode_column(column: Column, x: np.ndarray) -> np.ndarray:
    if isinstance(column, CategoryColumn):
        return np.array([*column.values, ""], object)[np.nan_to_num(x, nan=-1).astype(int)]
    if not isinstance(column, DateColumn):
        return x.astype(int) if ((x % 1 == 0) & (np.abs(x) < 2**53)).all() else x
    if column.period_format:
        return format_periods(x, column.period_format)
    times = np.rint(x).astype(int).astype("M8[s]")
    return times if (times != times.astype("M8[D]")).any() else times.astype("M8[D]")
