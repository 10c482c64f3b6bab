"""The training features, encoded for the split search.

Only the order of a feature's values matters, so each value becomes a *code*: an integer in the same
order. Distinct values have distinct codes, stored in the smallest dtype that holds them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from common.features.binning import map_columns
from common.features.categories import MISSING, encode_categories
from common.parallel.threads import make_slices


@dataclass(eq=False)
class BinnedFeatures:
    """The codes of each feature, and the *columns* that the split search iterates over.

    A constant feature has no column. A numeric feature with missing values has two, which sort the
    missing values first and last, so that the search chooses the better side for them.
    """

    codes: np.ndarray  # (features, rows)
    values: np.ndarray  # the value of each code, concatenated over the features
    offsets: np.ndarray  # (features,) start of each feature in `values`
    first_code: int  # 1 if any value is missing (code MISSING); else 0, so that uint8 stays uint8
    feature: np.ndarray  # (columns,) feature index of each column
    is_categorical: np.ndarray  # (columns,)
    is_missing_last: np.ndarray  # (columns,)
    has_missing: np.ndarray  # (features,)

    @classmethod
    def from_array(cls, X: np.ndarray, is_categorical: np.ndarray) -> Self:
        """Encode `X`, treating non-finite values as missing. `is_categorical` masks features."""
        has_missing = np.zeros(X.shape[1], bool)
        if not np.isfinite(X).all():
            has_missing = ~np.isfinite(X).all(axis=0)
        first_code = int(has_missing.any())
        codes, values = _encode_features(X, first_code)
        is_varying = codes.min(axis=1) < codes.max(axis=1)
        varying_features = np.flatnonzero(is_varying) if is_varying.any() else np.array([0])
        repeated_features = np.flatnonzero(is_varying & has_missing & ~is_categorical)
        feature_indices = np.concatenate([varying_features, repeated_features])
        return cls(
            codes=codes,
            values=np.concatenate(values),
            offsets=np.cumsum([0, *map(len, values[:-1])]),
            first_code=first_code,
            feature=feature_indices,
            is_categorical=is_categorical[feature_indices],
            is_missing_last=np.arange(len(feature_indices)) >= len(varying_features),
            has_missing=has_missing,
        )

    @property
    def column_count(self) -> int:
        return len(self.feature)

    def decode_values(self, feature_indices: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return the original value of each of `codes`, for the features at `feature_indices`."""
        return self.values.take(self.offsets.take(feature_indices) + codes)


def _encode_features(X: np.ndarray, first_code: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the (features, rows) codes of `X`, and for each feature the value of each code."""
    if _can_cast_to_uint8(X[:100]) and _can_cast_to_uint8(X):  # each value is used as its code
        blocks = [
            X[:, column_slice].astype(np.uint8).T for column_slice in make_slices(X.shape[1], 32)
        ]
        byte_codes = np.concatenate(blocks, out=np.empty(X.shape[::-1], np.uint8))
        return byte_codes, [np.arange(256, dtype=np.float32)] * X.shape[1]
    codes, values = zip(*map_columns(lambda _, x: _encode_feature(x, first_code), X))
    return np.array(codes), list(values)


@np.errstate(invalid="ignore")
def _can_cast_to_uint8(X: np.ndarray) -> bool:
    return X.dtype == np.uint8 or np.array_equal(X, X.astype(np.uint8))


def _encode_feature(x: np.ndarray, first_code: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes of `x`, and the value of each code (NaN for MISSING)."""
    is_present = np.isfinite(x)
    # A feature can be mostly zeros, so only one zero is sorted.
    nonzero_indices = np.flatnonzero(is_present & (x != 0))
    values_to_sort = np.append(x.take(nonzero_indices), x.dtype.type(0))
    ranks, unique_indices = compute_dense_ranks(values_to_sort)
    values = values_to_sort.take(unique_indices)
    dtype = np.min_scalar_type(len(values) - 1 + first_code)
    codes = np.full(len(x), ranks[-1] + first_code, dtype)
    codes[nonzero_indices] = ranks[:-1] + first_code
    if not first_code:
        return codes, values
    codes[~is_present] = MISSING
    return codes, np.append(x.dtype.type(np.nan), values)


def compute_dense_ranks(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's rank among the distinct values, and an index into `x` for each rank."""
    if x.dtype == np.float32:  # inverting negative values' bits gives integer sort order
        bits = x.view(np.int32)
        x = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)
    index_bits = len(x).bit_length()
    if x.dtype.kind == "i" and int(x.max()) < 2 ** (62 - index_bits):
        # Sorting each value packed with its index is three times as fast as `argsort`.
        order = np.sort(x << index_bits | np.arange(len(x))) & (2**index_bits - 1)
    else:
        order = np.argsort(x)
    sorted_x = x.take(order)
    is_first = np.append(True, sorted_x[1:] != sorted_x[:-1])
    ranks = np.empty(len(x), np.uint32)
    ranks[order] = is_first.astype(np.uint32).cumsum(dtype=np.uint32) - 1
    return ranks, order.compress(is_first)


def merge_duplicate_rows(
    data: BinnedFeatures, y: np.ndarray, *weights: np.ndarray
) -> list[np.ndarray]:
    """Return each of `weights` with the weights of duplicate rows summed into the first copy.

    A row of weight 2 then grows exactly the same tree as two copies of the row.
    """
    bits = y.astype(float).view(np.uint64)
    row_hashes = bits ^ bits >> np.uint64(32)
    for codes in data.codes:
        row_hashes *= np.uint64(0x9E3779B97F4A7C15)
        row_hashes += codes
    _, first_indices, inverse_indices = np.unique(
        row_hashes, return_index=True, return_inverse=True
    )
    return [np.bincount(first_indices[inverse_indices], w, len(y)) for w in weights]


def encode_categorical_features(X: np.ndarray, categories: dict[int, np.ndarray]) -> np.ndarray:
    """Return `X` with categories replaced by their codes, and missing or unseen ones by NaN."""
    X = X.astype(float, order="C") if categories else np.ascontiguousarray(X)
    for j, values in categories.items():
        codes = encode_categories(values, X[:, j])
        X[:, j] = np.where(codes == MISSING, np.nan, codes)
    return X
