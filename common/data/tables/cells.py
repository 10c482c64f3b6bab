"""Dictionary-encoded string columns, so that each distinct cell is stored and parsed once."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Self

import numpy as np

from common.arrays.frames import as_number, is_missing

# The default missing-value markers, which the `missing` option replaces.
SPREADSHEET_ERRORS = frozenset(["#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"])
STRING_NA_VALUES = SPREADSHEET_ERRORS | frozenset(
    ["", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null"]
)
LABEL_NA_VALUES = STRING_NA_VALUES | {".", "\\N"}
# "None" is missing only among numbers and dates: among strings it may be a category.
NUMERIC_NA_VALUES = LABEL_NA_VALUES | {"None", "NaT", "-nan", "-NaN"}


@dataclass
class StringColumn:
    title: str  # the file and column name, for messages
    values: list[str]  # distinct, in order of first appearance
    codes: np.ndarray  # (rows,) indices into `values`; -1 is missing
    line_numbers: Sequence[int]

    @classmethod
    def from_strings(cls, title: str, cells: list[str], line_numbers: Sequence[int]) -> Self:
        return cls(title, cells, np.arange(len(cells)), line_numbers).replace_values(cells)

    def replace_values(self, replacements: list[str], na_values: Collection[str] = ()) -> Self:
        """Return a copy in which `values[i]` becomes `replacements[i]`. Equal replacements are
        merged, and those in `na_values` become missing."""
        values = [value for value in dict.fromkeys(replacements) if value not in na_values]
        if len(values) == len(replacements):
            return type(self)(self.title, values, self.codes, self.line_numbers)
        code_by_value = dict.fromkeys(na_values, -1) | {value: i for i, value in enumerate(values)}
        new_codes = np.array([*map(code_by_value.__getitem__, replacements), -1])
        return replace(self, values=values, codes=new_codes[self.codes])

    def mask_values(self, na_values: Collection[str]) -> Self:
        """Return the column with the cells in `na_values` marked as missing."""
        if set(na_values).isdisjoint(self.values):
            return self
        return self.replace_values(self.values, na_values)

    def to_list(self) -> list[str]:
        return [self.values[code] for code in self.codes.tolist()]

    def to_float_codes(self) -> np.ndarray:
        """Return `codes` as floats, with NaN for missing cells."""
        return self.map_to_rows(np.arange(len(self.values)))

    def count_values(self) -> np.ndarray:
        """Return the row count of each item of `values`."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def map_to_rows(self, numbers: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return `numbers[code]` for each row, or NaN where the cell is missing."""
        return np.concatenate([numbers, [np.nan]])[self.codes]

    def describe_location(self, value: str) -> str:
        """Return the file, column and line of the first occurrence of `value`, for a message."""
        row_index = int(np.argmax(self.codes == self.values.index(value)))
        return f"{self.title}, line {self.line_numbers[row_index]}: {quote(value)}"


def format_cell(cell: Any) -> str:
    """Return the string that represents the typed `cell` in a CSV file."""
    if is_missing(cell):
        return ""
    if isinstance(cell, np.timedelta64 | timedelta):
        cell = as_number(cell)
    if isinstance(cell, np.datetime64 | datetime):
        return str(cell).replace("T", " ").removesuffix(".000000").removesuffix(" 00:00:00")
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)


def quote(text: str) -> str:
    """Return the repr of `text`, truncated to 40 characters for a one-line message."""
    return repr(text if len(text) <= 40 else text[:40] + "...")


def format_names(names: Sequence[str], max_count: int = 20) -> str:
    """Return the first `max_count` of `names`, quoted, followed by the count of omitted names."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(map(quote, names[:max_count])) + suffix
