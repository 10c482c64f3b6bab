"""The targets of all series as one (steps, series) array, and the seasons that it spans."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from common.data.calendar_units import YEAR
from common.data.dataset import Dataset
from common.data.series.index import SeriesIndex
from common.models.serializable import Serializable

# The season lengths to test if time is a plain number, and the autocorrelation to accept one.
CANDIDATE_SEASONS, MIN_AUTOCORRELATION = (4, 7, 12, 24, 52), 0.3


@dataclass(eq=False)
class History(Serializable, tag="history"):
    """Time t indexes `y` from 1. y[0] is all NaN, and represents any time before the history."""

    index: SeriesIndex
    y: np.ndarray  # (steps + 1, series), NaN where there is no row
    step_offset: int  # the grid's step at t = 0

    @classmethod
    def fit(cls, data: Dataset) -> Self:
        """Return the history of `data`, which must have a series index."""
        index = data.schema.series_index
        assert index
        series_indices, steps = index.find_positions(data.columns)
        steps = steps[series_indices >= 0]
        history = cls(index, np.empty((np.ptp(steps) + 2, index.series_count)), steps.min() - 1)
        history.y = history.average_by_cell(data, data.labels)
        return history

    def find_positions(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's time t and series s. For a row without a history, s is -1."""
        series_indices, steps = self.index.find_positions(data.columns)
        return steps - self.step_offset, np.where(
            self.last[-1, series_indices] > 0, series_indices, -1
        )

    def average_by_cell(self, data: Dataset, values: np.ndarray) -> np.ndarray:
        """Return the mean of `values`, one per row of `data`, in each (step, series) of `y`."""
        series_indices, steps = self.index.find_positions(data.columns)
        cell_indices = ((steps - self.step_offset) * self.y.shape[1] + series_indices)[
            series_indices >= 0
        ]
        sums, counts = (
            np.bincount(cell_indices, weights, self.y.size)
            for weights in (values[series_indices >= 0], None)
        )
        return (sums / np.where(counts, counts, np.nan)).reshape(self.y.shape)

    @property
    def step_count(self) -> int:
        return len(self.y) - 1

    @cached_property
    def first(self) -> np.ndarray:
        """(series,) the time of each series' first target."""
        return np.isnan(self.y).argmin(axis=0)

    @cached_property
    def last(self) -> np.ndarray:
        """(steps + 1, series) the time of the latest target up to each time, or 0."""
        return find_latest(~np.isnan(self.y))

    def find_origins(self, t: np.ndarray, s: np.ndarray) -> np.ndarray:
        """Return the time of the latest target of series `s` before `t`, or else of its first."""
        return np.maximum(self.last[(t - 1).clip(0, self.step_count), s], self.first[s])

    def measure_horizon(self, data: Dataset) -> int:
        """Return the number of steps by which `data` extends past the end of a series, or 0.
        This is the 0.9 quantile over series, because the rest may have been discontinued."""
        t, s = self.find_positions(data)
        horizon_by_series = np.zeros(self.y.shape[1], int)
        np.maximum.at(horizon_by_series, s[s >= 0], (t - self.last[-1, s])[s >= 0])
        return (
            int(np.quantile(horizon_by_series[horizon_by_series > 0], 0.9, method="higher"))
            if horizon_by_series.any()
            else 0
        )

    @cached_property
    def season_lengths(self) -> list[int]:
        """The lengths of the seasons that are shorter than the history. Ascending."""
        if self.index.grid.unit != "number":
            return [length for length in self.index.grid.season_lengths if length < self.step_count]
        differences = np.nan_to_num(np.diff(self.y, axis=0))
        differences -= differences.mean(axis=0)
        differences /= differences.std(axis=0) + 1e-300
        lengths = [length for length in CANDIDATE_SEASONS if 2 * length < self.step_count]
        correlations = [np.mean(differences[length:] * differences[:-length]) for length in lengths]
        if max(correlations, default=0) < MIN_AUTOCORRELATION:
            return []
        return [lengths[np.argmax(correlations)]]

    @property
    def season_length(self) -> int:
        """The length of the main season, or 1 if there is none."""
        return max(self.season_lengths, default=1)

    @property
    def has_extra_year(self) -> bool:
        """True if the history spans over a year, and `season_length` is shorter than a year."""
        times = self.get_times(np.array([1, self.step_count]))
        return self.index.grid.divides_day and np.ptp(times) > YEAR

    def get_times(self, t: np.ndarray) -> np.ndarray:
        return self.index.grid.to_times(t + self.step_offset)

    def find_same_date(self, t: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return the latest time, up to `origins`, that has the calendar date of `t`; or 0."""
        year_counts = np.maximum(np.rint((self.get_times(t) - self.get_times(origins)) / YEAR), 1)
        nearest_steps, fallback_steps = (
            self.index.grid.subtract_years(t + self.step_offset, year_counts + extra_year_count)
            - self.step_offset
            for extra_year_count in (0, 1)
        )
        return np.where(nearest_steps <= origins, nearest_steps, fallback_steps).clip(0)


def find_same_phase(t: np.ndarray, origins: np.ndarray, season_length: int) -> np.ndarray:
    """Return the latest time, up to `origins`, congruent to `t` modulo `season_length`; or 0."""
    return (origins - (origins - t) % season_length).clip(0)


def find_latest(is_observed: np.ndarray) -> np.ndarray:
    """Return, per cell of `is_observed`, the last True index up to it along axis 0; or 0."""
    indices = np.arange(len(is_observed)).reshape(-1, *[1] * (is_observed.ndim - 1))
    return np.maximum.accumulate(indices * is_observed)
