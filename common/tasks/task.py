"""The behaviour that differs between classification and regression, outside the models."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np

from common.errors import InputError
from common.tasks.labels import RawTargets, convert_to_labels, match_classes
from common.tasks.metrics import CLASSIFICATION_METRICS, REGRESSION_METRICS, Metric

RARE_CLASS_RATIO = 0.25  # a class is rare below this fraction of the mean class size
AGREEMENT_RATIO = 0.2  # maximum disagreement of pairs, relative to that of random pairs


class Task(ABC):
    name: Literal["classify", "regress"]
    is_regression: bool  # whether a reader must parse the target's text as numbers
    primary_metric: str  # reported for each fold and for the baseline
    training_metric: str  # also reported on the training rows
    importance_metric: str  # used to measure feature importances
    metrics: dict[str, Metric]

    @abstractmethod
    def convert_targets(self, raw: RawTargets, classes: list | None) -> np.ndarray:
        """Convert `raw` to y. `classes` are the training classes, or None for training data."""

    @abstractmethod
    def find_classes(self, y: np.ndarray) -> list | None: ...

    @abstractmethod
    def get_strata(self, y: np.ndarray | None) -> np.ndarray | None:
        """Return the labels to stratify splits by, or None for no stratification."""

    @abstractmethod
    def compute_baseline(self, y: np.ndarray, weights: np.ndarray | None) -> Any:
        """Return the constant prediction for `y`: its weighted majority class or mean."""

    @abstractmethod
    def choose_metric(self, y: np.ndarray, params: dict[str, Any]) -> str:
        """Return the name of the metric that ranks models or hyperparameters on `y`."""

    @abstractmethod
    def has_agreeing_pairs(self, a: np.ndarray, b: np.ndarray, y: np.ndarray) -> bool:
        """Return True if the pairs (a[i], b[i]) differ far less than random pairs from `y`."""


class Classification(Task):
    name, is_regression, primary_metric = "classify", False, "accuracy"
    training_metric, importance_metric, metrics = "accuracy", "auc", CLASSIFICATION_METRICS

    def convert_targets(self, raw: RawTargets, classes: list | None) -> np.ndarray:
        return convert_to_labels(raw) if classes is None else match_classes(raw, classes)

    def find_classes(self, y: np.ndarray) -> list:
        return np.unique(y).tolist()

    def get_strata(self, y: np.ndarray | None) -> np.ndarray | None:
        return y

    def compute_baseline(self, y: np.ndarray, weights: np.ndarray | None) -> Any:
        labels, class_indices = np.unique(y, return_inverse=True)
        return labels[np.bincount(class_indices, weights).argmax()]

    def choose_metric(self, y: np.ndarray, params: dict[str, Any]) -> str:
        """Return accuracy unless `class_weight` is set or a class in `y` is rare, because a model
        that never predicts a rare class loses little accuracy."""
        class_counts = np.unique(y, return_counts=True)[1]
        if params.get("class_weight"):
            return "balanced_accuracy"
        if class_counts.min() >= RARE_CLASS_RATIO * class_counts.mean():
            return "accuracy"
        return "average_precision" if len(class_counts) == 2 else "balanced_accuracy"

    def has_agreeing_pairs(self, a: np.ndarray, b: np.ndarray, y: np.ndarray) -> bool:
        class_fractions = np.unique(y, return_counts=True)[1] / len(y)
        return bool(np.mean(a != b) < AGREEMENT_RATIO * (1 - class_fractions @ class_fractions))


class Regression(Task):
    name, is_regression, primary_metric = "regress", True, "rmse"
    training_metric, importance_metric, metrics = "r2", "r2", REGRESSION_METRICS

    def convert_targets(self, raw: RawTargets, classes: list | None) -> np.ndarray:
        if isinstance(raw.values[0], str):
            raise InputError(f"{raw.title} contains text, but regression needs numbers")
        return np.array(raw.values, float)[raw.codes]

    def find_classes(self, y: np.ndarray) -> None:
        return None

    def get_strata(self, y: np.ndarray | None) -> None:
        return None

    def compute_baseline(self, y: np.ndarray, weights: np.ndarray | None) -> Any:
        return np.average(y, weights=weights)

    def choose_metric(self, y: np.ndarray, params: dict[str, Any]) -> str:
        return "r2"

    def has_agreeing_pairs(self, a: np.ndarray, b: np.ndarray, y: np.ndarray) -> bool:
        return bool(np.mean((a - b) ** 2) < AGREEMENT_RATIO * 2 * y.var())


CLASSIFICATION, REGRESSION = Classification(), Regression()
