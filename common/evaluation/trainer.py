"""Fit a preprocessor, a model, its calibration and its decision policy, on training rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

import numpy as np

from common.data.dataset import Dataset
from common.data.schema import Schema
from common.data.series.future import require_series_index
from common.data.splitting.splitter import Splitter
from common.errors import InputError
from common.evaluation.fitting import SCORE_SAMPLE_ROWS, build_training_set, fit_estimator
from common.evaluation.lag_backtest import (
    TRIAL_ROWS,
    can_backtest,
    run_lag_backtest,
    should_use_lags,
)
from common.evaluation.lag_examples import LagExamples
from common.evaluation.out_of_fold import (
    can_use_builtin_predictions,
    fit_calibrator,
    needs_calibration,
    predict_out_of_fold,
)
from common.evaluation.overlap import compute_digest
from common.features.pipeline import Recipe
from common.features.recipes import choose_recipe
from common.inference.decisions import DecisionPolicy, compute_cost_threshold
from common.inference.drift import TrainingProfile
from common.inference.ensembles import WeightedEnsemble
from common.inference.explanations import BackgroundDistribution
from common.inference.forecasting import ForecastPipeline, LagBacktest
from common.inference.intervals import ConformalIntervals
from common.inference.pipeline import Pipeline
from common.inference.target_transform import TargetTransform
from common.inference.trained_model import TrainedModel
from common.models.estimator import Classifier, Predictor, compute_class_weights
from common.registry import PREDICTORS, get_script_name
from common.tasks.labels import normalize_label, resolve_class
from common.tasks.metrics import Predictions, find_best_f1_threshold
from common.timing import PhaseTimer

Settings = dict[str, Any]  # values for some parameters of a model or of its recipe
OutOfFold = tuple[Dataset, Predictions]  # training rows, and their out-of-fold predictions


@dataclass(frozen=True)
class Trainer:
    model: Predictor  # an unfitted template, which each fit copies
    image_recipe: Recipe | None = None  # the default features for images; None takes the script's
    splitter: Splitter = field(default_factory=Splitter)
    recipe_params: Settings = field(default_factory=dict)  # overrides of the default recipe
    limit: int | None = None  # the maximum number of training rows
    timer: PhaseTimer = field(default_factory=PhaseTimer)
    metric: str | None = None  # used to rank settings or models
    positive: Any = None
    threshold: float | Literal["auto"] | None = None
    costs: tuple[float, ...] | None = None  # determine the threshold
    calibration: bool = True
    log_target: bool = False
    interval: float | None = None
    reason_count: int | None = None
    will_be_saved: bool = False  # if True, the model must support any later `interval` or `reasons`
    lags: bool | None = None  # for series; None lets a backtest decide
    lag_backtest: LagBacktest | None = None  # a cached result, reused by `resolve_lags`
    is_trial: bool = False  # a fit for the lag backtest: at most TRIAL_EXAMPLES, and no bagging

    def resolve_defaults(self, data: Dataset, settings: Sequence[Settings] = ()) -> Self:
        """Return a copy with the model's defaults, the metric and the positive class fixed for
        `data`, so that all folds agree. Parameters in `settings` count as explicit."""
        model, classes = self.model, data.schema.classes or []
        explicit_names, defaults = model.explicit_params.union(self.recipe_params, *settings), {}
        if self.get_recipe(data.schema).patches:
            defaults = model.get_patch_defaults(explicit_names)
        elif data.schema.has_named_features and not data.texts:
            defaults = model.table_defaults(explicit_names)
        params = {name: value for name, value in defaults.items() if name not in explicit_names}
        if isinstance(model, Classifier) and isinstance(model.class_weight, dict):
            params["class_weight"] = _resolve_class_keys(model.class_weight, classes)
        return replace(
            self.with_settings(params),
            metric=self._resolve_metric(data),
            positive=self._resolve_positive(data),
        )

    def _resolve_metric(self, data: Dataset) -> str:
        task = self.model.task
        if self.metric is None:
            default_metric = task.choose_metric(data.labels, self.model.get_params())
            default_metric = "mase" if data.schema.series_index else default_metric
            default_metric = "log_loss" if self.costs else default_metric
            return "rmsle" if self.log_target else default_metric
        if self.metric not in task.metrics:
            raise InputError(
                f"`metric={self.metric!r}` does not apply: use one of {', '.join(task.metrics)}"
            )
        if self.metric == "rmsle" and not self.log_target and data.labels.min() < 0:
            raise InputError(
                f"`metric='rmsle'` needs targets >= 0; the minimum is {data.labels.min():g}"
            )
        if self.metric == "mase":
            require_series_index(data.schema, "metric='mase'")
        return self.metric

    def _resolve_positive(self, data: Dataset) -> Any:
        classes = data.schema.classes or []
        if len(classes) != 2:
            for name in "threshold", "costs", "positive":
                if getattr(self, name) is not None:
                    raise InputError(
                        f"`{name}` needs a target with two classes, not {len(classes)}"
                    )
            return None
        if self.positive is not None:
            return resolve_class(self.positive, classes)
        return classes[0] if np.mean(data.labels == classes[0]) < 0.5 else classes[1]

    def with_settings(self, settings: Settings) -> Self:
        recipe_names = {item.name for item in fields(Recipe)}
        recipe_params = {name: value for name, value in settings.items() if name in recipe_names}
        model_params = {name: value for name, value in settings.items() if name not in recipe_names}
        return replace(
            self,
            model=replace(self.model, **model_params),
            recipe_params=self.recipe_params | recipe_params,
        )

    def as_temporary(self) -> Self:
        """Return a copy for a model that will be neither saved nor explained."""
        return replace(self, will_be_saved=False, reason_count=None)

    def get_recipe(self, schema: Schema) -> Recipe:
        entry = PREDICTORS.get(get_script_name(self.model))
        image_recipe = self.image_recipe or (
            entry.recipe if entry and schema.image_shape else Recipe()
        )
        return choose_recipe(schema, image_recipe, self.recipe_params, self.model)

    def limit_rows(self, data: Dataset) -> Dataset:
        """Return at most `limit` rows of `data`: the latest if lags may be used, else a sample."""
        if self.limit and self.lags is not False and data.schema.series_index:
            assert data.times is not None
            return data.take(np.sort(np.argsort(-data.times, kind="stable")[: self.limit]))
        return self.splitter.sample(data, self.limit)

    @property
    def needs_out_of_fold(self) -> bool:
        """True if the decision policy is fitted to out-of-fold predictions."""
        if self.model.task.is_regression:
            return bool(self.interval or self.will_be_saved)
        return self.threshold == "auto"

    def fit(self, data: Dataset, eval_data: Dataset | None = None) -> TrainedModel:
        """Fit on `data`. A model that `keeps_curves` scores `eval_data` for its learning curves,
        which do not affect training."""
        trainer, data = self.resolve_defaults(data), self.limit_rows(data)
        trainer = trainer.resolve_lags(data)
        fit_pipeline = trainer._fit_forecast_pipeline if trainer.lags else trainer._fit_pipeline
        pipeline, out_of_fold = fit_pipeline(data, eval_data)
        return trainer.build_trained_model(
            pipeline, data, trainer.fit_decision_policy(data, out_of_fold)
        )

    def resolve_lags(self, data: Dataset) -> Self:
        """Return a copy whose `lags` is True or False, by a backtest on `data` unless it is set."""
        if self.lags is not None or not can_backtest(data):
            return replace(self, lags=bool(self.lags))
        trial_trainer = replace(
            self.as_temporary(), timer=PhaseTimer(), interval=None, is_trial=True
        )
        with self.timer.measure("backtest"):
            backtest = self.lag_backtest or run_lag_backtest(
                replace(trial_trainer, lags=True).fit,
                replace(trial_trainer, lags=False, limit=TRIAL_ROWS).fit,
                data,
            )
        return replace(self, lags=should_use_lags(backtest, data), lag_backtest=backtest)

    def _fit_forecast_pipeline(
        self, data: Dataset, eval_data: Dataset | None
    ) -> tuple[Pipeline, OutOfFold | None]:
        """Fit an ordinary pipeline to the examples of the lag features."""
        log_offset = self.fit_target_transform(data).offset if self.log_target else None
        with self.timer.measure("preprocess"):
            examples = LagExamples.from_data(data, log_offset, self.splitter.seed, self.is_trial)
            eval_examples = examples.convert_eval_data(eval_data) if eval_data else None
        pipeline, out_of_fold = replace(self, log_target=False)._fit_pipeline(
            examples.data, eval_examples
        )
        return (
            ForecastPipeline(pipeline.preprocessor, pipeline.model, lags=examples.lags),
            examples.to_forecasts(*out_of_fold) if out_of_fold else None,
        )

    def _fit_pipeline(
        self, data: Dataset, eval_data: Dataset | None
    ) -> tuple[Pipeline, OutOfFold | None]:
        transform = self.fit_target_transform(data)
        transformed_data = replace(data, y=transform.transform(data.labels), horizon=None)
        eval_data = eval_data and replace(eval_data, y=transform.transform(eval_data.labels))
        with self.timer.measure("preprocess"):
            training_set = build_training_set(
                self.model, self.get_recipe(data.schema), self.splitter, transformed_data
            )
        with self.timer.measure("fit"):
            estimator, estimates = fit_estimator(training_set, eval_data, self.is_trial)
            pipeline = Pipeline(training_set.preprocessor, estimator, target_transform=transform)
            should_calibrate = self.calibration and not self.model.task.is_regression
            needs_estimates = self.needs_out_of_fold or (
                should_calibrate and needs_calibration(training_set)
            )
            if needs_estimates and not (estimates and can_use_builtin_predictions(training_set)):
                model = replace(training_set.model, **pipeline.primary_estimator.get_refit_params())
                estimates = predict_out_of_fold(replace(training_set, model=model))
            if should_calibrate and isinstance(
                classifier := pipeline.primary_estimator, Classifier
            ):
                pipeline.calibrator = fit_calibrator(training_set, classifier, estimates)
        if not (self.needs_out_of_fold and estimates):
            return pipeline, None
        return pipeline, (
            data.take(estimates.row_indices),
            pipeline.convert_estimates(estimates.outputs),
        )

    def fit_target_transform(self, data: Dataset) -> TargetTransform:
        return TargetTransform.fit_log(data.labels) if self.log_target else TargetTransform()

    def fit_decision_policy(self, data: Dataset, out_of_fold: OutOfFold | None) -> DecisionPolicy:
        """Fit intervals or a threshold to `out_of_fold`, which is given if `needs_out_of_fold`."""
        if self.model.task.is_regression:
            policy = DecisionPolicy(min_prediction=0.0 if data.labels.min() >= 0 else None)
            if out_of_fold:
                out_of_fold_data, predictions = out_of_fold
                is_forecast = (
                    predictions.error_scales is not None
                )  # scales include the log transform
                transform = TargetTransform() if is_forecast else self.fit_target_transform(data)
                policy.intervals = ConformalIntervals.fit(
                    out_of_fold_data, policy(predictions), transform
                )
            return replace(policy, interval_level=self.interval)
        # Calibration removes the class weights from the probabilities, so they apply here.
        class_weight, weights = self.model.get_params().get("class_weight"), None
        if class_weight and self.calibration:
            classes, y = np.unique(data.labels, return_inverse=True)
            weights = compute_class_weights(class_weight, classes, np.bincount(y, data.weights))
        return DecisionPolicy(
            self.positive, self._fit_threshold(out_of_fold), weights, costs=self.costs
        )

    def _fit_threshold(self, out_of_fold: OutOfFold | None) -> float | None:
        if self.costs:
            return compute_cost_threshold(self.costs)
        if self.threshold != "auto":
            return self.threshold
        if not (out_of_fold and out_of_fold[0].row_count):
            raise InputError(
                "`threshold='auto'` needs an inner fold with both classes on its training side: "
                "pass more rows or groups, or a number for `threshold`"
            )
        out_of_fold_data, predictions = out_of_fold
        scores = predictions.get_class_scores(self.positive)
        return find_best_f1_threshold(
            out_of_fold_data.labels == self.positive, scores, out_of_fold_data.w
        )

    def build_trained_model(
        self, pipeline: Pipeline | WeightedEnsemble, data: Dataset, policy: DecisionPolicy
    ) -> TrainedModel:
        """Combine `pipeline` and `policy` with the summaries of `data` that later calls need."""
        with self.timer.measure("preprocess"):
            trained_model = TrainedModel(
                pipeline, policy, data.row_count, TrainingProfile.fit(data)
            )
            trained_model.has_independent_rows = data.split_type == "shuffled"
            trained_model.lag_backtest = self.lag_backtest
            if (self.will_be_saved or self.reason_count) and data.schema.has_named_features:
                trained_model.background = BackgroundDistribution.fit(data)
            trained_model.digest = compute_digest(data) if self.will_be_saved else None
        return trained_model

    def compute_training_score(
        self, trained_model: TrainedModel, data: Dataset, metric: str
    ) -> float | None:
        sample = self.splitter.sample(data, SCORE_SAMPLE_ROWS)
        return self.model.task.metrics[metric](sample.labels, trained_model.predict(sample))


def _resolve_class_keys(class_weight: dict[Any, float], classes: list[Any]) -> dict[Any, float]:
    """Return `class_weight` keyed by `classes`, whose type may differ from the caller's labels."""
    label_by_text = {normalize_label(label): label for label in classes}
    label_by_text |= {str(label): label for label in classes}
    weight_by_label = {}
    for key, weight in class_weight.items():
        label = label_by_text.get(str(key), label_by_text.get(normalize_label(key)))
        if label is None:
            raise InputError(f"`class_weight` names {key!r}, which is not a class of the target")
        weight_by_label[label] = weight
    return weight_by_label
