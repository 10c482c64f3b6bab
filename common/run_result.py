"""The result of a run, and its presentation as report sections and as a figure."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from common.data.dataset import Dataset
from common.data.series.history import History
from common.errors import InputError
from common.evaluation.scores import MAX_STORED_SCORES, FoldResult
from common.evaluation.trainer import Settings
from common.evaluation.validation import Evaluation
from common.inference.trained_model import TrainedModel
from common.reports.comparison import draw_comparison, list_comparison_sections
from common.reports.contents import Report, build_report
from common.reports.forecast_figure import ForecastChart, list_curves
from common.reports.formatting import Section
from common.reports.model_figure import draw_model_figure
from common.reports.text import list_report_sections
from common.tasks.metrics import Predictions
from common.timing import PhaseTimer
from common.trees.rules import format_rules

EXPLANATION_KEYS = ("importances", "importance_metric", "partial_dependence", "suspect_columns")


@dataclass
class RunResult:
    script: str  # the script name that is stored in the model file
    report: Report
    evaluation: Evaluation | None  # None for a comparison that needed no final model
    scored: list[FoldResult]
    source: Dataset | None  # the dataset that `FoldResult.row_indices` refer to
    new_data: Dataset | None  # the rows of `predict` or `horizon`
    training_data: Dataset | None = None  # None for a loaded model
    settings: list[Settings] = field(default_factory=list)  # the search candidates, in grid order
    timer: PhaseTimer = field(default_factory=PhaseTimer)
    is_interrupted: bool = False

    @property
    def trained_model(self) -> TrainedModel:
        assert self.evaluation
        return self.evaluation.trained_model

    @property
    def is_comparison(self) -> bool:
        return "models" in self.report

    def list_sections(self) -> list[Section]:
        list_sections = list_comparison_sections if self.is_comparison else list_report_sections
        return list_sections(self.report)

    def draw_figure(self) -> Any:
        forecasts = self._make_forecast_chart()
        if self.is_comparison:
            return draw_comparison(self.report, forecasts)
        assert self.evaluation
        return draw_model_figure(
            self.evaluation, self.report, self.new_data, self.settings, forecasts
        )

    def with_model(self, trained_model: TrainedModel) -> Self:
        """Return a copy for `trained_model`, which differs from `self.trained_model` only in its
        decision threshold. The held-out predictions are thresholded and scored again."""
        assert self.evaluation
        if any(fold.has_dropped_scores for fold in self.scored):
            raise InputError(
                f"the scored rows have over {MAX_STORED_SCORES:,} probabilities, which were "
                "dropped: pass `threshold` or `costs` to fit"
            )
        folds = [
            fold.with_policy(trained_model.policy, trained_model.schema.task)
            for fold in self.scored
        ]
        evaluation = replace(
            self.evaluation, trained_model=trained_model, scored=folds
        ).with_stored_scores()
        report = build_report(self.script, evaluation, self.timer)
        report |= {key: self.report[key] for key in EXPLANATION_KEYS if key in self.report}
        if trained_model.policy.positive != self.trained_model.policy.positive:
            report.pop("partial_dependence", None)  # its curves are of the previous positive class
        if "rules" in self.report:
            report["rules"] = format_rules(trained_model.list_branches())
        return replace(self, report=report | {"loaded": False}, evaluation=evaluation, scored=folds)

    def _make_forecast_chart(self) -> ForecastChart | None:
        """Return the forecast chart, or None if there are no series or their history is unknown."""
        trained_model, data = (
            self.evaluation.trained_model if self.evaluation else None,
            self.training_data,
        )
        if data and data.schema.series_index:
            history, target = History.fit(data), data.schema.target
        elif trained_model and trained_model.lags:
            history, target = trained_model.lags.history, trained_model.schema.target
        else:
            return None
        curves = list_curves(trained_model, self.scored, self.source, self.new_data)
        return ForecastChart(history, curves, target or "")

    def predict_new_data(self, reason_count: int | None) -> Predictions:
        """Predict `new_data`, with `reason_count` reasons per row. This is separate from training,
        so that a caller can save the model before a prediction fails."""
        assert self.new_data
        predictions = self.trained_model.predict(self.new_data, self.timer)
        if not reason_count:
            return predictions
        with self.timer.measure("explain"):
            return self.trained_model.with_reasons(predictions, self.new_data, reason_count)
