"""Parse numeric columns, whose cells may have a unit or be durations."""

import math
from dataclasses import dataclass

import numpy as np

from common.data.schema import NumberColumn
from common.data.tables.cells import NUMERIC_NA_VALUES, StringColumn
from common.data.tables.columns.base import ColumnParser, ParsedColumn, get_na_values
from common.data.tables.durations import UNIT_SECONDS, parse_duration
from common.data.tables.numerals import (
    choose_decimal,
    infer_unit,
    is_number,
    read_numbers,
    strip_unit,
    to_number,
)


@dataclass
class NumberParser(ColumnParser[NumberColumn]):
    """Parses the columns jointly, because they have one decimal mark."""

    def __post_init__(self) -> None:
        # None if no option or cell determines the mark. `parse` updates it.
        self.decimal = choose_decimal(self.options.decimal, self.table.decimal_marks, self.schema)

    def fit(self, indices: list[int]) -> dict[int, ParsedColumn]:
        names, durations = self.table.layout.names, self.table.durations
        units = {index: "s" if index in durations else self.infer_unit(index) for index in indices}
        return self.parse({index: NumberColumn(names[index], units[index]) for index in indices})

    def parse(self, columns: dict[int, NumberColumn]) -> dict[int, ParsedColumn]:
        table = self.table
        amounts, durations = {}, {}
        for index, column in columns.items():
            if index in table.texts:
                amounts[index], durations[index] = self._split_durations(index, column.unit)
        converted_values, self.decimal = read_numbers(
            amounts, table.layout.sep, self.options.decimal, table.decimal_marks, self.schema
        )
        markers = [to_number(marker, self.decimal or ".") for marker in self.options.missing]
        na_numbers = [marker for marker in markers if marker is not None and math.isfinite(marker)]

        parsed_columns = {}
        for index, column in columns.items():
            loaded_values = table.numbers[:, index]
            values = converted_values.get(index, loaded_values)
            if (typed_numbers := table.typed_numbers.get(index)) is not None:
                values = np.where(np.isnan(typed_numbers), values, typed_numbers)
            if index in table.durations:
                values = values / UNIT_SECONDS.get(column.unit.lower(), 1)
            if (text_durations := durations.get(index)) is not None:
                values = np.where(np.isnan(text_durations), values, text_durations)
            if na_numbers:
                values = np.where(np.isin(values, na_numbers), np.nan, values)
            parsed_columns[index] = ParsedColumn(
                column, None if values is loaded_values else values
            )
        return parsed_columns

    def infer_unit(self, index: int) -> str:
        """Return the unit that follows the numbers of column `index`, or "" if there is none."""
        if index not in self.table.texts:
            return ""
        na_values = get_na_values(self.options, NUMERIC_NA_VALUES)
        return infer_unit(self.table.get_untyped_strings(index).mask_values(na_values))

    def _split_durations(self, index: int, unit: str) -> tuple[StringColumn, np.ndarray | None]:
        """Return the cells without `unit`, and the durations among them converted to `unit`.

        A column with a time unit accepts any duration, such as `1h 30m`; those cells are masked
        in the first result. For any other `unit` the second result is None.
        """
        cells, durations = self.table.get_untyped_strings(index), None
        amounts = [strip_unit(value, unit) for value in cells.values] if unit else cells.values
        if unit_seconds := UNIT_SECONDS.get(unit.lower()):
            seconds = [
                None if is_number(amount) else parse_duration(value)
                for value, amount in zip(cells.values, amounts)
            ]
            durations = cells.map_to_rows(np.array(seconds, float)) / unit_seconds
            amounts = [
                amount if duration is None else "" for amount, duration in zip(amounts, seconds)
            ]
        na_values = get_na_values(self.options, NUMERIC_NA_VALUES)
        return cells.replace_values(amounts, na_values), durations
