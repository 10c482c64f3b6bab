"""Remove the slant of images by a horizontal shear.

Treat the pixel intensities as a distribution over (row r, column c). The slant is the regression
slope of c on r, cov(r, c) / var(r), and shifting each row horizontally by slant * (r - mean r)
removes it. The same shift, with a vertical one by whole pixels, also centers the image.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from common.parallel.threads import map_rows


def deskew(X: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the deskewed images. X has shape (images, height * width) and a background of zeros.
    The result is uint8 if X is, and float32 otherwise."""
    height, width = shape
    r, c = np.indices(shape).reshape(2, -1) - np.array([[height - 1], [width - 1]]) / 2
    monomials = np.stack([np.ones_like(r), r, c, r * r, r * c], axis=1).astype(np.float32)
    row_indices = np.arange(height)

    def deskew_batch(x: np.ndarray) -> np.ndarray:
        mass, *sums = (x.astype(np.float32) @ monomials).T.astype(float)[:, :, None]
        mean_r, mean_c, mean_rr, mean_rc = sums / np.where(mass > 0, mass, np.inf)  # (images, 1)
        slant = (mean_rc - mean_r * mean_c) / np.maximum(mean_rr - mean_r**2, 0.25)
        source_rows = np.clip(row_indices + np.rint(mean_r).astype(int), -1, height)
        shifts = mean_c + slant * (source_rows - (height - 1) / 2 - mean_r)  # (images, height)
        shifts = np.clip(shifts, -width, width - 1)
        integer_shifts = np.floor(shifts)

        # After padding, a row shifted by whole pixels is a contiguous window: one gather reads it.
        padded_images = np.zeros((len(x), height + 3, 2 * width), x.dtype)
        padded_images[:, 1:-2, width:] = x.reshape(-1, height, width)
        padded_rows = np.arange(len(x))[:, None] * (height + 3) + source_rows + 1
        start_offsets = padded_rows * 2 * width + width + integer_shifts.astype(int)
        pixels = sliding_window_view(padded_images.ravel(), width + 1)[start_offsets.ravel()]
        pixels = pixels.astype(np.float32).ravel()

        # Apply the fractional shift by linear interpolation with the next pixel in the row.
        increments = pixels[1:] - pixels[:-1]
        increments *= np.repeat((shifts - integer_shifts).astype(np.float32), width + 1)[:-1]
        pixels[:-1] += increments
        if x.dtype == np.uint8:
            pixels = np.rint(pixels, out=pixels).astype(np.uint8)
        return pixels.reshape(-1, width + 1)[:, :width].reshape(x.shape)

    return map_rows(deskew_batch, X, 2**18 // X.shape[1])
