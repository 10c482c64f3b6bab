"""Find numeric columns whose exact value identifies an entity, such as a family's income.

Sort the rows by the column. If the target were a smooth function of it, adjacent rows would differ
as much whether their values are equal or not. If the value identifies an entity, equal ones differ
much less.
"""

import numpy as np

MIN_DISTINCT_VALUES = 100
MAX_DIFFERENCE_RATIO = 0.8  # mean target difference at equal values, over that at adjacent ones
MIN_Z_SCORE = 5.0
SAMPLE_ROWS = 50_000


def find_identifying_columns(
    X: np.ndarray, t: np.ndarray, column_indices: list[int]
) -> tuple[int, ...]:
    """Return the `column_indices` at which rows with equal values have similar targets `t`, which
    are numbers or class labels."""
    row_indices = np.random.default_rng(0).permutation(len(X))[:SAMPLE_ROWS]
    t = t[row_indices]

    def is_identifying(j: int) -> bool:
        x = X[row_indices, j]
        order = np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
        is_equal, y = np.diff(x[order]) == 0, t[order]
        # If most values occur once, the repeated ones are those of near-duplicate rows.
        if not MIN_DISTINCT_VALUES <= np.count_nonzero(~is_equal) <= len(is_equal) / 2:
            return False
        differences = np.abs(np.diff(y)) if y.dtype.kind == "f" else y[1:] != y[:-1]
        equal_differences, adjacent_differences = differences[is_equal], differences[~is_equal]
        standard_error = np.sqrt(
            equal_differences.var() / len(equal_differences)
            + adjacent_differences.var() / len(adjacent_differences)
        )
        threshold = min(
            MAX_DIFFERENCE_RATIO * adjacent_differences.mean(),
            adjacent_differences.mean() - MIN_Z_SCORE * standard_error,
        )
        return bool(equal_differences.mean() < threshold)

    return tuple(j for j in column_indices if is_identifying(j))


def find_matching_indices(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the index of each x in the sorted `values`, or len(values) if it is absent.

    A value still matches after rounding to float32 or to text, but distinct integers never match.
    """
    upper_indices = np.searchsorted(values, x).clip(max=len(values) - 1)
    lower_indices = (upper_indices - 1).clip(min=0)
    is_lower_nearer = x - values[lower_indices] < values[upper_indices] - x
    indices = np.where(is_lower_nearer, lower_indices, upper_indices)
    tolerance = np.minimum(np.finfo(np.float32).eps * np.abs(x), 0.5)
    return np.where(np.abs(x - values[indices]) <= tolerance, indices, len(values))
