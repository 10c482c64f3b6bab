"""Identify each row of a table by its series and its step."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from common.data.series.grid import TimeGrid
from common.data.series.time_columns import NamedColumns, TimeColumns
from common.errors import InputError
from common.models.serializable import Serializable

MIN_STEP_COUNT = 6  # minimum series length, as a median over the rows
MAX_CONFLICT_FRACTION = 0.02  # fraction of rows that repeat a (series, step) with another target
MAX_CELLS_PER_ROW = 20  # of the (steps, series) array, which a sparse panel would mostly waste
MAX_FORECAST_ROWS = 10_000_000


@dataclass(eq=False)
class SeriesIndex(Serializable, tag="series_index"):
    time_columns: TimeColumns
    grid: TimeGrid
    keys: list[str]  # the columns that identify a series; none for a single series
    # By name, each series' value of the keys and of the other columns that are constant within it
    attributes: dict[str, np.ndarray]
    last_steps: np.ndarray  # (series,)

    @classmethod
    def fit(
        cls, columns: NamedColumns, y: np.ndarray, time_columns: TimeColumns, keys: list[str]
    ) -> Self | None:
        """Return the index of the rows, or None if they are not series on a regular grid."""
        times = time_columns.combine_fields(columns)
        is_valid = ~np.isnan([times, *(columns[key] for key in keys)]).any(axis=0)
        times, y, series_indices = times[is_valid], y[is_valid], np.zeros(is_valid.sum(), int)
        for key in keys:
            codes = np.unique(columns[key][is_valid], return_inverse=True)[1]
            series_indices = np.unique(series_indices * len(codes) + codes, return_inverse=True)[1]
        if not (len(y) and (grid := TimeGrid.fit(times, series_indices, time_columns.is_calendar))):
            return None
        steps, row_counts = grid.to_steps(times), np.bincount(series_indices)
        order = np.lexsort((steps, series_indices))
        is_same_series = np.diff(series_indices[order]) == 0
        is_conflict = is_same_series & (np.diff(steps[order]) == 0) & (np.diff(y[order]) != 0)
        if (
            is_conflict.mean() > MAX_CONFLICT_FRACTION
            or np.median(row_counts[series_indices]) < MIN_STEP_COUNT
            or int(np.ptp(steps)) * len(row_counts) > MAX_CELLS_PER_ROW * len(y)
        ):
            return None
        last_row_indices, attributes = order[row_counts.cumsum() - 1], {}
        for name, values in columns.items():
            values = values[is_valid].astype(float)
            if np.array_equal(values, values[last_row_indices][series_indices], equal_nan=True):
                attributes[name] = values[last_row_indices]
        attributes = {
            column_name: series_values
            for column_name, series_values in attributes.items()
            if column_name not in time_columns.names
        }
        return cls(time_columns, grid, keys, attributes, steps[last_row_indices])

    @property
    def names(self) -> list[str]:
        """The columns that identify a row."""
        return [*self.keys, *self.time_columns.names]

    @property
    def series_count(self) -> int:
        return len(self.last_steps)

    @cached_property
    def _sorted_keys(self) -> np.ndarray:
        return self._pack_keys(self.attributes)

    def find_positions(self, columns: NamedColumns) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's series index and step. The index is -1 if the series is unseen, or if
        a key or the time is missing."""
        times = self.time_columns.combine_fields(columns)
        series_indices = np.zeros(len(times), int)
        if self.keys:
            keys = self._pack_keys(columns)
            series_indices = np.searchsorted(self._sorted_keys, keys).clip(
                max=self.series_count - 1
            )
            series_indices[self._sorted_keys[series_indices] != keys] = -1
        series_indices[np.isnan(times)] = -1
        return series_indices, self.grid.to_steps(np.nan_to_num(times, nan=self.grid.anchor))

    def make_future_columns(self, horizon: int) -> dict[str, np.ndarray]:
        """Return the attribute and time columns of the `horizon` steps after `last_steps`."""
        if horizon * self.series_count > MAX_FORECAST_ROWS:
            raise InputError(
                f"`horizon={horizon}` for {self.series_count:,} series exceeds the limit of "
                f"{MAX_FORECAST_ROWS:,} rows"
            )
        steps = (self.last_steps[:, None] + np.arange(1, horizon + 1)).ravel()
        columns = {name: values.repeat(horizon) for name, values in self.attributes.items()}
        return columns | self.time_columns.split(self.grid.to_times(steps))

    def _pack_keys(self, columns: NamedColumns) -> np.ndarray:
        """Return each row's keys as one record. Records sort in the order of the series."""
        keys = np.column_stack([columns[key] for key in self.keys]).astype(float)
        return keys.view([("", float)] * len(self.keys))[:, 0]
