"""Discretize columns into bin codes that start at 1. A missing value has the code MISSING.

The codes depend only on the order of a column's values, not on its units. A column with at most
`bins` distinct values gets one bin per value, and a categorical column one bin per category.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from common.features.categories import MISSING, encode_categories, find_categories
from common.features.moments import get_float_dtype
from common.models.serializable import Serializable, learned
from common.parallel.threads import make_slices, map_in_threads

MAX_BINS = 254


@dataclass(eq=False)
class Binner(Serializable, tag="binner"):
    """Quantile binning, with at most `bins` bins for each column not listed in `categorical`."""

    bins: int = MAX_BINS
    categorical: Sequence[int] = ()

    # For each column, the thresholds between its bins, or its categories if it is categorical.
    bin_edges_: list[np.ndarray] = learned()

    def fit_transform(self, X: np.ndarray, weights: np.ndarray | None = None) -> list[np.ndarray]:
        """Fit the bin edges to X, and return an array of bin codes for each column."""
        categorical = set(self.categorical)

        def compute_edges(j: int, x: np.ndarray) -> np.ndarray:
            if j in categorical:
                return find_categories(x).astype(float)
            is_finite = np.isfinite(x)
            values, counts = np.unique(x[is_finite], return_counts=True)
            if weights is not None and (weights != 1).any():
                counts = np.bincount(np.searchsorted(values, x[is_finite]), weights[is_finite])
            end_indices = _find_bin_ends(counts, self.bins)[:-1]
            return compute_midpoint(
                values[end_indices].astype(float), values[end_indices + 1].astype(float)
            )

        self.bin_edges_ = map_columns(compute_edges, X)
        return self.transform(X)

    def transform(self, X: np.ndarray) -> list[np.ndarray]:
        """Return an array of bin codes for each column of X."""
        categorical = set(self.categorical)

        def encode_column(j: int, x: np.ndarray) -> np.ndarray:
            if j in categorical:
                return encode_categories(self.bin_edges_[j], x)
            codes = np.searchsorted(self.bin_edges_[j], x) + 1
            codes[~np.isfinite(x)] = MISSING
            return codes

        return map_columns(encode_column, X)


def _find_bin_ends(counts: np.ndarray, max_bins: int) -> np.ndarray:
    """Return the index of the last value in each of at most `max_bins` bins of about equal
    frequency. `counts` holds the frequencies of the sorted distinct values."""
    if len(counts) <= max_bins:
        return np.arange(len(counts))
    # Cap each count at the mean bin size, so that a frequent value such as 0 uses only one bin.
    cumulative_counts = np.cumsum(np.minimum(counts, counts.sum() / max_bins))
    quantiles = cumulative_counts[-1] * np.arange(1, max_bins + 1) / max_bins - 1e-9
    return np.unique(np.searchsorted(cumulative_counts, quantiles)).clip(max=len(counts) - 1)


def compute_midpoint(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the midpoint, rounded so that low <= midpoint < high even for adjacent floats."""
    midpoint = low / 2 + high / 2
    return np.where(midpoint < high, midpoint, low)


def map_columns(function: Callable[[int, np.ndarray], Any], X: np.ndarray) -> list[Any]:
    """Return `function(j, X[:, j])` for each column index j, with the column cast to float."""

    def map_block(column_slice: slice) -> list[Any]:
        block = np.ascontiguousarray(X[:, column_slice])  # narrow, so it transposes in the cache
        dtype = get_float_dtype(X)
        return [function(j, x.astype(dtype)) for j, x in enumerate(block.T, column_slice.start)]

    blocks = make_slices(X.shape[1], min(16, (X.shape[1] + 1) // 2))
    return list(chain.from_iterable(map_in_threads(map_block, blocks, None if X.size > 3e5 else 1)))


def find_binary_columns(X: np.ndarray) -> np.ndarray:
    """Return a mask of the columns with exactly two distinct values, ignoring NaN.

    Rows are scanned in growing blocks, because the first rows eliminate most columns.
    """
    candidate_indices = np.arange(X.shape[1])
    low = high = X[0]
    start = 0
    while start < len(X) and len(candidate_indices):
        stop = start + min(max(start, 16), 2**20 // len(candidate_indices) + 1)
        x = np.vstack([low, high, X[start:stop].take(candidate_indices, axis=1)])
        low, high = np.fmin.reduce(x), np.fmax.reduce(x)
        is_candidate = ~((x > low) & (x < high)).any(axis=0)
        candidate_indices, low, high = (
            candidate_indices[is_candidate],
            low[is_candidate],
            high[is_candidate],
        )
        start = stop
    return np.isin(np.arange(X.shape[1]), candidate_indices[low < high])
