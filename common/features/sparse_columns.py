"""Scale and select the columns of a sparse matrix without densifying all of it."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from common.arrays.sparse import Matrix, densify, make_csr, with_values
from common.console import emit_notice
from common.data.schema import Column
from common.errors import MAX_CELLS
from common.features.standardize import MAX_Z_SCORE, compute_column_statistics
from common.features.steps import Step
from common.models.params import Count
from common.models.serializable import learned
from common.tasks.task import Task

MAX_DENSE_COLUMNS = 1000  # the columns selected for a model that needs dense input


@dataclass(eq=False)
class SparseScaler(Step, tag="sparse_scaler"):
    """Divide all columns by the median of their mean absolute stored values.

    Standardizing each column would inflate the rare ones. Only a column whose magnitude is over 10
    times the median is divided by that magnitude instead.
    """

    takes_sparse: ClassVar[bool] = True

    scale_: np.ndarray = learned()

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        matrix = self.training_rows(X)
        stored_counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
        sums = np.bincount(matrix.indices, np.abs(matrix.data), matrix.shape[1])
        magnitudes = sums / np.maximum(stored_counts, 1)
        median = np.median(magnitudes[magnitudes > 0]) if magnitudes.any() else 1
        self.scale_ = 1 / np.where(magnitudes > 10 * median, magnitudes, median)
        return self

    def transform(self, X: ArrayLike) -> Matrix:
        matrix = self.new_rows(X)
        values = (matrix.data * self.scale_.take(matrix.indices)).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        return with_values(matrix, values.astype(np.float32))


@dataclass(eq=False)
class SelectKBest(Step, tag="most_useful"):
    """Select the `k` columns that are most correlated with the target, as a dense matrix."""

    takes_sparse: ClassVar[bool] = True

    k: Count = MAX_DENSE_COLUMNS
    has_classes: bool = True
    drops_noise: bool = False  # also drop the columns that score at chance level

    columns_: np.ndarray = learned()

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        matrix, y = self.training_rows(X), np.asarray(y)
        mean, variance, _ = compute_column_statistics(matrix)
        if self.has_classes:  # the between-class variance of each column
            _, labels, class_counts = np.unique(y, return_inverse=True, return_counts=True)
            row_scales = 1 / np.sqrt(class_counts[labels])
            sums = make_csr((row_scales, (labels, np.arange(len(y))))) @ matrix
            explained_variance = (sums * sums).sum(axis=0) / len(y) - mean**2
        else:
            explained_variance = ((y - y.mean()) @ matrix / len(y)) ** 2 / (y.var() or 1)
        scores = explained_variance / np.where(variance > 0, variance, np.inf)
        selected_count = self.k
        if self.drops_noise:  # over m noise columns, the maximum of len(y) * score is about 2 log m
            selected_count = min(
                selected_count, max(20, int(np.sum(len(y) * scores > 2 * np.log(len(scores)))))
            )
        self.columns_ = np.sort(np.argsort(-scores, kind="stable")[:selected_count])
        if len(scores) > selected_count:
            emit_notice(
                f"this model needs dense input: selected at most {self.k:,} sparse columns, "
                "by correlation with the target"
            )
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        return densify(self.new_rows(X)[:, self.columns_])

    def get_output_columns(self, columns: list[Column]) -> list[Column]:
        return [columns[j] for j in self.columns_]


def make_selector(
    task: Task, row_count: int, max_columns: int = MAX_DENSE_COLUMNS, drops_noise: bool = False
) -> SelectKBest:
    """Return a selector of at most `max_columns` columns. It selects fewer if the dense output for
    `row_count` rows would exceed a quarter of MAX_CELLS."""
    k = min(max_columns, MAX_CELLS // 4 // row_count + 1)
    return SelectKBest(k=k, has_classes=not task.is_regression, drops_noise=drops_noise)
