"""The contents of a model file: a fitted pipeline or ensemble, and summaries of its training
data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self, cast

import numpy as np

from common.console import emit_notice
from common.data.dataset import Dataset
from common.data.schema import (
    CategoryColumn,
    Column,
    DateColumn,
    Schema,
    TermColumn,
    TextColumn,
    find_column_indices,
)
from common.data.tables.cells import quote
from common.data.texts import TextCorpus
from common.errors import InputError
from common.features.lags import LagFeatures
from common.features.pipeline import Preprocessor
from common.inference.decisions import DecisionPolicy, compute_cost_threshold
from common.inference.drift import TrainingProfile
from common.inference.ensembles import WeightedEnsemble
from common.inference.explanations import BackgroundDistribution, WeightedValues, compute_reasons
from common.inference.forecasting import ForecastPipeline, LagBacktest
from common.inference.pipeline import Pipeline
from common.models.estimator import Classifier, Predictor
from common.models.findings import Findings
from common.models.serializable import Serializable
from common.nets.generative import GenerativeModel
from common.tasks.labels import resolve_class
from common.tasks.metrics import Predictions
from common.timing import PhaseTimer
from common.trees.rules import Branch

OLD_FORMAT_HINT = "which models saved before 0.3.0 lack: retrain the model"


class RuleModel(Protocol):
    """The interface of a model whose `has_rules` is True."""

    def list_branches(
        self,
        names: Sequence[str],
        categories: Sequence[list[str] | None],
        date_columns: Sequence[int],
        decide: Callable[[np.ndarray], np.ndarray] | None,
        is_calibrated: bool,
        terms: Mapping[int, TermColumn],
    ) -> list[Branch]: ...


def check_named_features(schema: Schema) -> None:
    if not schema.has_named_features:
        raise InputError("`reasons` requires table columns, not pixels or sparse data")


@dataclass(eq=False)
class TrainedModel(Serializable, tag="trained"):
    pipeline: Pipeline | WeightedEnsemble  # compare.py blends several
    policy: DecisionPolicy
    row_count: int
    profile: TrainingProfile | None = None
    has_independent_rows: bool = True  # False if the training rows are grouped or time-ordered
    # Set only for a model that will be saved or explained
    background: BackgroundDistribution | None = None
    digest: int | None = None  # a hash of the whole training set
    scores: dict[str, Any] | None = None  # from the run that trained it
    lag_backtest: LagBacktest | None = None  # set if a backtest selected or rejected lag features

    @property
    def pipelines(self) -> list[Pipeline]:
        return (
            self.pipeline.pipelines
            if isinstance(self.pipeline, WeightedEnsemble)
            else [self.pipeline]
        )

    @property
    def primary_pipeline(self) -> Pipeline:
        return (
            self.pipeline.primary_pipeline
            if isinstance(self.pipeline, WeightedEnsemble)
            else self.pipeline
        )

    @property
    def preprocessor(self) -> Preprocessor:
        return self.primary_pipeline.preprocessor

    @property
    def model(self) -> Predictor:
        return self.primary_pipeline.primary_estimator

    @property
    def schema(self) -> Schema:
        return self.primary_pipeline.schema

    @property
    def lags(self) -> LagFeatures | None:
        """The lag features of the pipeline, or of the first member of a blend that has them."""
        return next(
            (
                pipeline.lags
                for pipeline in self.pipelines
                if isinstance(pipeline, ForecastPipeline)
            ),
            None,
        )

    @property
    def has_rules(self) -> bool:
        return self.model.has_rules and not isinstance(self.pipeline, WeightedEnsemble)

    @property
    def stored_row_count(self) -> int:
        return max(pipeline.primary_estimator.stored_row_count for pipeline in self.pipelines)

    def predict(self, data: Dataset, timer: PhaseTimer | None = None) -> Predictions:
        if not data.row_count:
            return self.predict(self.make_placeholder_row())[:0]
        predictions = self.pipeline.compute_predictions(data, timer or PhaseTimer())
        return self.policy(replace(predictions, weights=data.weights), data)

    def with_reasons(
        self, predictions: Predictions, data: Dataset, reason_count: int
    ) -> Predictions:
        self.check_reasons()
        texts, effects = compute_reasons(
            self.drop_interval().predict,
            self._compressed_background,
            data,
            reason_count,
            self.lags.history if self.lags else None,
        )
        return replace(predictions, reasons=texts, effects=effects)

    @cached_property
    def _compressed_background(self) -> list[WeightedValues]:
        """Cached, as it takes far longer to compute than one row's reasons."""
        assert self.background
        return self.background.compress_values(
            self.drop_interval().predict, self.make_placeholder_row()
        )

    def check_reasons(self) -> None:
        check_named_features(self.schema)
        if not self.background:
            raise InputError(f"`reasons` needs a background distribution, {OLD_FORMAT_HINT}")

    def with_interval(self, level: float) -> Self:
        if not self.schema.task.is_regression:
            raise InputError(
                f"`interval={level}` requires a regressor, but this model predicts classes"
            )
        if not self.policy.intervals:
            raise InputError(f"`interval` needs out-of-fold errors, {OLD_FORMAT_HINT}")
        return replace(self, policy=replace(self.policy, interval_level=level))

    def drop_interval(self) -> Self:
        return replace(self, policy=replace(self.policy, interval_level=None))

    def with_threshold(
        self, threshold: float | None, costs: tuple[float, ...] | None, positive: Any
    ) -> Self:
        """Return a copy that predicts `positive` if its probability is at least `threshold`, or at
        least the threshold that `costs` determine."""
        name, classes = "costs" if costs else "threshold", self.model.class_labels.tolist()
        if len(classes) != 2:
            raise InputError(f"`{name}` needs a target with two classes, not {len(classes)}")
        positive = self.policy.positive if positive is None else resolve_class(positive, classes)
        if positive is None:
            raise InputError("this model has no positive class: set one with `positive`")
        if not self.predict(self.make_placeholder_row()).are_probabilities:
            raise InputError(f"`{name}` needs probabilities, but this model outputs only scores")
        if costs and any(pipeline.lacks_calibration for pipeline in self.pipelines):
            raise InputError(
                "`costs` needs calibrated probabilities, which this model lacks: "
                "retrain it with calibration, or pass `threshold`"
            )
        threshold = compute_cost_threshold(costs) if costs else threshold
        policy = replace(self.policy, positive=positive, threshold=threshold, costs=costs)
        # The stored accuracies were measured at the previous threshold.
        scores = self.scores and {
            key: value for key, value in self.scores.items() if "accuracy" not in key
        }
        return replace(self, policy=policy, scores=scores)

    def predict_uncalibrated(self, data: Dataset) -> Predictions | None:
        """Return the predictions before calibration, or None for an ensemble or an uncalibrated
        model."""
        if isinstance(self.pipeline, WeightedEnsemble) or self.pipeline.calibrator is None:
            return None
        uncalibrated_pipeline = replace(self.pipeline, calibrator=None)
        if isinstance(self.model, Classifier) and self.model.gives_probabilities:
            return uncalibrated_pipeline.compute_predictions(data, PhaseTimer())
        return uncalibrated_pipeline.convert_estimates(
            self.model.estimates(self.preprocessor.transform(data)).clip(0, 1)
        )

    def report_drift(self, data: Dataset) -> None:
        """Emit a notice for each column of `data` that has drifted from the training data."""
        if self.profile:
            self.profile.report_drift(data)
        if self.lags:
            self.lags.report_unusual_rows(data)
        for vocabulary in self.preprocessor.vocabularies_:
            j = self.schema.names.index(name := self.preprocessor.schema.names[vocabulary.column])
            term_counts = vocabulary.count_terms(data.texts[j], data.X[:, j])
            if unknown_count := np.count_nonzero(
                (np.diff(term_counts.indptr) == 0) & ~np.isnan(data.X[:, j])
            ):
                row_count_text = f"{unknown_count:,} of {data.row_count:,} rows"
                emit_notice(f"column {quote(name)} has no known word in {row_count_text}")

    def make_placeholder_row(self) -> Dataset:
        texts = {j: TextCorpus([""]) for j in find_column_indices(self.schema.columns, TextColumn)}
        return Dataset(np.zeros((1, len(self.schema.columns))), None, self.schema, texts=texts)

    @property
    def columns(self) -> list[Column]:
        return self.preprocessor.get_output_columns(self.model.n_features_in_)

    def findings(self) -> Findings:
        """Return the estimator's findings, omitting the out-of-bag score if it is invalid."""
        if isinstance(self.pipeline, WeightedEnsemble):
            return Findings()
        findings = self.model.findings([column.name for column in self.columns])
        # Among dependent rows, an out-of-bag row's neighbors are in the bag.
        is_valid = self.has_independent_rows and not self.primary_pipeline.target_transform.is_log
        return findings if is_valid else replace(findings, out_of_bag=None)

    def list_branches(self) -> list[Branch]:
        """Return the branches of a model that `has_rules`, with each leaf's predicted label."""
        columns, pipeline = self.columns, self.primary_pipeline

        def predict_labels(estimates: np.ndarray) -> np.ndarray:
            return self.policy(pipeline.convert_estimates(estimates)).values

        return cast(RuleModel, self.model).list_branches(
            [column.name for column in columns],
            [column.values if isinstance(column, CategoryColumn) else None for column in columns],
            find_column_indices(columns, DateColumn),
            None if self.model.task.is_regression else predict_labels,
            pipeline.calibrator is not None,
            {j: column for j, column in enumerate(columns) if isinstance(column, TermColumn)},
        )

    def validate_fields(self) -> None:
        """Also predict one row, which fails if the fields' shapes are inconsistent."""
        super().validate_fields()
        self.predict(self.make_placeholder_row())
        if self.model.task is not self.schema.task:
            raise InputError(
                f"model task {self.model.task.name!r} does not match "
                f"schema task {self.schema.task.name!r}"
            )


@dataclass(eq=False)
class TrainedGenerator(Serializable, tag="trained_generator"):
    model: GenerativeModel
    schema: Schema

    def validate_fields(self) -> None:
        super().validate_fields()
        self.model.sample(len(self.model.classes_))
