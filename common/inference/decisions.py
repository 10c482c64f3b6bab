"""Turn a model's output into the final prediction: a class label, or a value and its interval.

A row is positive with probability p. Predicting positive has the expected cost (1 - p) c_FP, and
predicting negative p c_FN. So the cheaper decision changes at the threshold c_FP / (c_FP + c_FN).
"""

from dataclasses import dataclass, replace

import numpy as np

from common.data.dataset import Dataset
from common.errors import InputError
from common.inference.intervals import ConformalIntervals
from common.models.serializable import Serializable
from common.tasks.metrics import Predictions


@dataclass(eq=False)
class DecisionPolicy(Serializable, tag="decisions"):
    positive: str | int | None = None  # the positive class of a binary target
    threshold: float | None = None  # the minimum score that predicts `positive`
    class_weights: np.ndarray | None = None  # scale the probabilities if `threshold` is None
    min_prediction: float | None = None  # zero if no training target is negative
    intervals: ConformalIntervals | None = None
    interval_level: float | None = None  # the requested coverage
    costs: tuple[float, ...] | None = None  # c_FP and c_FN, if they determined `threshold`

    @property
    def shifts_boundary(self) -> bool:
        """True if the predicted class may differ from the most probable one."""
        return self.threshold is not None or self.class_weights is not None

    def __call__(self, predictions: Predictions, data: Dataset | None = None) -> Predictions:
        """Apply the policy to `predictions`. `data`, their input rows, is used for intervals."""
        scores, classes = predictions.scores, predictions.classes
        if not len(classes):
            return self.apply_bounds(predictions, data)
        if self.threshold is not None:
            positive_index = classes.tolist().index(self.positive)
            class_indices = np.where(
                scores[:, positive_index].astype(float) >= self.threshold,
                positive_index,
                1 - positive_index,
            )
        elif self.class_weights is not None:
            class_indices = (scores * self.class_weights).argmax(axis=1)
        else:
            return replace(predictions, positive=self.positive)
        return replace(predictions, values=classes[class_indices], positive=self.positive)

    def apply_bounds(self, predictions: Predictions, data: Dataset | None) -> Predictions:
        minimum = -np.inf if self.min_prediction is None else self.min_prediction
        predictions = replace(predictions, values=np.maximum(predictions.values, minimum))
        bounds = None
        if self.intervals and self.interval_level and data:
            bounds = self.intervals.predict(data, predictions, self.interval_level).clip(minimum)
        return replace(predictions, bounds=bounds)


def check_costs(costs: tuple[float, ...]) -> None:
    if len(costs) != 2:
        raise InputError(
            "`costs` takes two numbers, the costs of a false positive and of a false negative; "
            f"got {len(costs)}"
        )


def compute_cost_threshold(costs: tuple[float, ...]) -> float:
    """Return the probability of the positive class at which both decisions cost the same."""
    c_FP, c_FN = costs
    return 1 / (1 + c_FN / c_FP)
