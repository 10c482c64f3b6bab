"""Support for the Hessian X' diag(c) X of a linear model: its blocks, schedule and inverse."""

from collections.abc import Callable

import numpy as np

from common.arrays.sparse import (
    Matrix,
    get_stored_values,
    hstack,
    is_sparse,
    take_rows,
    with_values,
)
from common.optim.lbfgs import Solve
from common.parallel.threads import BLOCK_CELLS, make_slices, map_in_threads

MAX_FULL_COLUMNS = 1500  # with more columns, only the diagonal is computed
FIRST_UPDATE_STEP = 3


def map_weighted_blocks(
    function: Callable[[Matrix], np.ndarray], X: Matrix, c: np.ndarray
) -> list[np.ndarray]:
    """Return `function` of each block of rows of sqrt(c) X, with a column of ones appended to X.
    Rows with c = 0 are skipped."""
    column_count, row_indices = X.shape[1], np.flatnonzero(c)

    def process_block(block: slice) -> np.ndarray:
        sqrt_c = np.sqrt(c.take(row_indices[block]))[:, None]
        X_block = take_rows(X, row_indices[block])
        X_block *= sqrt_c
        return function(hstack([X_block, sqrt_c]))

    block_size = (
        len(row_indices) if is_sparse(X) else max(BLOCK_CELLS // column_count, 8 * column_count)
    )
    return map_in_threads(process_block, make_slices(len(row_indices), block_size))


def approximate_hessian(X: Matrix, c: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """Return a diagonal approximation of X' diag(c) X + diag(ridge), as a vector."""
    diagonal = np.append(c @ with_values(X, get_stored_values(X) ** 2), c.sum()) + ridge + 1e-30
    # Sparse rows overlap in so few columns that the ridge dominates most directions' curvature.
    return np.sqrt(diagonal * diagonal.mean()) if is_sparse(X) else diagonal


def is_hessian_due(step: int, column_count: int, output_count: int) -> bool:
    """Return True if `step` recomputes the Hessian. The interval grows with `column_count` and
    `output_count`, as an update's cost does. The first interval is short, because the curvature at
    W = 0 is far from that at the solution."""
    interval = 3 * min(output_count, 3) + min(column_count, MAX_FULL_COLUMNS) // 10
    return step == 0 or (step - FIRST_UPDATE_STEP) % interval == 0


def invert_hessian(H: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return H^-1. H is first scaled to a unit diagonal, so that the jitter added against rounding
    errors is independent of the feature scales."""
    if H.ndim == 1:
        return 1 / H
    scale = 1 / np.sqrt(np.diag(H) + 1e-30)
    jitter = 10 * np.finfo(dtype).eps * np.eye(len(H))
    return np.linalg.inv(H * scale * scale[:, None] + jitter) * scale * scale[:, None]


def make_solver(hessians: list[np.ndarray], dtype: np.dtype) -> Solve:
    """Return a function that maps a gradient g, with one column per output, to H^-1 g. `hessians`
    holds either one shared Hessian or one per output."""
    inverses = np.array([invert_hessian(H, dtype) for H in hessians])
    if inverses.ndim == 2:
        return lambda g: inverses.T * g
    if len(inverses) == 1:
        return lambda g: inverses[0] @ g

    def solve(g: np.ndarray) -> np.ndarray:
        # Softmax is invariant to a shift common to all classes, so project that direction out.
        step = (inverses @ (g - g.mean(axis=1, keepdims=True)).T[:, :, None])[:, :, 0].T
        return step - step.mean(axis=1, keepdims=True)

    return solve
