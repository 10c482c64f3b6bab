"""Predict the magnitude of a regressor's error from the row and from the prediction itself.

    sigma(x) = product over a few columns j of factor_j[bin of x_j]

The factors are fitted one after another to out-of-fold absolute errors. With u = |error| / sigma
so far, a bin's factor is the mean of its u, shrunk towards 1. Each round selects the column with
the lowest cross-validated Laplace loss, u / factor + log(factor), until none reduces the loss.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from common.data.dataset import Dataset
from common.data.schema import CategoryColumn, TextColumn
from common.data.splitting.duplicates import find_duplicate_groups
from common.features.binning import Binner
from common.models.serializable import Serializable

MAX_ROUNDS = 8
PRIOR_COUNT = 4  # rows with u = 1 that are added to every bin
MIN_GAIN = 4.0  # the loss reduction, in nats, required of a new column; noise rarely reaches it
CLIP_QUANTILE = 0.97  # of u, as outliers would dominate a mean but not an interval's width
FOLD_COUNT = 10


@dataclass(eq=False)
class ErrorScale(Serializable, tag="error_scale"):
    columns: list[int]  # for each round: an index into X, or -1 for the prediction
    binner: Binner  # of those columns
    factors: list[np.ndarray]  # for each round, by bin

    @classmethod
    def fit(
        cls, data: Dataset, y_pred: np.ndarray, errors: np.ndarray
    ) -> tuple[Self | None, np.ndarray]:
        """Return the model, or None if sigma is constant, and each row's cross-validated sigma."""
        sigma = np.ones(data.row_count)
        if not errors.any():
            return None, sigma
        schema, w = data.schema, data.w / data.w.mean()
        candidate_column_indices = [-1]
        if schema.has_named_features:
            candidate_column_indices += [
                j for j, column in enumerate(schema.columns) if not isinstance(column, TextColumn)
            ]
        binner = _make_binner(data, candidate_column_indices)
        codes = binner.fit_transform(_select_columns(data, y_pred, candidate_column_indices))
        fold_indices, selected_indices, factors = _assign_folds(data), list[int](), []
        for _ in range(MAX_ROUNDS):
            u = np.abs(errors) / sigma
            u = np.minimum(u, np.quantile(u, CLIP_QUANTILE) or np.inf)
            u /= np.average(u, weights=w)
            factor_fits = [
                _fit_factors(u, w, column_codes, len(bin_edges) + 2, fold_indices)
                for column_codes, bin_edges in zip(codes, binner.bin_edges_)
            ]
            gains = np.array(
                [w @ (u - u / row_factors - np.log(row_factors)) for _, row_factors in factor_fits]
            )
            gains[selected_indices] += MIN_GAIN
            if gains[best_index := int(gains.argmax())] <= MIN_GAIN:
                break
            selected_indices.append(best_index)
            factors.append(factor_fits[best_index][0])
            sigma *= factor_fits[best_index][1]
        if not selected_indices:
            return None, sigma
        column_indices = [candidate_column_indices[index] for index in selected_indices]
        binner = _make_binner(data, column_indices)
        binner.fit_transform(_select_columns(data, y_pred, column_indices))
        return cls(column_indices, binner, factors), sigma

    def predict(self, data: Dataset, y_pred: np.ndarray) -> np.ndarray:
        codes = self.binner.transform(_select_columns(data, y_pred, self.columns))
        return np.prod(
            [bin_factors[bin_codes] for bin_factors, bin_codes in zip(self.factors, codes)], axis=0
        )


def _make_binner(data: Dataset, column_indices: list[int]) -> Binner:
    is_categorical = [
        j >= 0 and isinstance(data.schema.columns[j], CategoryColumn) for j in column_indices
    ]
    return Binner(max(2, round(data.row_count ** (1 / 3))), np.flatnonzero(is_categorical).tolist())


def _select_columns(data: Dataset, y_pred: np.ndarray, column_indices: list[int]) -> np.ndarray:
    return np.column_stack([y_pred if j < 0 else data.X[:, j] for j in column_indices])


def _assign_folds(data: Dataset) -> np.ndarray:
    """Return each row's fold. Grouped or duplicate rows share a fold, as their errors correlate."""
    groups = find_duplicate_groups(data) if data.groups is None else data.groups
    groups = np.arange(data.row_count) if groups is None else groups
    return np.random.default_rng(0).integers(FOLD_COUNT, size=groups.max() + 1)[groups]


def _fit_factors(
    u: np.ndarray, w: np.ndarray, codes: np.ndarray, bin_count: int, fold_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each bin's factor, and each row's factor as fitted without its fold."""
    cell_indices = fold_indices * bin_count + codes
    cell_sums, cell_weights = (
        np.bincount(cell_indices, values, FOLD_COUNT * bin_count).reshape(FOLD_COUNT, -1)
        for values in (w * u, w)
    )
    bin_sums, bin_weights = (
        cell_sums.sum(axis=0) + PRIOR_COUNT,
        cell_weights.sum(axis=0) + PRIOR_COUNT,
    )
    return bin_sums / bin_weights, ((bin_sums - cell_sums) / (bin_weights - cell_weights)).take(
        cell_indices
    )
