"""Detect target leakage: columns that alone almost determine the target."""

import numpy as np

from common.data.dataset import Dataset
from common.data.schema import DateColumn, TextColumn, find_column_indices
from common.data.splitting.duplicates import find_duplicate_groups
from common.parallel.threads import BLOCK_CELLS, make_slices

SAMPLE_ROWS = 5000
MAX_DIFFERENCE_RATIO = 0.12  # of the difference between the targets of any two rows
NOISE_MARGIN = 2  # added to the root of the summed differences, so that small samples flag nothing


def find_suspect_columns(data: Dataset) -> list[str]:
    """Return the names of the columns that, used as a sort key, give adjacent rows nearly equal
    targets. A date is tested only for being missing, as a trend is not leakage. In panel data, a
    column must also explain far more than the series key, whose attributes are known in advance."""
    if not data.schema.has_named_features:
        return []
    row_indices = np.random.default_rng(0).permutation(data.row_count)[:SAMPLE_ROWS]
    if (groups := find_duplicate_groups(data)) is not None:  # duplicates are always adjacent
        row_indices = row_indices[np.sort(np.unique(groups[row_indices], return_index=True)[1])]
    X, y, is_regression = (
        data.X[row_indices],
        data.labels[row_indices],
        data.schema.task.is_regression,
    )
    # Use the ranks of a numeric target, so that outliers do not dominate.
    _, label_indices, label_counts = np.unique(y, return_inverse=True, return_counts=True)
    y = (
        (label_counts.cumsum() - label_counts / 2)[label_indices]
        if is_regression
        else label_indices
    )
    random_difference = 2 * y.var() if is_regression else 1 - np.sum((label_counts / len(y)) ** 2)

    def sum_differences(columns: np.ndarray) -> np.ndarray:
        adjacent_differences = np.diff(y[np.argsort(columns, axis=0, kind="stable")], axis=0)
        return (adjacent_differences**2 if is_regression else adjacent_differences != 0).sum(axis=0)

    if data.series is not None:
        random_difference = min(
            random_difference, sum_differences(data.series[row_indices]) / len(y)
        )
    if not random_difference > 0:
        return []
    for j in find_column_indices(data.schema.columns, DateColumn):
        X[:, j] = np.isnan(X[:, j])
    differences = np.concatenate(
        [sum_differences(X[:, block]) for block in make_slices(X.shape[1], BLOCK_CELLS // len(X))]
    )
    return [
        column.name
        for column, difference in zip(data.schema.columns, differences)
        if not isinstance(column, TextColumn)
        and (np.sqrt(difference / random_difference) + NOISE_MARGIN) ** 2
        < MAX_DIFFERENCE_RATIO * len(y)
    ]
