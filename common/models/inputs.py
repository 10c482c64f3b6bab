"""Validate a model's inputs: X, y and sample weights.

Some messages keep scikit-learn's wording, because its conformance checks match it.
"""

import math
import warnings
from typing import Any

import numpy as np

from common.arrays.frames import as_frame, frame_to_matrix, is_missing, to_numeric
from common.arrays.sparse import Matrix, get_stored_values, is_sparse, make_csr, with_values
from common.errors import MAX_CLASSES, InputError


class DataConversionWarning(UserWarning):
    """Warning that an input was reshaped to the expected shape."""


def as_matrix(X: Any, takes_sparse: bool = False) -> Matrix:
    """Validate X and return it as a real (rows, columns) matrix, without a copy if possible."""
    if is_sparse(X) and not takes_sparse:
        raise InputError("sparse input is not supported: pass X.toarray()")
    if (frame := as_frame(X)) is not None:
        X = frame_to_matrix(frame)
    try:
        matrix = as_csr(X) if is_sparse(X) else np.asarray(X)
    except ValueError:
        raise InputError("X has rows of different lengths") from None
    if matrix.dtype.kind == "c":
        raise InputError("Complex data not supported")
    if matrix.dtype.kind not in "fiu":
        matrix = as_numbers(matrix, "X")
    if matrix.ndim != 2:
        raise InputError(f"X has shape {matrix.shape}. Reshape your data to (rows, columns)")
    if 0 in matrix.shape:
        empty_axis = "feature" if matrix.shape[0] else "sample"
        raise InputError(
            f"X has 0 {empty_axis}(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    return matrix


def as_csr(X: Any) -> Matrix:
    matrix = make_csr(X)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix if matrix.dtype.kind in "fc" else matrix.astype(float)


def as_numbers(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind == "O":
        values = np.where(np.vectorize(is_missing, [bool])(values), np.nan, values)
    try:
        return to_numeric(values).astype(float)
    except ValueError as error:
        raise InputError(f"{name} must be numeric ({error})") from None


def check_finite(X: Matrix) -> Matrix:
    if X.dtype.kind == "f" and not np.isfinite(get_stored_values(X)).all():
        raise InputError("X contains NaN, inf or values too large: impute and scale it first")
    return X


def as_float32(X: Matrix) -> Matrix:
    with np.errstate(over="ignore"):
        return check_finite(with_values(X, np.ascontiguousarray(get_stored_values(X), np.float32)))


def as_vector(y: Any, row_count: int) -> np.ndarray:
    if y is None:
        raise InputError("this model requires y to be passed, but the target y is None")
    y = np.asarray(y)
    if y.shape == (row_count, 1):
        message = "A column-vector y was passed when a 1d array was expected"
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = y.ravel()
    if y.shape != (row_count,):
        raise InputError(f"y should be a 1d array with {row_count} values, not of shape {y.shape}")
    if y.dtype.kind == "c":
        raise InputError("Complex data not supported")
    has_missing = y.dtype.kind == "O" and any(map(is_missing, y))
    if has_missing or (y.dtype.kind == "f" and not np.isfinite(y).all()):
        raise InputError("y contains NaN or inf: drop those rows")
    return y


def as_weights(weights: Any, row_count: int, name: str = "sample_weight") -> np.ndarray:
    """Validate `weights` and return one per row; all ones if `weights` is None."""
    if weights is None:
        return np.ones(row_count)
    weights = as_numbers(np.asarray(weights), name)
    if weights.shape != (row_count,):
        raise InputError(f"{name} has shape {weights.shape}; expected ({row_count},)")
    if len(invalid_weights := weights[~(weights >= 0) | np.isinf(weights)]):
        description = (
            "a missing value" if np.isnan(invalid_weights[0]) else f"{invalid_weights[0]:g}"
        )
        raise InputError(f"{name} contains {description}: weights must be finite and non-negative")
    if not weights.any():
        raise InputError(f"{name} is all zero: at least one weight must be positive")
    return weights


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes and each row's index into them."""
    try:
        classes = np.unique(y)
    except TypeError:
        raise InputError("y mixes text with numbers or missing values") from None
    if y.dtype.kind == "f" and np.count_nonzero(classes % 1) > max(10, len(y) // 20):
        raise InputError("Unknown label type: y is continuous; use a regressor")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"y has {len(classes):,} classes; the limit is {MAX_CLASSES:,}")
    return classes, np.searchsorted(classes, y)


def flatten(X: Any) -> Any:
    """Reshape a batch of images to (images, pixels); return 2D input unchanged."""
    return np.reshape(X, (len(X), math.prod(np.shape(X)[1:]))) if np.ndim(X) > 2 else X
