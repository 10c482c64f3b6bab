"""The regular grid of a series, which numbers its times as consecutive steps."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from common.data.calendar_units import DAY, WEEK, YEAR, from_months, to_months
from common.models.serializable import Serializable

MIN_ON_GRID_FRACTION = 0.9  # fraction of the times within 0.1 intervals of a step
MIN_CONSECUTIVE_FRACTION = 0.5  # fraction of the time differences that are exactly one step
MAX_STEP = 10**12  # farther steps are clipped, to prevent an integer overflow


@dataclass(eq=False)
class TimeGrid(Serializable, tag="time_grid"):
    unit: Literal["second", "month", "number"]
    interval: float  # in `unit`s
    anchor: float  # the time of step 0
    # Slots that are never used, such as weekends, are not counted as steps. The used slots repeat
    # every `period` intervals, and `slots` lists them.
    period: int
    slots: np.ndarray

    @classmethod
    def fit(cls, times: np.ndarray, series: np.ndarray, is_calendar: bool) -> Self | None:
        """Return the grid of `times`, or None if they are irregular within their `series`."""
        order = np.lexsort((times, series))
        times, is_same_series = times[order], np.diff(series[order]) == 0
        is_pair = is_same_series & (np.diff(times) > 0)
        if not is_pair.any():
            return None
        intervals = np.diff(times)[is_pair]
        interval = float(np.quantile(intervals, 0.5, method="lower"))
        grid = cls(
            "second" if is_calendar else "number", interval, times.max(), 1, np.zeros(1, int)
        )
        if is_calendar and interval > 28 * DAY:
            grid = replace(grid, unit="month", interval=float(round(12 * interval / YEAR)))
        offsets = grid._count_intervals(times)
        if np.mean(np.abs(offsets - np.rint(offsets)) <= 0.1) < MIN_ON_GRID_FRACTION:
            return None
        if grid.divides_day and np.ptp(times) >= 3 * WEEK:
            period = round(WEEK / interval)
            slots = np.unique(np.rint(offsets).astype(int) % period)
            grid = replace(grid, period=period, slots=slots)
        is_consecutive = np.diff(grid.to_steps(times))[is_pair] == 1
        return grid if is_consecutive.mean() >= MIN_CONSECUTIVE_FRACTION else None

    @property
    def divides_day(self) -> bool:
        return self.unit == "second" and DAY % self.interval == 0

    @property
    def season_lengths(self) -> list[int]:
        """The step counts of a day and a week if `divides_day`, else of a year; ascending."""
        if self.divides_day:
            steps_per_week = len(self.slots) if self.period > 1 else round(WEEK / self.interval)
            day_count = len(np.unique(self.to_times(np.arange(steps_per_week)) // DAY % 7))
            lengths = [
                steps_per_week // day_count if steps_per_week % day_count == 0 else 1,
                steps_per_week,
            ]
        else:
            year_length = {"second": YEAR, "month": 12, "number": 0}[self.unit]
            lengths = [round(year_length / self.interval)]
        return sorted({length for length in lengths if length > 1})

    def to_steps(self, times: np.ndarray) -> np.ndarray:
        """Return the nearest step to each of `times`. An unused slot gives the next step."""
        interval_counts = (
            np.rint(self._count_intervals(times)).clip(-MAX_STEP, MAX_STEP).astype(int)
        )
        cycle_indices, slot_offsets = np.divmod(interval_counts, self.period)
        return cycle_indices * len(self.slots) + np.searchsorted(self.slots, slot_offsets)

    def to_times(self, steps: np.ndarray) -> np.ndarray:
        cycle_indices, slot_indices = np.divmod(steps, len(self.slots))
        offsets = (cycle_indices * self.period + self.slots[slot_indices]) * self.interval
        if self.unit != "month":
            return self.anchor + offsets
        # Keep the anchor's day of the month or, if that is the last, the last day.
        anchor_month = to_months(np.array(self.anchor))
        is_month_end = self.anchor + DAY >= from_months(anchor_month + 1)
        month_end_times = from_months(anchor_month + offsets + 1) - DAY + self.anchor % DAY
        same_day_times = (
            from_months(anchor_month + offsets) + self.anchor - from_months(anchor_month)
        )
        return month_end_times if is_month_end else np.minimum(same_day_times, month_end_times)

    def subtract_years(self, steps: np.ndarray, year_counts: np.ndarray) -> np.ndarray:
        """Return the step at the calendar date of each of `steps`, `year_counts` years earlier."""
        times = self.to_times(steps)
        months = to_months(times)
        return self.to_steps(times - from_months(months) + from_months(months - 12 * year_counts))

    def _count_intervals(self, times: np.ndarray) -> np.ndarray:
        if self.unit == "month":
            return (to_months(times) - to_months(np.array(self.anchor))) / self.interval
        return (times - self.anchor) / self.interval
