"""Scale each feature by its importance."""

import numpy as np


def apply_scales(X: np.ndarray, scales: np.ndarray | None) -> np.ndarray:
    """Return X multiplied by `scales`, without the columns whose scale is zero."""
    return X if scales is None else X.compress(scales > 0, axis=-1) * scales[scales > 0]


def normalize_scales(gradient_rms: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return scales proportional to `gradient_rms` that preserve the total variance.

    The least important features, which together contribute under 0.2% of the scaled variance, get a
    scale of zero. That often halves the training time.
    """
    contributions = gradient_rms**2 * variance
    if not contributions.sum() > 0:
        return np.ones(len(gradient_rms), np.float32)
    order = np.argsort(contributions)
    scales = gradient_rms * np.sqrt(variance.sum() / contributions.sum())
    scales[order[contributions[order].cumsum() < 0.002 * contributions.sum()]] = 0
    return scales.astype(np.float32)
