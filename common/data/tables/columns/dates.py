"""Parse date columns into seconds since 1970, inferring the field order and the century."""

import numpy as np

from common.console import emit_notice
from common.data.schema import DateColumn
from common.data.tables.cells import NUMERIC_NA_VALUES, StringColumn
from common.data.tables.column_types import find_outliers
from common.data.tables.columns.base import ColumnwiseParser, ParsedColumn
from common.data.tables.dates import (
    DATE_ORDERS,
    DEFAULT_FIRST_YEAR,
    FOUR_DIGIT_YEAR,
    THREE_FIELD_DATE,
    parse_day_seconds,
    parse_timestamps,
)
from common.data.tables.period_names import find_period_format
from common.errors import InputError


class DateParser(ColumnwiseParser[DateColumn]):
    """Encodes a date as seconds since 1970, or NaN if it is missing or a placeholder."""

    def _fit_column(self, index: int) -> ParsedColumn:
        column = DateColumn(self.table.layout.names[index], first_year=DEFAULT_FIRST_YEAR)
        cells = self._get_date_strings(index)
        if cells is not None:
            column.order = self.options.date_order or _infer_date_order(cells)
            column.period_format = find_period_format(cells.values)
        seconds = self._parse_seconds(index, cells, column)
        column.first_year = _infer_century_start(seconds[column.is_in_range(seconds)])
        if cells is not None and not all(map(FOUR_DIGIT_YEAR.search, cells.values)):
            seconds = self._parse_seconds(index, cells, column)  # in the inferred century

        valid_seconds = seconds[column.is_in_range(seconds)]
        for outlier in find_outliers(valid_seconds):  # such as 1900-01-01 among one year's dates
            if outlier > np.median(valid_seconds):
                column.upper_bound = outlier
            else:
                column.lower_bound = outlier
        return self._mask_placeholders(index, seconds, column)

    def _parse_column(self, index: int, column: DateColumn) -> ParsedColumn:
        seconds = self._parse_seconds(index, self._get_date_strings(index), column)
        return self._mask_placeholders(index, seconds, column)

    def _get_date_strings(self, index: int) -> StringColumn | None:
        """Return the strings of column `index`, or None if it has a datetime dtype."""
        return None if index in self.table.dates else self.get_strings(index, NUMERIC_NA_VALUES)

    def _parse_seconds(
        self, index: int, cells: StringColumn | None, column: DateColumn
    ) -> np.ndarray:
        """Return each row's seconds since 1970. Raise InputError if a cell is not a date."""
        if cells is None:
            return self.table.numbers[:, index]
        order = self.options.date_order or column.order
        if order is None and self.schema is not None and (order := _infer_date_order(cells)):
            emit_notice(
                f"{cells.title}: read the dates in the order {order}; "
                "the training data did not determine an order"
            )
        seconds = parse_timestamps(cells.values, order or "dmy", column.first_year)
        if (is_invalid := np.isnan(seconds)).any():
            location = cells.describe_location(cells.values[is_invalid.argmax()])
            order_suffix = f" in the order {order}" if order else ""
            raise InputError(
                f"{location} is not a valid date{order_suffix}: correct or "
                "clear the cell, pass `date_order`, or train with the column in `categorical`"
            )
        return cells.map_to_rows(seconds)

    def _mask_placeholders(
        self, index: int, seconds: np.ndarray, column: DateColumn
    ) -> ParsedColumn:
        """Replace dates outside the bounds of `column`, such as 9999-12-31, with NaN."""
        is_valid = column.is_in_range(seconds)
        if len(placeholders := seconds[~is_valid & ~np.isnan(seconds)]):
            first_placeholder = np.datetime64(int(placeholders[0]), "s").astype("M8[D]")
            emit_notice(
                f"{self.table.describe_column(index)}: treated {len(placeholders):,} "
                f"out-of-range date(s), such as {first_placeholder}, as missing"
            )
        return ParsedColumn(column, np.where(is_valid, seconds, np.nan))


def _infer_date_order(cells: StringColumn) -> str | None:
    """Return the only order of day, month and year that is valid for `cells`, or None if the
    order does not affect them. Raise InputError if it is ambiguous."""
    cell_by_date = {}
    if not all(value[:4].isdigit() for value in cells.values):
        for value in cells.values:
            if (match := THREE_FIELD_DATE.search(value)) and len(match[1]) < 4:
                cell_by_date[match[0]] = value
    if not cell_by_date:
        return None
    seconds_by_order = {
        order: np.array(
            [parse_day_seconds(date_text, order, DEFAULT_FIRST_YEAR) for date_text in cell_by_date]
        )
        for order in DATE_ORDERS
    }
    valid_orders = [order for order in DATE_ORDERS if not np.isnan(seconds_by_order[order]).any()]
    if not valid_orders:  # parsing with the best order will report the invalid cell
        return min(DATE_ORDERS, key=lambda order: np.isnan(seconds_by_order[order]).sum())
    # Every day of the month is also a valid two-digit year. So "ymd" remains a candidate only
    # with ISO-style hyphens, or if it gives the dates a smaller range.
    if valid_orders[1:] and valid_orders[-1] == "ymd" and "-" not in next(iter(cell_by_date)):
        has_smaller_range = np.ptp(seconds_by_order["ymd"]) < np.ptp(
            seconds_by_order[valid_orders[0]]
        )
        valid_orders = valid_orders if has_smaller_range else valid_orders[:-1]
    if len(valid_orders) == 1:
        return valid_orders[0]
    if (
        is_ambiguous := np.ptp([seconds_by_order[order] for order in valid_orders], axis=0) > 0
    ).any():
        location = cells.describe_location(list(cell_by_date.values())[is_ambiguous.argmax()])
        choices = " or ".join(f"`date_order='{order}'`" for order in valid_orders)
        raise InputError(
            f"{location} can be read in more than one order, and no date in the column "
            f"determines which: pass {choices}"
        )
    return None


def _infer_century_start(seconds: np.ndarray) -> int:
    """Return the first year of the 100-year window for two-digit years. The window starts in
    the middle of the longest interval without dates, so that the dates are contiguous in it."""
    years = np.unique(seconds.astype(np.int64).astype("M8[s]").astype("M8[Y]").astype(int)) + 1970
    if not len(years):
        return DEFAULT_FIRST_YEAR
    intervals = np.diff(years, append=years[0] + 100)
    return int(years[intervals.argmax()] + (intervals.max() + 1) // 2 - 100)
