"""The figure of a forecast: the largest series, with their backtests and their future."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from common.data.dataset import Dataset
from common.data.series.future import decode_index_columns
from common.data.series.history import History
from common.evaluation.scores import FoldResult
from common.features.smoothing import compute_mean
from common.inference.trained_model import TrainedModel
from common.reports.canvas import BLUE, GREY, ORANGE, truncate_label
from common.tasks.metrics import Predictions

MAX_SERIES = 4
MIN_SHOWN_STEPS = 60
SERIES_HEIGHT = 1.9  # in inches
DEFAULT_LEVEL = 0.9  # of the band, if no interval was requested

Curve = tuple[str, str, Dataset, Predictions]  # its label, its color, its rows and their forecast


def list_curves(
    trained_model: TrainedModel | None,
    fold_results: list[FoldResult],
    source: Dataset | None,
    new_data: Dataset | None,
) -> list[Curve]:
    """Return a curve for each scored fold, and one for the forecast of `new_data`."""
    curves = [
        ("backtest", ORANGE, source.take(fold.row_indices), fold.predictions)
        for fold in fold_results
        if source
    ]
    if trained_model and new_data:
        intervals = trained_model.policy.intervals
        if intervals and intervals.levels.max(initial=0) >= DEFAULT_LEVEL:
            trained_model = trained_model.with_interval(
                trained_model.policy.interval_level or DEFAULT_LEVEL
            )
        level = trained_model.policy.interval_level
        label = f"forecast, with its {100 * level:g}% interval" if level else "forecast"
        curves.append((label, BLUE, new_data, trained_model.predict(new_data)))
    return curves


@dataclass
class ForecastChart:
    history: History
    curves: list[Curve]
    target: str

    @property
    def series(self) -> np.ndarray:
        """The series to draw: those with the largest mean."""
        order = np.argsort(-np.abs(compute_mean(self.history.y)), kind="stable")
        return order[self.history.last[-1, order] > 0][:MAX_SERIES]

    @property
    def height(self) -> float:
        return 1.2 + SERIES_HEIGHT * len(self.series)

    def draw(self, panel: Any) -> None:
        from matplotlib.dates import ConciseDateFormatter

        all_axes = panel.subplots(len(self.series), sharex=True, squeeze=False)[:, 0]
        for axes, series_number in zip(all_axes, self.series):
            self._draw_series(axes, series_number)
        if self.history.index.time_columns.is_calendar:
            axis = all_axes[-1].xaxis
            axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
        handles, labels = all_axes[0].get_legend_handles_labels()
        handle_by_label = dict(zip(labels, handles))  # one entry for all the backtests
        panel.legend(
            handle_by_label.values(),
            handle_by_label,
            loc="outside upper right",
            ncols=3,
            frameon=False,
        )

    def _draw_series(self, axes: Any, series_number: int) -> None:
        """Draw the history and curves of `series_number`. t and s are rows' steps and series."""
        history, keys = self.history, self.history.index.keys
        positions = [history.find_positions(data) for _, _, data, _ in self.curves]
        all_t = np.concatenate([[history.step_count], *(t[s >= 0] for t, s in positions)])
        start_step = max(1, all_t.min() - max(MIN_SHOWN_STEPS, 2 * np.ptp(all_t)))
        visible_steps = np.arange(start_step, history.step_count + 1)
        axes.plot(
            self._convert_to_axis_values(visible_steps),
            history.y[visible_steps, series_number],
            color=GREY,
            label="history",
        )
        axes.set_ylabel(truncate_label(self.target))
        for (label, color, data, predictions), (t, s) in zip(self.curves, positions):
            row_indices = np.flatnonzero(s == series_number)[np.argsort(t[s == series_number])]
            x, marker = (
                self._convert_to_axis_values(t[row_indices]),
                "." if len(row_indices) < 10 else "",
            )
            if data.y is not None and t.max() > history.step_count:  # a separate test set
                axes.plot(x, data.y[row_indices], color=GREY, marker=marker)
            axes.plot(x, predictions.values[row_indices], color=color, marker=marker, label=label)
            if predictions.bounds is not None:
                axes.fill_between(
                    x, *predictions.bounds[row_indices].T, color=color, alpha=0.2, lw=0
                )
            if len(row_indices) and keys:
                columns = decode_index_columns(data.take(row_indices[:1]))
                title = ", ".join(f"{key} {truncate_label(columns[key][0])}" for key in keys)
                axes.set_title(truncate_label(title, 80), loc="left", fontsize=10)

    def _convert_to_axis_values(self, t: np.ndarray) -> np.ndarray:
        times = self.history.get_times(t)
        is_calendar = self.history.index.time_columns.is_calendar
        return times.astype(np.int64).astype("M8[s]") if is_calendar else times
