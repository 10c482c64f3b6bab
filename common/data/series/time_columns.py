"""Convert between a row's time and the columns that hold it, such as a date, or year and month."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from common.data.calendar_units import DAY, WEEK, compute_iso_year_start, from_months, to_months
from common.models.serializable import Serializable

NamedColumns = Mapping[str, np.ndarray]  # column name -> (rows,) values

FIELD_RANGES = {
    "year": (1500, 2500),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day": (1, 31),
    "hour": (0, 23),
}
FIELD_NAMES = {
    "year": re.compile(r"(.*[\W_])?(year|yr)", re.I),
    "quarter": re.compile(r"(.*[\W_])?(quarter|qtr)", re.I),
    "month": re.compile(r"(.*[\W_])?(month|mnth|mon|mo)", re.I),
    "week": re.compile(r"(.*[\W_])?(week|wk)", re.I),
    "day": re.compile(r"day", re.I),
    "hour": re.compile(r"hour|hr", re.I),
}
# The fields that may follow each field, most significant first.
FINER_TIME_FIELDS = {
    None: ("year",),
    "year": ("quarter", "month", "week"),
    "month": ("day",),
    "day": ("hour",),
    "date": ("hour",),
}


@dataclass(eq=False)
class TimeColumns(Serializable, tag="time_columns"):
    """A time is in seconds since 1970, unless its only field is a plain "number"."""

    names: list[str]
    fields: list[str]  # for each column: "date", "number", or a key of FIELD_RANGES
    ordinals: list[np.ndarray | None]  # per categorical column, each category's ordinal (Feb: 2)

    @classmethod
    def infer_from_columns(
        cls,
        columns: NamedColumns,
        is_date: bool,
        ordinals: Sequence[np.ndarray | None],
    ) -> Self | None:
        """Infer the time field of each of `columns`, or return None if they do not form a time.
        `is_date` is True if the first column is a date column."""
        fields: list[str] = ["date"] if is_date else []
        for (name, values), column_ordinals in list(zip(columns.items(), ordinals))[len(fields) :]:
            values = values if column_ordinals is None else column_ordinals
            next_fields = FINER_TIME_FIELDS.get(fields[-1] if fields else None, ())
            candidate_fields = [field for field in next_fields if is_in_field_range(values, field)]
            matching_fields = [
                field for field in candidate_fields if FIELD_NAMES[field].fullmatch(name)
            ]
            if not candidate_fields and len(columns) > 1:
                return None
            fields.append([*matching_fields, *candidate_fields, "number"][0])
        return cls(list(columns), fields, list(ordinals))

    @property
    def is_calendar(self) -> bool:
        return self.fields != ["number"]

    def combine_fields(self, columns: NamedColumns) -> np.ndarray:
        """Return each row's time, or NaN if one of its fields is missing."""
        values_by_field = {}
        for name, field, ordinals in zip(self.names, self.fields, self.ordinals):
            x = columns[name].astype(float)
            values_by_field[field] = x if ordinals is None else decode_ordinals(x, ordinals)
        is_missing = ~np.isfinite(list(values_by_field.values())).all(axis=0)
        values_by_field = {
            field: np.where(is_missing, 0, x) for field, x in values_by_field.items()
        }
        if "year" not in values_by_field:
            times = values_by_field[self.fields[0]]
        elif "week" in values_by_field:
            times = compute_iso_year_start(values_by_field["year"]) + WEEK * (
                values_by_field["week"] - 1
            )
        else:
            months = values_by_field.get("month", 3 * values_by_field.get("quarter", 1) - 2)
            times = from_months(12 * (values_by_field["year"] - 1970) + months - 1)
        times = (
            times
            + DAY * (values_by_field.get("day", 1) - 1)
            + 3600 * values_by_field.get("hour", 0)
        )
        return np.where(is_missing, np.nan, times)

    def split(self, times: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns from which `combine_fields` would compute `times`."""
        if len(self.fields) == 1 and self.fields != ["year"]:
            return {self.names[0]: times}
        # A week belongs to the year of its Thursday.
        months = to_months(times + 3 * DAY * ("week" in self.fields))
        years = months // 12 + 1970
        values_by_field = {
            "date": times // DAY * DAY,
            "year": years,
            "quarter": months % 12 // 3 + 1,
            "month": months % 12 + 1,
            "week": (times - compute_iso_year_start(years)) // WEEK + 1,
            "day": (times - from_months(months)) // DAY + 1,
            "hour": times % DAY // 3600,
        }
        columns = {}
        for name, field, ordinals in zip(self.names, self.fields, self.ordinals):
            columns[name] = values_by_field[field].astype(float)
            if ordinals is not None:
                is_match = values_by_field[field][:, None] == ordinals
                columns[name] = np.where(is_match.any(axis=1), is_match.argmax(axis=1), np.nan)
        return columns


def decode_ordinals(codes: np.ndarray, ordinals: np.ndarray) -> np.ndarray:
    """Return the entry of `ordinals` for each category code, or NaN for a missing one."""
    return np.append(ordinals, np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]


def is_in_field_range(values: np.ndarray, field: str) -> bool:
    """Return True if the non-missing `values` are whole numbers within FIELD_RANGES[field]."""
    values, (min_value, max_value) = values[~np.isnan(values)], FIELD_RANGES[field]
    return bool(
        len(values) and ((values >= min_value) & (values <= max_value) & (values % 1 == 0)).all()
    )


def is_field_name(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in FIELD_NAMES.values())


def find_calendar_columns(columns: NamedColumns) -> list[str]:
    """Return the names of a year column and of the finer fields that follow it, or [].
    Both the name and the values of a column must match its field."""
    names: list[str] = []
    field = None
    while matches := [
        (name, next_field)
        for next_field in reversed(FINER_TIME_FIELDS.get(field, ()))
        for name, values in columns.items()
        if FIELD_NAMES[next_field].fullmatch(name) and is_in_field_range(values, next_field)
    ]:
        # Months are preferred, since a day may follow them.
        name, field = next((match for match in matches if match[1] == "month"), matches[0])
        names.append(name)
    return names
