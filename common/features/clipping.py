"""Limit the effect of an outlier, such as 999999, on a model that extrapolates."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from common.arrays.sparse import Matrix, is_sparse, with_values
from common.features.steps import Step
from common.models.serializable import learned


def extend_range(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the range [low, high] extended by its width on each side, so that a trend can be
    extrapolated. A value outside the result is an outlier."""
    return low - (high - low), high + (high - low)


@dataclass(eq=False)
class RangeClipper(Step, tag="range_clipper"):
    """Clip each feature to its extended training range."""

    takes_sparse: ClassVar[bool] = True

    low_: np.ndarray = learned()
    high_: np.ndarray = learned()

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        matrix = self.training_rows(X)
        low, high = matrix.min(axis=0), matrix.max(axis=0)
        if is_sparse(matrix):
            low, high = low.toarray().ravel(), high.toarray().ravel()
        self.low_, self.high_ = extend_range(low, high)
        return self

    def transform(self, X: ArrayLike) -> Matrix:
        matrix = self.new_rows(X)
        if not is_sparse(matrix):
            return np.minimum(np.maximum(matrix, self.low_), self.high_)  # faster than clip
        column_indices = matrix.indices
        return with_values(
            matrix, matrix.data.clip(self.low_[column_indices], self.high_[column_indices])
        )
