"""The order in which block Gauss-Seidel visits the rows of a kernel's linear system."""

import math
from collections.abc import Iterator

import numpy as np

BLOCK_ROWS = 500
CONVERGENCE_CHECK_ROWS = 1000
# The residual is concentrated in the rows with the largest coefficients, near the class boundary.
# So a sweep is one pass over all rows, followed by passes over these top fractions of them.
PARTIAL_PASS_FRACTIONS = (0.35, 0.12, 0.06, 0.03)


def iter_passes(
    a: np.ndarray, sweep_count: int, rng: np.random.Generator
) -> Iterator[list[np.ndarray]]:
    """Yield the blocks of row indices for each pass. The caller updates the coefficients `a` in
    place between passes.

    The first pass visits the rows in order. Later passes are reshuffled, which converges much
    faster than fixed blocks.
    """
    for sweep in range(sweep_count):
        yield split_into_blocks(rng.permutation(len(a)) if sweep else np.arange(len(a)))
        for fraction in PARTIAL_PASS_FRACTIONS:
            top_indices = np.argsort(-np.square(a).sum(axis=1))[: int(fraction * len(a))]
            yield split_into_blocks(rng.permutation(top_indices))


def split_into_blocks(row_indices: np.ndarray) -> list[np.ndarray]:
    return np.array_split(row_indices, math.ceil(len(row_indices) / BLOCK_ROWS))


def sample_check_rows(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return row indices for the convergence check, with an equal quota per stratum, so that rare
    classes must also converge."""
    indices_by_stratum = [
        rng.permutation(np.flatnonzero(strata == stratum)) for stratum in np.unique(strata)
    ]
    return np.concatenate(
        [
            indices[: CONVERGENCE_CHECK_ROWS // len(indices_by_stratum) + 1]
            for indices in indices_by_stratum
        ]
    )


def compute_discrepancy(f: np.ndarray, expected_f: np.ndarray, ridge: np.ndarray) -> float:
    """Return the discrepancy between f and `expected_f`, its value at the solution.

    For regression, this is the mean squared error. For classification, the fraction of differing
    labels has priority, so the squared error is halved; it is also scaled up for heavily weighted
    rows (small `ridge`), which amplify the remaining error.
    """
    mean_squared_error = float(np.mean((f - expected_f) ** 2))
    if f.shape[1] == 1:
        return mean_squared_error
    disagreement_rate = np.mean(f.argmax(axis=1) != expected_f.argmax(axis=1))
    return max(mean_squared_error / 2 * np.sqrt(np.median(ridge) / ridge.min()), disagreement_rate)
