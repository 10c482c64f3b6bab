"""Whiten the small differences between nearly collinear columns.

The difference of two highly correlated prices can carry all the signal. Gradient descent converges
very slowly along a direction of such low variance, so a network receives it as an extra input.
"""

import numpy as np

MAX_COLUMNS = 200
SAMPLE_ROWS = 3000
# The variance range of a contrast of standardized columns. A lower variance is rounding error.
MIN_VARIANCE, MAX_VARIANCE = 1e-6, 1e-3


def compute_contrast_axes(Z: np.ndarray) -> np.ndarray:
    """Return the low-variance principal axes of the standardized matrix Z, scaled to give unit
    variance. The shape is (columns, contrasts), and there are often no contrasts."""
    if Z.shape[1] > min(MAX_COLUMNS, len(Z) / 10):
        return np.empty((Z.shape[1], 0), np.float32)
    sample = Z[:: len(Z) // SAMPLE_ROWS + 1].astype(float)
    variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
    is_contrast = (variances > MIN_VARIANCE) & (variances < MAX_VARIANCE)
    return (axes[:, is_contrast] / np.sqrt(variances[is_contrast])).astype(np.float32)
