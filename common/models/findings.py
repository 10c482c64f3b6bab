"""Diagnostics of a fitted model, and its out-of-fold predictions."""

from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np


@dataclass
class Findings:
    history: dict[str, list[float]] | None = None  # training history: "epoch" and each metric
    curves: dict[str, list[float]] | None = None  # like `history`, on the evaluation sets
    solver: str | None = None
    converged: bool | None = None  # None if the solver has no convergence criterion
    gradient_errors: list[float] = field(default_factory=list)  # relative error per layer
    coefficients: np.ndarray | None = None  # (outputs, features)
    importances: np.ndarray | None = None  # (features,) fractions of the impurity decrease
    out_of_bag: float | None = None  # accuracy, or R^2
    others: dict[str, Any] = field(default_factory=dict)  # copied unchanged to the JSON report


@dataclass
class OutOfFoldPredictions:
    """Predictions for training rows, each from a model that was not fitted on that row."""

    row_indices: np.ndarray  # indices into the training data
    outputs: np.ndarray  # in the format of `Predictor.estimates`

    @staticmethod
    def concatenate(folds: list["OutOfFoldPredictions"]) -> "OutOfFoldPredictions":
        return OutOfFoldPredictions(
            *(np.concatenate(arrays) for arrays in zip(*map(astuple, folds)))
        )
