"""Column means and covariances, computed in blocks of rows."""

import numpy as np

from common.arrays.sparse import Matrix, is_sparse
from common.errors import InputError
from common.parallel.threads import choose_block_rows, make_slices, map_in_threads

PARTITION_COUNT = 4  # fixed, so that rounding does not depend on the number of cores


def get_float_dtype(X: np.ndarray) -> np.dtype:
    """Return float32 if it represents the dtype of X exactly, as for uint8, and else float64."""
    return np.result_type(X.dtype, np.float32)


def estimate_column_centers(X: np.ndarray) -> np.ndarray:
    """Return the approximate median of each column, from a sample of about 100 rows."""
    sample = np.sort(X[:: max(1, len(X) // 100)], axis=0)
    return sample[len(sample) // 2].astype(float)


def center_columns(X: Matrix, origin: np.ndarray, dtype: type = np.float32) -> Matrix:
    """Return X - origin as `dtype`. Subtracting before the cast keeps 1700000001 and 1700000002
    distinct. A sparse X is only cast, to preserve its sparsity, so its `origin` must be zero."""
    if is_sparse(X):
        return X.astype(dtype, copy=False)
    working_dtype = np.result_type(get_float_dtype(X), dtype)
    with np.errstate(over="ignore"):
        return np.subtract(
            X, origin.astype(working_dtype), out=np.empty(X.shape, dtype), dtype=working_dtype
        )


def check_variance(variance: np.ndarray) -> np.ndarray:
    """Return `variance`, or raise InputError if it overflowed."""
    if not np.isfinite(variance).all():
        raise InputError(
            "the variance of a column of X overflows: rescale it, or list its outliers in `missing`"
        )
    return variance


@np.errstate(all="ignore")
def compute_moments(
    X: np.ndarray, labels: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the covariance, and each class's mean minus the overall mean, computed in
    one pass over X. `labels` holds the class index of each row."""
    (row_count, column_count), dtype = X.shape, get_float_dtype(X)
    labels = np.zeros(row_count, int) if labels is None else labels
    class_counts = np.bincount(labels)
    # Sums are taken about a value near the mean, so that large offsets do not lose precision.
    origin = estimate_column_centers(X).astype(dtype)

    @np.errstate(all="ignore")
    def accumulate_sums(partition: list[slice]) -> tuple[np.ndarray, np.ndarray]:
        product_sums = np.zeros((column_count, column_count))
        class_sums = np.zeros((len(class_counts), column_count))
        for block in partition:
            x = np.subtract(X[block], origin, dtype=dtype)
            product_sums += x.T @ x
            class_sums += (np.arange(len(class_counts))[:, None] == labels[block]).astype(dtype) @ x
        return product_sums, class_sums

    blocks = make_slices(row_count, max(4096, choose_block_rows(X)))
    partitions = [blocks[i::PARTITION_COUNT] for i in range(min(PARTITION_COUNT, len(blocks)))]
    partial_sums = map_in_threads(accumulate_sums, partitions)
    product_sums, class_sums = (np.sum(terms, axis=0) for terms in zip(*partial_sums))
    mean = class_sums.sum(axis=0) / row_count
    covariance = check_variance(product_sums / row_count - np.outer(mean, mean))
    return origin + mean, covariance, class_sums / class_counts[:, None] - mean
