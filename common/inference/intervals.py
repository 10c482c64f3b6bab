"""Prediction intervals, by normalised conformal prediction.

Each out-of-fold error is divided by its row's error scale sigma, from error_scale.py or, for a
forecast, from features/lags.py. It is then scored:

    r = (y - prediction) / sigma(x)
    score = max(r * skew, -r / skew)        with skew < 1, the upper margin exceeds the lower

A new row's score is as likely to fall between any two of the n scores as between any other two. So
with probability k / (n + 1), it is no larger than the k-th smallest, q, and y lies between

    prediction - sigma(x) * q * skew    and    prediction + sigma(x) * q / skew

Each level takes the skew that gives the narrowest interval. This assumes no noise distribution,
only that new rows are exchangeable with the out-of-fold rows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from common.data.dataset import Dataset
from common.errors import InputError
from common.inference.error_scale import ErrorScale
from common.inference.target_transform import TargetTransform
from common.models.serializable import Serializable
from common.tasks.metrics import Predictions

MAX_LEVELS = 1000
SKEWS = 2 ** np.linspace(-1.5, 1.5, 13)


@dataclass(eq=False)
class ConformalIntervals(Serializable, tag="intervals"):
    levels: np.ndarray  # k / (n + 1), ascending
    offsets: np.ndarray  # (levels, 2): of the lower and the upper bound, in units of sigma
    target_transform: TargetTransform  # errors are measured after this transform
    error_scale: ErrorScale | None

    @classmethod
    def fit(
        cls, data: Dataset, predictions: Predictions, target_transform: TargetTransform
    ) -> Self:
        """Fit to the out-of-fold `predictions` for `data`."""
        n, w, y_pred = data.row_count, data.w, predictions.values
        if not n:
            return cls(np.empty(0), np.empty((0, 2)), target_transform, None)
        errors = target_transform.transform(data.labels) - target_transform.transform(y_pred)
        error_scale, sigma = None, predictions.error_scales
        if sigma is None:
            error_scale, sigma = ErrorScale.fit(data, y_pred, errors)
        r, k = errors / sigma, np.arange(n, 0, -(n // MAX_LEVELS + 1))[::-1]

        q = np.empty((len(SKEWS), len(k)))
        for index, skew in enumerate(SKEWS):
            scores = np.maximum(r * skew, -r / skew)
            order = np.argsort(scores)
            ranks = w[order].cumsum() / w.mean()
            q[index] = scores[order[np.searchsorted(ranks, k - 1e-6).clip(max=n - 1)]]
        # The narrowest of many candidates undercovers, so penalize skew by its sampling noise.
        tail_counts = np.minimum(k, n + 1 - k)
        penalties = 1 + np.abs(np.log(SKEWS))[:, None] * (tail_counts**-0.5 + 4 / tail_counts)
        best_indices = (q * (SKEWS + 1 / SKEWS)[:, None] * penalties).argmin(axis=0)
        q, skew = q[best_indices, np.arange(len(k))], SKEWS[best_indices]
        return cls(
            k / (n + 1), np.column_stack([-q * skew, q / skew]), target_transform, error_scale
        )

    def predict(self, data: Dataset, predictions: Predictions, level: float) -> np.ndarray:
        """Return (rows, 2): the lower and the upper bounds."""
        level_index = np.searchsorted(self.levels, level - 1e-9)
        if level_index == len(self.levels):
            max_level = np.floor(1e4 * self.levels.max(initial=0)) / 1e4
            raise InputError(
                f"`interval` {level} needs more training rows: the maximum level is {max_level:g}"
            )
        y_pred, sigma = predictions.values, predictions.error_scales
        if self.error_scale:
            sigma = self.error_scale.predict(data, y_pred)
        offsets = self.offsets[level_index] * (1 if sigma is None else sigma[:, None])
        transform = self.target_transform
        return transform.inverse_transform(transform.transform(y_pred)[:, None] + offsets)
