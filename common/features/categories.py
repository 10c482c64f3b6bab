"""Encode categories as integer codes."""

from collections.abc import Sequence

import numpy as np

from common.errors import InputError

MISSING = 0  # the code of a missing value, and of a category not seen in training


def make_column_mask(indices: Sequence[int] | None, column_count: int) -> np.ndarray:
    """Return a boolean mask of length `column_count` that is True at `indices`."""
    index_list = [] if indices is None else list(indices)
    if max(index_list, default=0) >= column_count:
        raise InputError(
            f"column index {max(index_list)} is out of range: X has {column_count} feature(s)"
        )
    return np.isin(np.arange(column_count), index_list)


def find_categories(x: np.ndarray) -> np.ndarray:
    """Return the sorted distinct finite values of x."""
    return np.unique(x[np.isfinite(x)])


def encode_categories(categories: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the 1-based index of each value of x in the sorted `categories`, or MISSING."""
    indices = np.searchsorted(categories, x)
    is_known = np.append(categories, np.nan).take(indices) == x
    return np.where(is_known, indices + 1, MISSING)
