"""The Predictions container, and the classification and regression metrics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

LOWER_IS_BETTER = ("log_loss", "rmse", "mae", "rmsle", "mase")
RANKING_METRICS = ("auc", "average_precision")


@dataclass
class Predictions:
    values: np.ndarray  # (rows,) predicted labels or regression values
    scores: np.ndarray  # (rows, classes); no columns for regression
    classes: np.ndarray
    are_probabilities: bool = False
    positive: Any = None  # the positive class in binary classification
    weights: np.ndarray | None = None  # (rows,) sample weights for the metrics
    bounds: np.ndarray | None = None  # (rows, 2) lower and upper prediction interval bounds
    reasons: np.ndarray | None = None  # (rows, reason_count) explanations as text
    effects: np.ndarray | None = None  # the contribution of each entry of `reasons`
    # Forecasts only
    error_scales: np.ndarray | None = None  # (rows,) proportional to the expected absolute error
    mase_weights: np.ndarray | None = None  # (rows,) the MASE is the mean of weight * |error|

    @staticmethod
    def from_values(values: np.ndarray) -> "Predictions":
        return Predictions(values, np.empty((len(values), 0)), np.empty(0))

    @staticmethod
    def from_scores(
        scores: np.ndarray, classes: np.ndarray, are_probabilities: bool
    ) -> "Predictions":
        return Predictions(classes[scores.argmax(axis=1)], scores, classes, are_probabilities)

    def to_estimates(self) -> np.ndarray:
        """Return the class scores (rows, classes), or the regression values (rows, 1)."""
        return self.scores if len(self.classes) else self.values[:, None]

    def __getitem__(self, row_indices: Any) -> "Predictions":
        row_fields: Any = {
            name: getattr(self, name)[row_indices] for name in self.list_row_fields()
        }
        return replace(self, scores=self.scores[row_indices], **row_fields)

    def list_row_fields(self) -> list[str]:
        names = "values", "weights", "bounds", "reasons", "effects", "error_scales", "mase_weights"
        return [name for name in names if getattr(self, name) is not None]

    @property
    def w(self) -> np.ndarray:
        return np.ones(len(self.values)) if self.weights is None else self.weights

    def average(self, row_values: np.ndarray) -> float:
        return float(np.average(row_values, weights=self.weights))

    def drop_scores(self) -> "Predictions":
        return replace(self, scores=self.scores[:, :0].copy(), classes=self.classes[:0])

    def get_class_scores(self, label: Any) -> np.ndarray:
        """Return each row's score for `label`; the lowest score for a class unseen in training."""
        if label in self.classes:
            return self.scores[:, self.classes.tolist().index(label)]
        return np.full(len(self.values), 0 if self.are_probabilities else -1e30)

    def get_label_probabilities(self, y_true: np.ndarray) -> np.ndarray:
        """Return each row's predicted probability of its true class."""
        class_indices = np.searchsorted(self.classes, y_true).clip(max=len(self.classes) - 1)
        return self.scores[np.arange(len(y_true)), class_indices] * (
            self.classes[class_indices] == y_true
        )

    @staticmethod
    def concatenate(batches: list["Predictions"]) -> "Predictions":
        classes = np.unique(np.concatenate([batch.classes for batch in batches]))
        row_fields: Any = {
            name: np.concatenate([getattr(batch, name) for batch in batches])
            for name in batches[0].list_row_fields()
            if all(getattr(batch, name) is not None for batch in batches)
        }
        scores = np.empty((len(row_fields["values"]), len(classes)))
        for class_index, label in enumerate(classes):
            scores[:, class_index] = np.concatenate(
                [batch.get_class_scores(label) for batch in batches]
            )
        row_fields = dict.fromkeys(batches[0].list_row_fields()) | row_fields
        return replace(batches[0], scores=scores, classes=classes, **row_fields)


def average_predictions(members: Sequence[Predictions], weights: np.ndarray) -> Predictions:
    """Return the weighted mean of the members' values, or of their probabilities."""
    first_member = members[0]
    if not len(first_member.classes):
        values = weights @ [member.values for member in members]
        return replace(members[int(weights.argmax())], values=values, bounds=None)
    scores: Any = sum(w * member.scores for w, member in zip(weights, members))
    return replace(first_member, values=first_member.classes[scores.argmax(axis=1)], scores=scores)


Metric = Callable[[np.ndarray, Predictions], float | None]  # None if not applicable


def compute_confusion_matrix(
    y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted labels and the matrix counts[true label, predicted label]."""
    labels = np.union1d(y_true, y_pred)
    true_indices, predicted_indices = (
        np.searchsorted(labels, y.astype(labels.dtype)) for y in (y_true, y_pred)
    )
    counts = np.bincount(
        true_indices * len(labels) + predicted_indices, weights, minlength=len(labels) ** 2
    )
    return labels, counts.reshape(len(labels), -1)


def compute_per_class_scores(y_true: np.ndarray, predictions: Predictions) -> dict[str, Any]:
    labels, counts = compute_confusion_matrix(y_true, predictions.values, predictions.weights)
    correct_counts, true_counts, predicted_counts = (
        counts.diagonal(),
        counts.sum(axis=1),
        counts.sum(axis=0),
    )
    return {
        str(label): {
            "precision": correct_count / predicted_count if predicted_count else None,
            "recall": correct_count / support if support else None,
            "rows": round(support),
        }
        for label, correct_count, support, predicted_count in zip(
            labels, correct_counts.tolist(), true_counts.tolist(), predicted_counts.tolist()
        )
    }


def compute_accuracy(y_true: np.ndarray, predictions: Predictions) -> float:
    return predictions.average(y_true == predictions.values)


def compute_balanced_accuracy(y_true: np.ndarray, predictions: Predictions) -> float:
    """Return the mean of the per-class recalls."""
    class_indices = np.unique(y_true, return_inverse=True)[1]
    correct_weights = np.bincount(class_indices, predictions.w * (y_true == predictions.values))
    return float(np.mean(correct_weights / np.bincount(class_indices, predictions.w)))


def count_positives_by_threshold(
    is_positive: np.ndarray, scores: np.ndarray, w: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the distinct scores in descending order, and the true and false positives at each.

    The counts are weighted by `w` and include all rows that score at least the threshold.
    """
    order = np.argsort(-scores)
    sorted_scores = scores.take(order)
    threshold_indices = np.flatnonzero(np.append(sorted_scores[1:] != sorted_scores[:-1], True))
    tps, predicted_positive_counts = (
        weights.take(order).cumsum().take(threshold_indices) for weights in (w * is_positive, w)
    )
    return sorted_scores.take(threshold_indices), tps, predicted_positive_counts - tps


def make_ranking_metric(compute_area: Callable[[np.ndarray, np.ndarray], float]) -> Metric:
    """Return a metric that applies `compute_area` to the true and false positive counts.

    It scores the positive class or, if there is none, averages one-vs-rest over all classes.
    """

    def compute_metric(y_true: np.ndarray, predictions: Predictions) -> float | None:
        labels = predictions.classes if predictions.positive is None else [predictions.positive]
        areas = []
        for label in labels:
            if 0 < np.count_nonzero(is_positive := y_true == label) < len(y_true):
                curve = count_positives_by_threshold(
                    is_positive, predictions.get_class_scores(label), predictions.w
                )
                areas.append(compute_area(*curve[1:]))
        return float(np.mean(areas)) if areas else None

    return compute_metric


def compute_roc_auc(tps: np.ndarray, fps: np.ndarray) -> float:
    """Return the ROC AUC from the cumulative true and false positive counts `tps` and `fps`: the
    probability that a positive row outscores a negative one, with a tie counted as 0.5."""
    return float(np.trapezoid(np.append(0, tps), np.append(0, fps)) / tps[-1] / fps[-1])


def compute_average_precision(tps: np.ndarray, fps: np.ndarray) -> float:
    """Return the mean, over the positive rows, of the precision at each row's score."""
    return float(np.diff(tps, prepend=0) @ (tps / (tps + fps)) / tps[-1])


def compute_log_loss(y_true: np.ndarray, predictions: Predictions) -> float | None:
    if not predictions.are_probabilities:
        return None
    probabilities = predictions.get_label_probabilities(y_true).astype(float)
    return predictions.average(-np.log(np.maximum(probabilities, np.finfo(float).eps)))


def compute_coverage(y_true: np.ndarray, predictions: Predictions) -> float | None:
    if predictions.bounds is None:
        return None
    lower, upper = predictions.bounds.T
    return predictions.average((lower <= y_true) & (y_true <= upper))


def find_best_f1_threshold(is_positive: np.ndarray, scores: np.ndarray, w: np.ndarray) -> float:
    """Return the threshold that maximizes F1 = 2 TP / (predicted positives + actual positives).

    It lies midway between the best score and the next lower one.
    """
    thresholds, tps, fps = count_positives_by_threshold(is_positive, scores, w)
    best_index = np.argmax(2 * tps / (tps + fps + tps[-1]))
    return float(thresholds[best_index : best_index + 2].mean(dtype=float))


def compute_variance(y: np.ndarray, weights: np.ndarray | None) -> float:
    return float(np.average((y - np.average(y, weights=weights)) ** 2, weights=weights))


def compute_r2(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return R^2, the fraction of the target's variance that the predictions explain."""
    mean_squared_error = np.average((y_true - y_pred) ** 2, weights=weights)
    variance = compute_variance(y_true, weights)
    return float(1 - mean_squared_error / variance) if variance else float(mean_squared_error == 0)


def compute_rmsle(y_true: np.ndarray, predictions: Predictions) -> float | None:
    """Return the RMSE of log(1 + y), or None if a target is negative."""
    if y_true.min() < 0:
        return None
    return (
        predictions.average((np.log1p(y_true) - np.log1p(predictions.values.clip(0))) ** 2) ** 0.5
    )


def compute_mase(y_true: np.ndarray, predictions: Predictions) -> float | None:
    """Return the mean absolute scaled error, or None unless the rows are forecasts of series."""
    if predictions.mase_weights is None:
        return None
    return predictions.average(predictions.mase_weights * np.abs(y_true - predictions.values))


CLASSIFICATION_METRICS: dict[str, Metric] = {
    "accuracy": compute_accuracy,
    "balanced_accuracy": compute_balanced_accuracy,
    "auc": make_ranking_metric(compute_roc_auc),
    "average_precision": make_ranking_metric(compute_average_precision),
    "log_loss": compute_log_loss,
}
REGRESSION_METRICS: dict[str, Metric] = {
    "rmse": lambda y_true, predictions: (
        predictions.average((y_true - predictions.values) ** 2) ** 0.5
    ),
    "mae": lambda y_true, predictions: predictions.average(np.abs(y_true - predictions.values)),
    "rmsle": compute_rmsle,
    "mase": compute_mase,
    "r2": lambda y_true, predictions: compute_r2(y_true, predictions.values, predictions.weights),
}
