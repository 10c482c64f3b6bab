"""The piecewise-linear encoding of numbers (Gorishniy, Rubachev and Babenko, 2022).

Each segment [low, high] between adjacent quantiles of a column gives one feature:

    clip((x - low) / (high - low), 0, 1)

A weighted sum of these features can change slope at every quantile. A network or a kernel can then
fit a step or a skewed column as a tree does, and an outlier does not compress the other values.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from common.errors import MAX_CELLS
from common.models.serializable import Serializable
from common.parallel.threads import BLOCK_CELLS, map_rows

SEGMENTS_PER_COLUMN, MAX_SEGMENTS = 12, 800  # MAX_SEGMENTS is the total over all columns


@dataclass(eq=False)
class PiecewiseEncoder(Serializable, tag="pieces"):
    """Encode columns by their quantile segments. Each field has shape (segments,)."""

    column: np.ndarray  # the index of the input column
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray  # subtracted from the output, to center it

    @classmethod
    def fit(cls, Z: np.ndarray) -> Self:
        """Return an encoder fitted to the quantiles of Z. A binary column gets no segments."""
        max_per_column = min(MAX_SEGMENTS, MAX_CELLS // 4 // len(Z)) // max(1, Z.shape[1])
        segment_count = min(SEGMENTS_PER_COLUMN, max_per_column)
        sample = np.sort(Z[:: len(Z) // 20_000 + 1], axis=0)
        quantiles = sample[np.linspace(0, len(sample) - 1, segment_count + 1).astype(int)].T
        low, high = quantiles[:, :-1], quantiles[:, 1:]
        is_used = (low < high) & ((low < high).sum(axis=1, keepdims=True) > 1)
        encoder = cls(is_used.nonzero()[0], low[is_used], high[is_used], np.zeros(1, Z.dtype))
        encoder.mean = encoder.transform(sample).mean(axis=0)
        return encoder

    def transform(self, Z: np.ndarray) -> np.ndarray:
        """Return the centered features of Z, of shape (rows, segments)."""

        @np.errstate(over="ignore")
        def transform_batch(z: np.ndarray) -> np.ndarray:
            x = z.take(self.column, axis=1)
            x -= self.low
            x /= self.high - self.low
            return x.clip(0, 1, out=x) - self.mean

        return map_rows(transform_batch, Z, BLOCK_CELLS // 4 // (len(self.column) + 1))
