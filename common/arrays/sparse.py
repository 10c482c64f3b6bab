"""Operations on a matrix that is either a dense array or a scipy.sparse CSR array.

scipy is imported lazily because it is slow to load.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from common.errors import check_size

Matrix = Any
MAX_SPARSE_DENSITY = 0.25  # above this density, dense storage is more efficient
DENSE_PRODUCT_DENSITY = 0.02  # at or above this density, X @ X.T is faster on a dense array


def is_sparse(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and hasattr(X, "tocsr")


def make_csr(*args: Any, **kwargs: Any) -> Matrix:
    from scipy.sparse import csr_array

    return csr_array(*args, **kwargs)


def densify(X: Matrix) -> np.ndarray:
    if not is_sparse(X):
        return X
    check_size("the table, as a dense array,", *X.shape)
    return X.toarray()


def compute_density(X: Matrix) -> float:
    return X.nnz / max(1, X.shape[0] * X.shape[1]) if is_sparse(X) else 1.0


def get_stored_values(X: Matrix) -> np.ndarray:
    return X.data if is_sparse(X) else X


def with_values(X: Matrix, values: np.ndarray) -> Matrix:
    """Return a matrix with the sparsity structure of X and `values` as its stored values."""
    return make_csr((values, X.indices, X.indptr), shape=X.shape) if is_sparse(X) else values


def take_rows(X: Matrix, row_indices: np.ndarray) -> Matrix:
    return X[row_indices] if is_sparse(X) else X.take(row_indices, axis=0)


def compute_squared_norms(X: Matrix) -> np.ndarray:
    """Return the squared Euclidean norm of each row of X."""
    if is_sparse(X):
        return with_values(X, X.data * X.data) @ np.ones(X.shape[1], X.dtype)
    return np.einsum("ij,ij->i", X, X)


def hstack(blocks: Sequence[Matrix]) -> Matrix:
    """Stack `blocks` horizontally. The result is sparse if any non-empty block is sparse."""
    blocks = [block for block in blocks if block.shape[1]] or blocks[:1]
    if len(blocks) == 1:
        return blocks[0]
    if not any(map(is_sparse, blocks)):
        return np.hstack(blocks)
    from scipy.sparse import hstack

    return hstack([make_csr(block) for block in blocks], format="csr")


def vstack(blocks: Sequence[Matrix]) -> Matrix:
    """Stack `blocks`, which are all dense or all sparse, vertically."""
    if not is_sparse(blocks[0]):
        return np.vstack(blocks)
    from scipy.sparse import vstack

    return vstack(blocks, format="csr")
