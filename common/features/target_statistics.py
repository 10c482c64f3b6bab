"""Target statistics: encode a high-cardinality column by each category's effect on the target.

The target t is a number, or the 0/1 indicator of a class. It is modelled as a linear function of
the other columns x, plus one random effect for the row's category c in each column j:

    t = mean + x b + sum_j u_j[c] + noise,    with var(u_j) = tau_j^2 and var(noise) = sigma^2

b comes from ridge regression, and x b is subtracted first. Then backfitting cycles through the
columns. With r the residual of all the other effects, and n the category's row count, the best
linear prediction of an effect is a mean that is shrunk to 0:

    u_j[c] = (sum of r in c) / (n + k_j),    k_j = sigma^2 / tau_j^2

k_j comes from a one-way analysis of variance of r. The column becomes u_j[c] and log(1 + n), and
stays a category for its most frequent values alone. A numeric column that identifies an entity
(identifiers.py) gets the same two statistics, and stays a number.

Statistics that include a row's own target would leak it. So a training row gets the statistics
of the other folds: of other groups, if the rows are grouped, or of earlier times. If those
effects are not correlated with t, by a z-test, the column's statistics are dropped as noise.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from common.data.dataset import Dataset
from common.data.schema import CategoryColumn, Column, NumberColumn
from common.data.splitting.splitter import Splitter
from common.features.categories import find_categories
from common.features.identifiers import find_matching_indices
from common.features.standardize import TableEncoder
from common.features.steps import Step
from common.models.params import Fraction, Index, Seed
from common.models.serializable import learned
from common.parallel.threads import map_in_threads, map_rows

MAX_CATEGORIES = 30  # a column with more gets target statistics
MAX_TARGETS = 10  # the most frequent classes
FOLD_COUNT, ROUND_COUNT = 10, 4
MIN_Z_SCORE = 2.0
PENALTY, SAMPLE_ROWS = 10.0, 20_000  # of the ridge regression

# (categories + 1, targets + 1): each category's effects, then its log count
StatisticsTable = np.ndarray


@dataclass(eq=False)
class TargetStatistics(Step, tag="target_statistics"):
    """Append the statistics of `columns`, whose rare categories become missing values."""

    takes_missing: ClassVar[bool] = True

    columns: tuple[Index, ...] = ()
    categorical: tuple[Index, ...] = ()  # all the categorical columns
    min_fraction: Fraction = 0.01  # the minimum fraction of rows for a value to stay a category
    seed: Seed = 0

    tables_: dict[int, StatisticsTable] = learned()  # by column, for those that are not dropped
    is_frequent_: dict[int, np.ndarray] = learned()  # for each categorical column, by category
    values_: dict[int, np.ndarray] = learned()  # for each numeric column, its sorted values
    target_names_: list[str] = learned()

    def fit_transform_dataset(self, X: np.ndarray, data: Dataset) -> np.ndarray:
        X, w = self.training_rows(X), data.w
        T, self.target_names_ = _make_targets(data)
        self.values_ = {
            j: find_categories(X[:, j]) for j in self.columns if j not in self.categorical
        }
        T = T - self._predict_linear(X, T)
        codes = [self._encode_column(X, j) for j in self.columns]
        category_counts = [c.max() + 2 for c in codes]  # the last entry is for an unseen category
        tables, k = _fit_tables(codes, category_counts, T, w, None)
        self.is_frequent_ = {
            j: np.bincount(c, w, category_count) >= self.min_fraction * w.sum()
            for j, c, category_count in zip(self.columns, codes, category_counts)
            if j in self.categorical
        }
        statistics = np.zeros((len(codes), len(X), len(T) + 1), np.float32)

        def fill_fold(split: tuple[np.ndarray, np.ndarray]) -> None:
            train_indices, test_indices = split
            fold_tables, _ = _fit_tables(
                [c[train_indices] for c in codes],
                category_counts,
                T[:, train_indices],
                w[train_indices],
                k,
            )
            statistics[:, test_indices] = [
                table[c[test_indices]] for table, c in zip(fold_tables, codes)
            ]

        map_in_threads(fill_fold, Splitter(self.seed).make_inner_folds(data, FOLD_COUNT))
        predictive_indices = [
            i for i, x in enumerate(statistics) if _predicts_target(x[:, :-1].T, T, w)
        ]
        self.tables_ = {self.columns[i]: tables[i] for i in predictive_indices}
        self.values_ = {j: values for j, values in self.values_.items() if j in self.tables_}
        return self._join_columns(
            X, dict(zip(self.columns, codes)), list(statistics[predictive_indices])
        )

    def transform(self, X: ArrayLike) -> np.ndarray:
        X = self.new_rows(X)
        codes = {j: self._encode_column(X, j) for j in self.tables_ | self.is_frequent_}
        for j, is_frequent in self.is_frequent_.items():
            codes[j] = np.minimum(codes[j], len(is_frequent) - 1)
        return self._join_columns(X, codes, [table[codes[j]] for j, table in self.tables_.items()])

    def get_output_columns(self, columns: list[Column]) -> list[Column]:
        suffixes = [*self.target_names_, "log_count"]
        names = [f"{columns[j].name}.{suffix}" for j in self.tables_ for suffix in suffixes]
        return [*columns, *map(NumberColumn, names)]

    def _encode_column(self, X: np.ndarray, j: int) -> np.ndarray:
        """Return 0 where column j is missing, and otherwise 1 plus the index of its category.
        A number that is not in `values_` gets the index after the last."""
        if j not in self.values_:
            return np.fmax(X[:, j] + 1.0, 0).astype(np.intp)
        return np.where(np.isnan(X[:, j]), 0, 1 + find_matching_indices(self.values_[j], X[:, j]))

    def _predict_linear(self, X: np.ndarray, T: np.ndarray) -> np.ndarray:
        """Return x b for each of the targets T, where x encodes the other columns of X."""
        other_indices = [j for j in range(X.shape[1]) if j not in self.columns or j in self.values_]
        if not other_indices:
            return np.zeros(T.shape)
        row_indices = np.random.default_rng(self.seed).permutation(len(X))[:SAMPLE_ROWS]
        categorical_indices = tuple(i for i, j in enumerate(other_indices) if j in self.categorical)
        encoder = TableEncoder(categorical=categorical_indices)
        x = encoder.fit_transform(X[row_indices][:, other_indices]).astype(float)
        x -= x.mean(axis=0)
        b = np.linalg.solve(x.T @ x + PENALTY * np.eye(x.shape[1]), x.T @ T[:, row_indices].T)
        return map_rows(
            lambda block: encoder.transform(block[:, other_indices]) @ b, X, SAMPLE_ROWS
        ).T

    def _join_columns(
        self, X: np.ndarray, codes: dict[int, np.ndarray], statistics: list[np.ndarray]
    ) -> np.ndarray:
        X = np.hstack([X, *statistics], dtype=float)
        for j, is_frequent in self.is_frequent_.items():
            X[~is_frequent[codes[j]], j] = np.nan
        return X


def find_high_cardinality_columns(columns: list[Column]) -> tuple[int, ...]:
    """Return the indices of the categorical `columns` that have over MAX_CATEGORIES values."""
    return tuple(
        j
        for j, column in enumerate(columns)
        if isinstance(column, CategoryColumn) and len(column.values) > MAX_CATEGORIES
    )


def _make_targets(data: Dataset) -> tuple[np.ndarray, list[str]]:
    """Return the (targets, rows) values of t, and their names. Two classes need one indicator."""
    if data.strata is None:
        return data.labels[None].astype(float), ["effect"]
    classes, class_counts = np.unique(data.labels, return_counts=True)
    classes = classes[np.argsort(-class_counts, kind="stable")[:MAX_TARGETS]]
    classes = classes[1:] if len(classes) == 2 else classes
    return (data.labels == classes[:, None]).astype(float), [f"effect_{label}" for label in classes]


def _predicts_target(effects: np.ndarray, T: np.ndarray, w: np.ndarray) -> bool:
    """Return True if the (targets, rows) out-of-fold `effects` covary with one of the targets T."""
    products = w * effects * (T - np.average(T, axis=1, weights=w)[:, None])
    return bool((products.sum(axis=1) > MIN_Z_SCORE * np.linalg.norm(products, axis=1)).any())


def _fit_tables(
    codes: list[np.ndarray],
    category_counts: list[int],
    T: np.ndarray,
    w: np.ndarray,
    k: np.ndarray | None,
) -> tuple[list[StatisticsTable], np.ndarray]:
    """Return each column's table, and the (targets, columns) k, which is estimated if None."""
    row_counts = [
        np.bincount(c, w, category_count) for c, category_count in zip(codes, category_counts)
    ]
    tables = [np.zeros((len(T) + 1, category_count)) for category_count in category_counts]
    estimates_k, k = k is None, np.zeros((len(T), len(codes))) if k is None else k
    for i, t in enumerate(T):
        r = t - np.average(t, weights=w)
        for _ in range(ROUND_COUNT):
            for j, (c, n, table) in enumerate(zip(codes, row_counts, tables)):
                u = table[i]
                sums = np.bincount(c, w * r, len(n)) + n * u  # of r without this column's effect
                if estimates_k:
                    k[i, j] = _estimate_k(sums, n, w @ (r + u[c]) ** 2)
                new_u = sums / (n + k[i, j])
                r += (u - new_u).take(c)
                u[:] = new_u
    for table, n in zip(tables, row_counts):
        table[-1] = np.log1p(n)
    return [np.ascontiguousarray(table.T, np.float32) for table in tables], k


def _estimate_k(sums: np.ndarray, n: np.ndarray, sum_of_squares: float) -> float:
    """Return sigma^2 / tau^2 by the method of moments, within [0.1, 1000]."""
    sums, n = sums[n > 0], n[n > 0]
    between_sum_of_squares = np.sum(sums**2 / n)
    if min(n.sum() - len(n), len(n) - 1) < 1:  # one of the two variances cannot be measured
        return 1000.0
    sigma2 = (sum_of_squares - between_sum_of_squares) / (n.sum() - len(n))
    tau2 = (between_sum_of_squares - (len(n) - 1) * sigma2) / (n.sum() - n @ n / n.sum())
    return float(np.clip(sigma2 / tau2, 0.1, 1000)) if tau2 > 0 else 1000.0
