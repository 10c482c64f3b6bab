"""Standardize, impute and one-hot encode columns for models without `takes_raw_columns`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from common.arrays.sparse import Matrix, hstack, is_sparse, make_csr, with_values
from common.data.dataset import Dataset
from common.data.schema import CategoryColumn, Column, NumberColumn
from common.errors import check_size
from common.features.categories import find_categories
from common.features.contrasts import compute_contrast_axes
from common.features.moments import check_variance, get_float_dtype
from common.features.piecewise import PiecewiseEncoder
from common.features.steps import Step
from common.models.estimator import Encoding
from common.models.params import Index
from common.models.serializable import learned
from common.parallel.threads import choose_block_rows, make_slices, map_in_threads, map_rows

MAX_Z_SCORE = 1e6  # larger standardized values are clipped, to prevent overflow in the models
MAX_DENSE_CATEGORIES = 500  # a wider one-hot matrix is sparse, if `sparse` is True


@dataclass(eq=False)
class Standardizer(Step, tag="standardizer"):
    """Scale columns to zero mean and unit variance. Missing values and constant columns give 0."""

    takes_missing: ClassVar[bool] = True
    shared_scale: bool = False  # one scale for all columns, for pixels or components
    shared_mean: bool = False  # one mean for all columns, which preserves translation invariance

    mean_: np.ndarray = learned()
    scale_: np.ndarray = learned()

    def fit(self, X: ArrayLike, y: Any = None, weights: np.ndarray | None = None) -> Self:
        X = self.training_rows(X)
        self.mean_, variance, _ = compute_column_statistics(X, weights=weights)
        if self.shared_mean:
            variance = variance + (self.mean_ - self.mean_.mean()) ** 2
            self.mean_ = np.full_like(self.mean_, self.mean_.mean())
        if self.shared_scale:
            variance = np.full_like(variance, variance.mean())
        self.scale_ = 1 / np.sqrt(np.where(variance > 0, variance, np.inf))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        X = self.new_rows(X)
        mean, scale = self.mean_.astype(get_float_dtype(X)), self.scale_.astype(get_float_dtype(X))

        def standardize_batch(x: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                z = (x - mean) * scale
            z[~np.isfinite(x)] = 0
            return z.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=z).astype(np.float32, copy=False)

        return map_rows(standardize_batch, X, choose_block_rows(X) // 4)


@dataclass(eq=False)
class TableEncoder(Step, tag="table_encoder"):
    """Encode a table as standardized numeric columns, one-hot categories and missing indicators.

    Each numeric column with missing training values gets an indicator, because missingness can be
    informative. `encoding="piecewise"` appends the features of contrasts.py and piecewise.py.
    """

    takes_missing: ClassVar[bool] = True
    categorical: tuple[Index, ...] = ()
    sparse: bool = False  # allow sparse output when there are many categories
    encoding: Encoding = "standard"

    standardizer_: Standardizer = learned()
    numeric_: np.ndarray = learned()
    missing_columns_: np.ndarray = learned()
    categories_: list[np.ndarray] = learned()
    contrasts_: np.ndarray = learned()  # (numeric columns, contrasts)
    piecewise_: PiecewiseEncoder | None = learned()

    def fit(self, X: ArrayLike, y: Any = None, weights: np.ndarray | None = None) -> Self:
        X = self.training_rows(X)
        self.standardizer_ = Standardizer().fit(X, weights=weights)
        self.numeric_ = np.setdiff1d(np.arange(X.shape[1]), self.categorical)
        self.missing_columns_ = self.numeric_[~np.isfinite(X).all(axis=0)[self.numeric_]]
        self.categories_ = [find_categories(X[:, j]) for j in self.categorical]
        self.contrasts_ = np.empty((len(self.numeric_), 0), np.float32)
        self.piecewise_ = None
        if self.encoding == "piecewise":
            numeric_block = self.standardizer_.transform(X)[:, self.numeric_]
            self.contrasts_ = compute_contrast_axes(numeric_block)
            self.piecewise_ = PiecewiseEncoder.fit(numeric_block)
        return self

    def fit_transform_dataset(self, X: Matrix, data: Dataset) -> Matrix:
        return self.fit(X, weights=data.weights).transform(X)

    def transform(self, X: ArrayLike) -> Matrix:
        X = self.new_rows(X)
        numeric_block = self.standardizer_.transform(X)
        numeric_block = numeric_block[:, self.numeric_] if self.categorical else numeric_block
        indicators = (~np.isfinite(X[:, self.missing_columns_])).astype(np.float32)
        blocks = [numeric_block, self._encode_one_hot(X), indicators]
        if self.piecewise_:
            blocks += [numeric_block @ self.contrasts_, self.piecewise_.transform(numeric_block)]
        return hstack(blocks)

    def get_output_columns(self, columns: list[Column]) -> list[Column]:
        """Return the numeric, one-hot and indicator columns. The features that
        `encoding="piecewise"` appends have no names and are omitted."""
        names = [columns[j].name for j in self.numeric_]
        for j, categories in zip(self.categorical, self.categories_):
            column = cast(CategoryColumn, columns[j])
            names += [f"{column.name}={column.values[int(code)]}" for code in categories]
        names += [f"{columns[j].name} is missing" for j in self.missing_columns_]
        return [NumberColumn(name) for name in names]

    @cached_property
    def _one_hot_table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The one-hot column of every code, or -1; each categorical column's offset in that table;
        and its number of codes, which is also the code that stands for an unknown one."""
        code_counts = np.array(
            [categories.max(initial=-1) + 1 for categories in self.categories_], int
        )
        offsets = np.cumsum(code_counts + 1) - (code_counts + 1)
        table = np.full(np.sum(code_counts + 1), -1)
        known_indices = [
            int(offset + code) for offset, codes in zip(offsets, self.categories_) for code in codes
        ]
        table[known_indices] = np.arange(len(known_indices))
        return table, offsets, code_counts

    def _encode_one_hot(self, X: np.ndarray) -> Matrix:
        """Return one column per category. A missing or unseen category gives all zeros."""
        table, offsets, code_counts = self._one_hot_table
        codes = X[:, self.categorical]
        codes = np.where((codes >= 0) & (codes < code_counts), codes, code_counts).astype(np.intp)
        column_indices, column_count = table.take(codes + offsets), int(table.max(initial=-1)) + 1
        is_known = column_indices >= 0
        nonzero_indices = is_known.nonzero()[0], column_indices[is_known]
        if self.sparse and column_count > MAX_DENSE_CATEGORIES:
            return make_csr(
                (np.ones(len(nonzero_indices[0]), np.float32), nonzero_indices),
                shape=(len(X), column_count),
            )
        check_size("the one-hot matrix", len(X), column_count)
        one_hot = np.zeros((len(X), column_count), np.float32)
        one_hot[nonzero_indices] = 1
        return one_hot


@np.errstate(all="ignore")
def compute_column_statistics(
    X: Matrix, row_indices: np.ndarray | None = None, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the weighted mean, variance and total weight of each column's finite values.
    `row_indices` restricts a dense X to those rows."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    if is_sparse(X):
        return _compute_sparse_statistics(X, weights)

    @np.errstate(all="ignore")
    def summarize_block(block: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        block_rows = block if row_indices is None else row_indices[block]
        x = (X[block_rows] if row_indices is None else X.take(block_rows, axis=0)).astype(float)
        w = weights[block_rows]
        is_finite = np.isfinite(x)
        is_all_finite = is_finite.all()
        # Sums are taken about the first finite value, so a constant column gives exact zeros.
        origin = (
            x[0].copy() if is_all_finite else x[is_finite.argmax(axis=0), np.arange(x.shape[1])]
        )
        origin[~np.isfinite(origin)] = 0
        x -= origin
        total_weight = np.full(x.shape[1], w.sum()) if is_all_finite else w @ is_finite
        if not is_all_finite:
            x[~is_finite] = 0
        mean, mean_square = np.array([w @ x, w @ np.square(x, out=x)]) / np.maximum(
            total_weight, 1e-300
        )
        return origin + mean, mean_square - mean**2, total_weight

    row_count = len(X) if row_indices is None else len(row_indices)
    if not row_count:
        return np.zeros(X.shape[1]), np.zeros(X.shape[1]), np.zeros(X.shape[1])
    blocks = make_slices(row_count, max(64, choose_block_rows(X)))
    block_statistics = map_in_threads(summarize_block, blocks)
    means, variances, total_weights = map(np.array, zip(*block_statistics))  # (blocks, columns)
    return *pool_statistics(means, variances, total_weights), total_weights.sum(axis=0)


@np.errstate(all="ignore")
def pool_statistics(m: np.ndarray, v: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pooled mean and variance of groups with means m, variances v and weights n, each
    of shape (groups, columns). The variance is the within-group plus the between-group variance."""
    fractions = n / np.maximum(n.sum(axis=0), 1e-300)
    origin = m[n.argmax(axis=0), range(m.shape[1])]
    m = np.where(n > 0, m - origin, 0)
    mean = (fractions * m).sum(axis=0)
    variance = check_variance((fractions * (v + (m - mean) ** 2)).sum(axis=0))
    return origin + mean, np.maximum(variance, 0)


def _compute_sparse_statistics(
    X: Matrix, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values, total_weight = X.data.astype(float), weights.sum()
    mean = weights @ with_values(X, values) / total_weight
    mean_square = weights @ with_values(X, values**2) / total_weight
    variance = np.maximum(check_variance(mean_square - mean**2), 0)
    return mean, variance, np.full(X.shape[1], total_weight)
