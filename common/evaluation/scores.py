"""Score a trained pipeline on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from common.console import emit_notice
from common.data.dataset import Dataset
from common.data.splitting.splitter import MIN_VALIDATION_ROWS
from common.evaluation.naive_forecast import (
    NaiveForecast,
    make_naive_forecast,
    make_seasonal_forecast,
)
from common.inference.decisions import DecisionPolicy
from common.inference.trained_model import TrainedModel
from common.optim.training import History
from common.tasks.metrics import (
    RANKING_METRICS,
    REGRESSION_METRICS,
    Predictions,
    compute_coverage,
    compute_log_loss,
    compute_per_class_scores,
    compute_variance,
)
from common.tasks.task import Task
from common.timing import PhaseTimer

# A fold with more class scores drops them, unless they will be written or plotted.
MAX_STORED_SCORES = 2**22


@dataclass
class FoldResult:
    """A model's predictions and scores on one test set."""

    truth: np.ndarray
    predictions: Predictions
    metrics: dict[str, float | None]
    baseline: np.ndarray  # for each row: the training rows' most frequent class, or their mean
    row_indices: np.ndarray  # into the data that the test set was taken from
    policy: DecisionPolicy | None = None  # the policy applied to `predictions`
    seconds: float = 0.0  # to fit and predict
    baseline_log_loss: float | None = None
    train_score: float | None = None
    is_training_row: np.ndarray | None = None  # for each row of a separate test set
    importances: np.ndarray | None = None
    naive: NaiveForecast | None = None
    uncalibrated: Predictions | None = None  # for the reliability curve
    curves: History | None = None  # the learning curves
    has_dropped_scores: bool = False

    @staticmethod
    def concatenate(folds: list["FoldResult"]) -> "FoldResult":
        names = ("truth", "baseline", "row_indices")
        row_arrays: Any = {
            name: np.concatenate([getattr(fold, name) for fold in folds]) for name in names
        }
        return FoldResult(
            **row_arrays,
            predictions=Predictions.concatenate([fold.predictions for fold in folds]),
            metrics={},
            train_score=average_scores([fold.train_score for fold in folds]),
            importances=average_importances(folds),
        )

    def with_policy(self, policy: DecisionPolicy, task: Task) -> "FoldResult":
        """Return a copy with `policy` applied to the class scores, and the metrics recomputed."""
        predictions = policy(self.predictions)
        metrics = compute_metrics(task, self.truth, predictions)
        return replace(
            self, predictions=predictions, metrics=metrics, policy=policy, train_score=None
        )

    def drop_class_scores(self) -> None:
        has_costs = self.policy and self.policy.costs  # the table of thresholds needs the scores
        if self.predictions.scores.size > MAX_STORED_SCORES and not has_costs:
            self.predictions, self.has_dropped_scores = self.predictions.drop_scores(), True


def score_model(
    trained_model: TrainedModel, train: Dataset | None, test: Dataset, timer: PhaseTimer
) -> FoldResult:
    """Predict `test` and compute its metrics. `train` is None for a loaded model, whose baseline is
    then fitted to `test`."""
    predictions, task = trained_model.predict(test, timer), trained_model.model.task
    naive_forecast = make_naive_forecast(train, test) if train else None
    if not train and trained_model.lags:
        naive_forecast = make_seasonal_forecast(trained_model.lags.history, test)
    predictions.mase_weights = naive_forecast.mase_weights if naive_forecast else None
    metrics = compute_metrics(task, test.labels, predictions)
    baseline = np.full(
        test.row_count, task.compute_baseline((train or test).labels, (train or test).weights)
    )
    result = FoldResult(
        test.labels, predictions, metrics, baseline, np.arange(test.row_count), trained_model.policy
    )
    result.naive = naive_forecast
    if predictions.are_probabilities:
        result.baseline_log_loss = _compute_prior_log_loss(train or test, test)
    return result


def _compute_prior_log_loss(train: Dataset, test: Dataset) -> float | None:
    """Return the log loss on `test` of predicting the class priors of `train`."""
    classes, class_indices = np.unique(train.labels, return_inverse=True)
    prior = np.bincount(class_indices, train.w) / train.w.sum()
    scores = np.broadcast_to(prior, (test.row_count, len(prior)))
    return compute_log_loss(
        test.labels, Predictions(test.labels, scores, classes, True, None, test.weights)
    )


def compute_metrics(
    task: Task, truth: np.ndarray, predictions: Predictions
) -> dict[str, float | None]:
    return {name: metric(truth, predictions) for name, metric in task.metrics.items()}


def aggregate_fold_metric(
    folds: list[FoldResult], name: str, task: Task
) -> tuple[float | None, list[float]]:
    """Return the metric `name` over all `folds`, and on each fold where it is defined.

    One fold's probabilities cannot be ranked against another's, so an AUC is the folds' mean.
    Other metrics are pooled over all rows. A fold's R^2 uses that fold's variance, unless a fold
    has under MIN_VALIDATION_ROWS rows: that estimate is too noisy, so the pooled variance is used.
    """
    fold_scores = [fold.metrics[name] for fold in folds]
    fold_weights = [fold.predictions.w.sum() for fold in folds]
    defined_scores, truth = (
        [score for score in fold_scores if score is not None],
        np.concatenate([fold.truth for fold in folds]),
    )
    if name == "log_loss":
        return float(
            np.average(defined_scores, weights=fold_weights)
        ) if defined_scores else None, defined_scores
    if name in RANKING_METRICS and (defined_scores or len(folds) == 1):
        return average_scores(defined_scores), defined_scores
    weights = np.concatenate([fold.predictions.w for fold in folds])
    has_small_fold = any(
        len(fold.truth) < MIN_VALIDATION_ROWS or not np.ptp(fold.truth)
        for fold in folds
        if name == "r2"
    )
    if has_small_fold and (variance := compute_variance(truth, weights)):
        defined_scores = [1 - (fold.metrics["rmse"] or 0) ** 2 / variance for fold in folds]
    predictions = [
        fold.predictions if name in RANKING_METRICS else fold.predictions.drop_scores()
        for fold in folds
    ]
    return task.metrics[name](truth, Predictions.concatenate(predictions)), defined_scores


def summarize(folds: list[FoldResult], task: Task) -> dict[str, Any]:
    """Return the scores of the report, aggregated over `folds`."""
    aggregates = {name: aggregate_fold_metric(folds, name, task) for name in task.metrics}
    report: dict[str, Any] = {
        name: score for name, (score, _) in aggregates.items() if score is not None
    }
    pooled_result = FoldResult.concatenate(
        [replace(fold, predictions=fold.predictions.drop_scores()) for fold in folds]
    )
    truth, predictions, primary_metric = (
        pooled_result.truth,
        pooled_result.predictions,
        task.metrics[task.primary_metric],
    )
    if not task.is_regression:
        report["per_class"] = compute_per_class_scores(truth, predictions)
    report |= compute_baseline_scores(folds, task) | compute_regression_scores(folds)
    if pooled_result.train_score is not None:
        report[f"train_{task.training_metric}"] = pooled_result.train_score
    if len(folds) > 1:
        fold_scores = aggregates[task.primary_metric][1]
        report["cv"] = {
            "scores": fold_scores,
            "mean": np.mean(fold_scores),
            "spread": np.std(fold_scores),
        }
    if (is_training_row := folds[0].is_training_row) is not None and is_training_row.any():
        is_new_row = ~is_training_row
        score_without_duplicates = (
            primary_metric(truth[is_new_row], predictions[is_new_row]) if is_new_row.any() else None
        )
        report["duplicates"] = {
            "rows": int(is_training_row.sum()),
            f"{task.primary_metric}_without": score_without_duplicates,
        }
    return report


def compute_baseline_scores(folds: list[FoldResult], task: Task) -> dict[str, float | None]:
    """Return the scores of the best prediction that ignores the features."""
    pooled_result = FoldResult.concatenate(
        [replace(fold, predictions=fold.predictions.drop_scores()) for fold in folds]
    )
    baseline = replace(pooled_result.predictions, values=pooled_result.baseline)
    scores = {
        f"baseline_{task.primary_metric}": task.metrics[task.primary_metric](
            pooled_result.truth, baseline
        )
    }
    if losses := [fold.baseline_log_loss for fold in folds if fold.baseline_log_loss is not None]:
        fold_weights = [fold.predictions.w.sum() for fold in folds]
        scores["baseline_log_loss"] = float(np.average(losses, weights=fold_weights))
    return scores


def find_baseline_losses(scores: dict[str, Any], has_threshold: bool) -> list[str]:
    """Return the metrics in which `scores` are worse than their `baseline_` entries. A threshold
    or class weights trade accuracy for recall, so accuracy is then not compared."""
    signs = {"rmse": 1, "log_loss": 1} | ({} if has_threshold else {"accuracy": -1})
    return [
        metric
        for metric, sign in signs.items()
        if (baseline := scores.get(f"baseline_{metric}"))
        and scores.get(metric) is not None
        and sign * (scores[metric] - baseline) > 1e-6 * baseline  # exceeds rounding error
    ]


def compute_regression_scores(folds: list[FoldResult]) -> dict[str, Any]:
    """Return a regressor's total ratio, and the scores of any intervals and naive forecast."""
    if len(folds[0].predictions.classes) or folds[0].has_dropped_scores:
        return {}
    pooled_result, report = FoldResult.concatenate(folds), dict[str, Any]()
    if pooled_result.truth.min() >= 0 and (
        target_mean := pooled_result.predictions.average(pooled_result.truth)
    ):
        report["total_ratio"] = (
            pooled_result.predictions.average(pooled_result.predictions.values) / target_mean
        )
    if (coverage := compute_coverage(pooled_result.truth, pooled_result.predictions)) is not None:
        report["coverage"] = coverage
    if forecasts := [fold.naive for fold in folds if fold.naive]:
        naive_predictions = replace(
            pooled_result.predictions,
            values=np.concatenate([forecast.values for forecast in forecasts]),
        )
        for name in "rmse", "mae", "mase":
            if (
                score := REGRESSION_METRICS[name](pooled_result.truth, naive_predictions)
            ) is not None:
                report[f"naive_{name}"] = score
        report["naive_cycle"] = season_length = forecasts[-1].season_length
        if short_fold_count := sum(
            forecast.season_length != season_length for forecast in forecasts
        ):
            report["naive_short_folds"] = (
                short_fold_count  # whose history is shorter than the season
            )
        if horizon := max(forecast.horizon or 0 for forecast in forecasts):
            report |= {"scored_horizon": horizon, "season_length": season_length}
    return report


def average_scores(scores: Sequence[float | None]) -> float | None:
    """Return the mean of the `scores` that are not None: a fold with no positive row has no AUC."""
    defined_scores = [score for score in scores if score is not None]
    return float(np.mean(defined_scores)) if defined_scores else None


def average_importances(folds: list[FoldResult]) -> np.ndarray | None:
    fold_importances = [fold.importances for fold in folds if fold.importances is not None]
    return np.mean(fold_importances, axis=0) if fold_importances else None


def report_unseen_labels(pairs: Sequence[tuple[np.ndarray, Predictions]]) -> None:
    """Emit a notice if a true label in `pairs` of (truth, predictions) is not a training class."""
    labels = [
        truth[~np.isin(truth, predictions.classes)]
        for truth, predictions in pairs
        if len(predictions.classes)
    ]
    if labels and len(unseen_labels := np.concatenate(labels)):
        label_text = ", ".join(map(str, np.unique(unseen_labels)[:5]))
        emit_notice(
            f"{len(unseen_labels):,} scored row(s) count as errors: "
            f"the label {label_text} is not in the training data"
        )
