"""The model that `fit` and `load` return."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from common import console
from common.arrays.frames import FrameStyle
from common.config import OPTION_HINTS, READ_HINTS, convert_value, make_unknown_name_error
from common.data.dataset import Dataset, ReadOptions
from common.data.memory import LabelledRows
from common.data.series.future import make_future_rows
from common.data.sources import read_with_schema
from common.errors import InputError
from common.evaluation.scores import report_unseen_labels
from common.evaluation.validation import Evaluation
from common.inference.decisions import check_costs
from common.inference.trained_model import TrainedModel
from common.models.params import Count
from common.reports.contents import Report, build_report
from common.reports.formatting import Section, render_html, render_text
from common.reports.predictions import list_forecast_columns, list_scored_columns
from common.reports.saved_model import describe_saved_model
from common.reports.text import list_report_sections
from common.run_result import RunResult
from common.storage.model_file import save_model
from common.storage.writing import is_same_file, open_atomic
from common.tasks.labels import cast_labels
from common.tasks.metrics import Predictions
from common.timing import PhaseTimer


class Score(float):
    """A holdout score. Calling it with `rows` and `y` returns the model's score on that data, as
    scikit-learn's `score` method does."""

    compute: Callable[..., float]

    def __call__(self, rows: Any, y: Any = None, **read_options: Any) -> float:
        return self.compute(rows if y is None else LabelledRows(rows, y), read_options)

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


@dataclass(repr=False, eq=False)
class SavedModel:
    """A trained model. Its methods take `rows` as a path, a frame, records or an array, and the
    fields of `ReadOptions` as keywords."""

    script: str
    trained_model: TrainedModel
    result: RunResult | None = None  # of `fit`; it refers to the training data
    # A saved file's permissions are restricted to those of these files.
    source_paths: list[Path] = field(default_factory=list)
    frame_style: FrameStyle | None = None  # of the frame that `fit` was given
    is_loaded: bool = False  # if True, `source_paths` holds the model file, not the training data
    report: Report | None = field(init=False)  # the --json report of `fit`

    def __post_init__(self) -> None:
        self.report = self.result.report if self.result else None

    def __getstate__(self) -> dict[str, Any]:
        """Exclude the training data and its index from a pickle."""
        frame_style = self.frame_style and replace(self.frame_style, index=None)
        return vars(self) | {"result": None, "frame_style": frame_style}

    def __repr__(self) -> str:
        return render_text(self._list_sections())

    def _repr_html_(self) -> str:
        return render_html(self._list_sections())

    @property
    def score(self) -> Score:
        """The held-out accuracy or R^2, or NaN if none was measured."""
        metric = self.trained_model.schema.task.training_metric
        score = Score((self.trained_model.scores or {}).get(metric, math.nan))
        score.compute = self._compute_score
        return score

    @property
    def scored(self) -> Any:
        """The table of `--scored`: each held-out row's target and prediction."""
        result = self._require_scored_result("scored")
        assert result.source
        columns = dict(list_scored_columns(result.scored, result.source))
        for name in "truth", "prediction":
            # An unseen label may have no value of the labels' type.
            if np.isin(columns[name], self.trained_model.model.class_labels).all():
                columns[name] = self._cast_labels(columns[name])
        style = self.frame_style
        return style.make_frame(columns, columns["row"] - 1) if style else columns

    def plot(self) -> Any:
        """Return the matplotlib figure that `--plot` draws."""
        import matplotlib

        with matplotlib.rc_context():  # restores the caller's style
            return self._require_scored_result("plot").draw_figure()

    def with_threshold(
        self, threshold: float | None = None, *, costs: Any = None, positive: Any = None
    ) -> Self:
        """Return a copy that predicts `positive` if its probability is at least `threshold`, or
        that minimizes the expected cost under `costs`: (false positive, false negative)."""
        threshold = convert_value("threshold", OPTION_HINTS["threshold"], threshold)
        costs = convert_value("costs", OPTION_HINTS["costs"], costs)
        if (threshold is None) == (costs is None) or isinstance(threshold, str):
            raise InputError(
                "with_threshold takes either a number as `threshold`, or `costs`; "
                f"got threshold={threshold!r} and costs={costs!r}"
            )
        if costs is not None:
            check_costs(costs)
        trained_model = self.trained_model.with_threshold(threshold, costs, positive)
        result = self.result and self.result.with_model(trained_model)
        return replace(
            self, trained_model=result.trained_model if result else trained_model, result=result
        )

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self._cast_labels(self.trained_model.model.class_labels))

    def predict(self, rows: Any, **read_options: Any) -> np.ndarray:
        return self._cast_labels(self._compute_predictions(rows, read_options).values)

    def predict_proba(self, rows: Any, **read_options: Any) -> np.ndarray:
        predictions = self._compute_predictions(rows, read_options)
        if not predictions.are_probabilities:
            raise InputError(f"this {self.script} model outputs no probabilities: use predict")
        # The model sorts labels such as 2.5 and 10.5 as text, and `classes_` in their own type.
        return predictions.scores[:, np.argsort(self._cast_labels(predictions.classes))]

    def predict_interval(self, rows: Any, level: float = 0.9, **read_options: Any) -> np.ndarray:
        """Return the lower and upper bounds at coverage `level`, with shape (rows, 2)."""
        if not 0 < level < 1:
            raise InputError(f"`level` must be between 0 and 1, not {level}")
        bounds: Any = (
            self.trained_model.with_interval(level)
            .predict(self._read_rows(rows, read_options))
            .bounds
        )
        return bounds

    def forecast(self, horizon: int, interval: float | None = None) -> Any:
        """Return the table that the script writes for the next `horizon` steps of each series.
        `interval` adds bounds with that coverage."""
        horizon = convert_value("horizon", OPTION_HINTS["horizon"], horizon or 0)
        interval = convert_value("interval", OPTION_HINTS["interval"], interval)
        trained_model = (
            self.trained_model.with_interval(interval) if interval else self.trained_model
        )
        future_rows = make_future_rows(trained_model.schema, horizon)
        with console.convert_notices_to_warnings():
            trained_model.report_drift(future_rows)
        columns = dict(list_forecast_columns(trained_model.predict(future_rows), future_rows))
        return self.frame_style.make_frame(columns) if self.frame_style else columns

    def reasons(self, rows: Any, count: int = 3, **read_options: Any) -> tuple[Any, Any]:
        """Return two (rows, count) arrays: reasons such as plan=basic, and their effects."""
        count = convert_value("count", Count, count)
        data = self._read_rows(rows, read_options)
        predictions = self.trained_model.with_reasons(self.trained_model.predict(data), data, count)
        return predictions.reasons, predictions.effects

    def save(self, path: str | PathLike[str]) -> None:
        if not self.is_loaded and any(
            is_same_file(Path(path), source) for source in self.source_paths
        ):
            raise InputError(f"saving to {path} would replace the training data")
        with open_atomic(Path(path), list(filter(Path.exists, self.source_paths))) as file:
            save_model(file, self.script, self.trained_model)

    def _cast_labels(self, labels: np.ndarray) -> np.ndarray:
        return cast_labels(labels, self.trained_model.schema.label_type)

    def _compute_predictions(self, rows: Any, read_options: dict[str, Any]) -> Predictions:
        return self.trained_model.predict(self._read_rows(rows, read_options))

    def _read_rows(
        self, rows: Any, read_options: dict[str, Any], labelled: bool = False
    ) -> Dataset:
        """Read `rows` with the training schema, and issue any notices as warnings."""
        for name in read_options.keys() - READ_HINTS.keys():
            raise make_unknown_name_error("this method", name, READ_HINTS)
        options = ReadOptions(
            **{
                name: convert_value(name, READ_HINTS[name], value)
                for name, value in read_options.items()
                if value is not None
            }
        )
        with console.convert_notices_to_warnings():
            data = read_with_schema(rows, self.trained_model.schema, options, labelled=labelled)
            self.trained_model.report_drift(data)
        return data

    def _compute_score(self, rows: Any, read_options: dict[str, Any]) -> float:
        data, task = (
            self._read_rows(rows, read_options, labelled=True),
            self.trained_model.schema.task,
        )
        predictions = self.trained_model.predict(data)
        with console.convert_notices_to_warnings():
            report_unseen_labels([(data.labels, predictions)])
        score = task.metrics[task.training_metric](data.labels, predictions)
        assert score is not None
        return score

    def _require_scored_result(self, attribute_name: str) -> RunResult:
        if not (self.result and self.result.scored):
            raise InputError(
                f"`{attribute_name}` needs held-out rows: "
                "call fit with `test_size` > 0, `cv` or `test`"
            )
        return self.result

    def _list_sections(self) -> list[Section]:
        if self.result:
            return self.result.list_sections()
        evaluation = Evaluation(self.trained_model, self.trained_model.row_count)
        report = build_report(self.script, evaluation, PhaseTimer()) | {"loaded": True}
        return list_report_sections(report | describe_saved_model(self.trained_model))
