"""The linear effect of a series' other columns x, such as a price or a promotion.

The effect is removed from a series before it is smoothed, or a promotion would raise the level that
later forecasts start from. With z in units of its series' mean absolute change, and D the
difference over one step and then over one season, which removes the level and the season,

    b = (Dx' Dx + PENALTY I)^-1 Dx' Dz
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from common.data.dataset import Dataset
from common.data.schema import CategoryColumn, NumberColumn
from common.data.series.history import History
from common.features.clipping import RangeClipper
from common.features.smoothing import compute_mean, shift_series
from common.features.standardize import TableEncoder
from common.features.steps import Step, apply_steps
from common.models.serializable import Serializable

PENALTY = 10.0  # the ridge penalty; shrinks the effect of a nearly constant column to 0
MAX_CATEGORIES = 30
SAMPLE_ROWS = 20_000


@dataclass(eq=False)
class CovariateEffects(Serializable, tag="covariate_effects"):
    columns: list[int]
    steps: list[Step]  # which encode those columns as x
    b: np.ndarray
    units: np.ndarray  # (series,) the mean absolute change of z

    @classmethod
    def fit(cls, data: Dataset, history: History, z: np.ndarray) -> Self | None:
        """Fit b to the series `z`, which is shaped like `history.y`. Return None if no numeric or
        categorical column varies within a series. t is the time step, s the series index, and m the
        season length."""
        schema, constant_names = data.schema, {*history.index.names, *history.index.attributes}
        column_indices = [
            j
            for j, column in enumerate(schema.columns)
            if column.name not in constant_names
            and isinstance(column, NumberColumn | CategoryColumn)
            and len(schema.categories[j] or ()) <= MAX_CATEGORIES
        ]
        t, s = history.find_positions(data)
        row_grid = np.full(z.shape, -1)
        row_grid[t[s >= 0], s[s >= 0]] = np.flatnonzero(s >= 0)
        m = history.season_length
        lags, signs = ([0, 1, m, m + 1], [1, -1, -1, 1]) if m > 1 else ([0, 1], [1, -1])
        # (terms of D, cells)
        row_indices = np.array([shift_series(row_grid, k).ravel() for k in lags])
        row_indices = row_indices[:, (row_indices >= 0).all(axis=0)]
        row_indices = row_indices[
            :, np.random.default_rng(0).permutation(row_indices.shape[1])[:SAMPLE_ROWS]
        ]
        if not (column_indices and row_indices.size):
            return None

        X = data.X[row_indices.ravel()][:, column_indices].astype(float)
        categorical_indices = tuple(
            i for i, j in enumerate(column_indices) if j in schema.categorical
        )
        encoder = TableEncoder(categorical=categorical_indices).fit(X)
        x = encoder.transform(X)
        units = compute_mean(np.abs(z - shift_series(z, 1))) + 1e-300
        Dx = np.tensordot(signs, x.reshape(*row_indices.shape, -1), axes=1)
        Dz = signs @ (z / units)[t[row_indices], s[row_indices]]
        b = np.linalg.solve(Dx.T @ Dx + PENALTY * np.eye(Dx.shape[1]), Dx.T @ Dz)
        return cls(column_indices, [encoder, RangeClipper().fit(x)], b, units)

    def predict(self, data: Dataset, s: np.ndarray) -> np.ndarray:
        """Return each row's effect on z, given its series `s`."""
        x = apply_steps(self.steps, data.X[:, self.columns].astype(float))
        return x @ self.b * self.units[s]
