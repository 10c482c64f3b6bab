"""Extract the periodic fields of a date, such as its month, weekday and hour."""

import calendar
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from common.data.calendar_units import DAY, YEAR
from common.data.schema import CategoryColumn, Column, NumberColumn
from common.models.serializable import Serializable, learned


class DateField(NamedTuple):
    """One periodic feature of a timestamp."""

    extract: Callable[[np.ndarray], np.ndarray]  # takes seconds since 1970
    period: float  # the cycle length in seconds; 0 exempts the field from the minimum time span
    categories: list[str] | None = None  # the labels, if the field can be categorical


def _count_units_within(seconds: np.ndarray, unit: str, period: str) -> np.ndarray:
    """Return the number of whole `unit`s since the start of each timestamp's `period`. Both are
    datetime64 unit codes: "D" and "M" give the 0-based day of the month."""
    timestamps = np.floor(seconds).astype(np.int64).astype("M8[s]")
    return (timestamps.astype(f"M8[{unit}]") - timestamps.astype(f"M8[{period}]")).astype(np.int64)


DATE_FIELDS = {
    "month": DateField(
        lambda t: _count_units_within(t, "M", "Y"), 365 * DAY, list(calendar.month_abbr)[1:]
    ),
    "weekday": DateField(lambda t: (t // DAY + 3) % 7, 7 * DAY, list(calendar.day_abbr)),
    "hour": DateField(
        lambda t: _count_units_within(t, "h", "D"), 0, [str(hour) for hour in range(24)]
    ),
    "day": DateField(lambda t: _count_units_within(t, "D", "M") + 1, 31 * DAY),
    "day_of_month": DateField(
        lambda t: _count_units_within(t, "D", "M") + 1, 31 * DAY, [*map(str, range(32))]
    ),
    "day_of_year": DateField(lambda t: _count_units_within(t, "D", "Y") + 1, 365 * DAY),
    # A cyclic encoding of the day of the year, which makes December adjacent to January.
    "year_sine": DateField(lambda t: np.sin(2 * np.pi * (t // DAY) * DAY / YEAR), 365 * DAY),
    "year_cosine": DateField(lambda t: np.cos(2 * np.pi * (t // DAY) * DAY / YEAR), 365 * DAY),
}


@dataclass(eq=False)
class DateEncoder(Serializable, tag="date_parts"):
    """Expand the date column at index `column` into the DATE_FIELDS that are informative."""

    column: int

    fields_: list[str] = learned()

    def fit(self, seconds: np.ndarray, is_encoded: bool, is_linear: bool) -> Self:
        """Select the fields that vary in `seconds` and complete about two periods there. Over a
        shorter span, a periodic effect cannot be distinguished from a trend."""
        observed_seconds = seconds[~np.isnan(seconds)]
        span = np.ptp(observed_seconds) if len(observed_seconds) else -1
        excluded_fields = ["day_of_year"] if is_encoded else ["year_sine", "year_cosine"]
        # Only a linear model needs one-hot days to fit a payday effect. Other models overfit them.
        excluded_fields.append("day" if is_linear else "day_of_month")
        self.fields_ = [
            name
            for name, field in DATE_FIELDS.items()
            if name not in excluded_fields
            and span >= 1.9 * field.period
            and np.ptp(field.extract(observed_seconds))
        ]
        return self

    def transform(self, seconds: np.ndarray) -> np.ndarray:
        """Return the selected fields, of shape (rows, fields). A missing date gives NaN."""
        is_observed = ~np.isnan(seconds)
        features = np.full((len(seconds), len(self.fields_)), np.nan)
        for j, name in enumerate(self.fields_):
            features[is_observed, j] = DATE_FIELDS[name].extract(seconds[is_observed])
        return features

    def get_output_columns(self, column_name: str, is_ordinal: bool) -> list[Column]:
        """Return a column named `column_name.field` for each selected field. A field that has
        categories is categorical, unless `is_ordinal` is True."""
        columns: list[Column] = []
        for field_name in self.fields_:
            name = f"{column_name}.{field_name}"
            categories = None if is_ordinal else DATE_FIELDS[field_name].categories
            columns.append(CategoryColumn(name, categories) if categories else NumberColumn(name))
        return columns
