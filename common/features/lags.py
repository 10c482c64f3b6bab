"""Lag features: forecasting as a regression that any model can solve.

One model serves all series and horizons. Its example is a target of series s at time t, seen from
an origin o, h = t - o steps earlier. In training h is drawn at random, up to `horizon`. In
prediction, o is the series' last target before t. No prediction is ever fed back as an input.

    z     = log(y + offset) - effect    or y - effect if some y <= 0; for effect, see covariates.py
    f_c   = the simple forecasts of z from o                          see simple_forecasts.py
    w_c   = E_c^-12 / sum E^-12     E_c is f_c's mean absolute error on that series' examples,
                                    shrunk towards its error on all series
    base  = sum w_c f_c
    sigma = scale[o] h^p        the scale of the base's error; p is fitted to the examples

The model learns the residual of the base, in units of sigma:

    r = asinh((z - base) / sigma)       so      z = base + sigma sinh(r)

So a model that predicts r = 0 gives the base, a tree can extrapolate a trend, and
large and small series share one model. asinh limits the weight of outliers. The features, clipped,
are log h, the table's other columns, and (f - base) / sigma for the mean f of each seasonal index
and of each level rate, and for the base with more of the drift and of the recent slope.

Nearby examples have correlated errors, so models overfit them. They are validated in whole
blocks of time, and the predicted r is multiplied by n / (n + 100), where n = targets / `horizon` is
about the number of independent examples.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from common.console import emit_notice
from common.data.dataset import Dataset
from common.data.schema import NumberColumn, Schema
from common.data.series.history import History
from common.errors import InputError
from common.features.covariates import CovariateEffects
from common.features.simple_forecasts import LEVEL_RATES, SimpleForecasts
from common.models.serializable import Serializable, learned
from common.tasks.metrics import Predictions

MIN_EXAMPLES, MAX_EXAMPLES = 3000, 12_000  # a short history is repeated at other horizons
BLOCK_COUNT = 15
WEIGHT_POWER = 12
PRIOR_STEPS = 50  # the weight, in steps, of the pooled errors when a series' E is shrunk
MAX_FEATURE = 3.0  # in units of sigma
PRIOR_WINDOWS = 100
RELATIVE_OFFSET = 0.03  # of a series' median; without it, one y near 0 has an extreme logarithm


@dataclass
class BaseForecast:
    """For each row, the terms that convert between its target y and the model's target r."""

    base: np.ndarray
    effect: np.ndarray
    sigma: np.ndarray
    log_offset: np.ndarray  # NaN for a series with no logarithm

    def __getitem__(self, row_indices: np.ndarray) -> "BaseForecast":
        return BaseForecast(*(x[row_indices] for x in vars(self).values()))

    def to_residuals(self, y: np.ndarray) -> np.ndarray:
        z = apply_log(y, self.log_offset) - self.effect
        return np.arcsinh((z - self.base) / self.sigma)

    def to_targets(self, r: np.ndarray) -> np.ndarray:
        z = self.base + self.sigma * np.sinh(r)
        x = z + self.effect
        return np.where(np.isnan(self.log_offset), x, np.exp(x.clip(max=300)) - self.log_offset)

    def to_predictions(self, r: np.ndarray) -> Predictions:
        y = self.to_targets(r)
        dy_dz = np.where(np.isnan(self.log_offset), 1, np.maximum(y + self.log_offset, 1e-30))
        return replace(Predictions.from_values(y), error_scales=self.sigma * dy_dz)


@dataclass(eq=False)
class LagFeatures(Serializable, tag="lag_features"):
    """A supervised step that converts a table of series to a table of examples."""

    schema: Schema  # of the table
    history: History
    horizon: int
    log_offsets: np.ndarray  # (series,) added to y before its logarithm; NaN for no logarithm

    covariates_: CovariateEffects | None = learned()
    effects_: np.ndarray | None = learned()  # of the covariates, shaped like `history.y`
    weights_: np.ndarray = learned()  # w, of shape (simple forecasts, series)
    power_: float = learned()  # p
    shrinkage_: float = learned()  # n / (n + PRIOR_WINDOWS)
    max_residual_: float = learned()  # of the training examples' |r|

    @classmethod
    def from_data(cls, data: Dataset, log_offset: float | None) -> Self:
        """Return the unfitted step. `log_offset` forces a logarithm on every series."""
        history = History.fit(data)
        offsets = RELATIVE_OFFSET * np.ma.median(np.ma.masked_invalid(history.y), axis=0).filled(0)
        log_offsets = np.where((history.y <= 0).any(axis=0), np.nan, offsets)
        if log_offset is not None:
            log_offsets[:] = log_offset
        horizon = data.horizon or max(1, history.step_count // 5)
        return cls(data.schema, history, horizon, log_offsets)

    def fit_transform(
        self, data: Dataset, seed: int, max_count: int
    ) -> tuple[Dataset, BaseForecast]:
        """Return up to `max_count` training examples, with r as their target, and their base."""
        history = self.history
        t, s = history.find_positions(data)
        z = apply_log(history.y, self.log_offsets)
        self.covariates_, self.effects_ = CovariateEffects.fit(data, history, z), None
        if self.covariates_:
            self.effects_ = history.average_by_cell(data, self.covariates_.predict(data, s))
        row_indices, o = self._sample_examples(t, s, np.random.default_rng(seed), max_count)
        data, t, s = data.take(row_indices), t[row_indices], s[row_indices]

        f = self._forecasts.forecast(t, o, s).reshape(-1, len(t))
        errors = f - self._z[t, s]
        self.weights_ = self._fit_weights(np.abs(errors), s)
        relative_errors = np.abs((self.weights_[:, s] * errors).sum(axis=0)) / self._get_scale(o, s)
        log_h, log_error = np.log(t - o), np.log(relative_errors + 0.1)  # finite at 0
        slope = np.cov(log_h, log_error, bias=True)[0, 1] / (log_h.var() + 1e-9)
        self.power_ = float(np.clip(slope, 0, 1))

        examples, base = self._make_examples(data, t, o, s)
        r = base.to_residuals(data.labels)
        self.max_residual_ = float(np.abs(r).max())
        n = np.count_nonzero(~np.isnan(history.y)) / self.horizon
        self.shrinkage_ = n / (n + PRIOR_WINDOWS)
        block_indices = (t - t.min()) * BLOCK_COUNT // (np.ptp(t) + 1)
        return replace(examples, y=r, groups=block_indices if block_indices.any() else None), base

    def transform(self, data: Dataset) -> tuple[Dataset, BaseForecast]:
        """Return an example and its base for each row of `data`, whose targets are not read."""
        t, s = self.history.find_positions(data)
        is_new, s = s < 0, np.where(s < 0, self.history.last[-1].argmax(), s)
        examples, forecast = self._make_examples(data, t, self.history.find_origins(t, s), s)
        if is_new.any():  # such a row is predicted as the median of the latest targets
            y, last_steps = self.history.y, self.history.last[-1]
            last_targets = y[last_steps, np.arange(len(last_steps))][last_steps > 0]
            forecast.base[is_new], forecast.log_offset[is_new] = np.median(last_targets), np.nan
            forecast.effect[is_new] = 0
            forecast.sigma[is_new] = np.nanstd(y) + 1e-30
        return examples, forecast

    def shrink_residuals(self, r: np.ndarray) -> np.ndarray:
        """Return the predicted `r`, clipped to `max_residual_` and multiplied by `shrinkage_`."""
        return self.shrinkage_ * r.clip(-self.max_residual_, self.max_residual_)

    def report_unusual_rows(self, data: Dataset) -> None:
        """Emit a notice for the rows that are not forecasts within the trained horizon."""
        t, s = self.history.find_positions(data)
        h = t - self.history.last[-1, s]
        masks = {
            "have no time, or a series without a history, so they are predicted from the median "
            "of the series' last targets": s < 0,
            "are within the history, so each is predicted from the targets just before it": (
                (s >= 0) & (h <= 0)
            ),
            f"are more than the trained {self.horizon:,} step(s) ahead, so they are extrapolated: "
            "train with a larger `horizon`": (s >= 0) & (h > self.horizon),
        }
        for description, mask in masks.items():
            if mask.any():
                emit_notice(f"{mask.sum():,} of {data.row_count:,} rows {description}")

    @cached_property
    def _z(self) -> np.ndarray:
        z = apply_log(self.history.y, self.log_offsets)
        return z if self.effects_ is None else z - self.effects_

    @cached_property
    def _forecasts(self) -> SimpleForecasts:
        return SimpleForecasts(self._z, self.history)

    def _get_scale(self, o: np.ndarray, s: np.ndarray) -> np.ndarray:
        """Return scale[o], with a floor for a constant series."""
        return np.maximum(self._forecasts.scale[o, s], 1e-9 * np.abs(self._z[o, s]) + 1e-30)

    def _sample_examples(
        self, t: np.ndarray, s: np.ndarray, rng: np.random.Generator, max_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the examples' indices into the rows at `t` and `s`, and their origins."""
        history = self.history
        # The smoothed states need a warm-up of 1.5 seasons, or half of a shorter series.
        series_lengths = history.last[-1] - history.first
        min_origins = (
            history.first + np.minimum(3 * history.season_length // 2, series_lengths // 2)
        )[s]
        row_indices = rng.permutation(np.flatnonzero((s >= 0) & (t > min_origins)))
        if len(row_indices) < 2:
            raise InputError(
                "`lags` needs at least 2 training rows with a lagged target, "
                f"got {len(row_indices)}"
            )
        example_count = max(len(row_indices), min(MIN_EXAMPLES, len(row_indices) * self.horizon))
        row_indices = np.resize(row_indices, min(example_count, max_count))
        h = rng.integers(np.minimum(self.horizon, (t - min_origins)[row_indices])) + 1
        return row_indices, history.last[t[row_indices] - h, s[row_indices]]

    def _fit_weights(self, absolute_errors: np.ndarray, s: np.ndarray) -> np.ndarray:
        """Return w from the (forecasts, examples) `absolute_errors` and the series indices `s`."""
        step_counts = (~np.isnan(self.history.y)).sum(axis=0)
        E = np.array([np.bincount(s, errors, len(step_counts)) for errors in absolute_errors])
        E = (E + 1e-30) / (E + 1e-30).mean(axis=0)
        pooled_errors = np.average(E, axis=1, weights=step_counts)[:, None]
        E = (step_counts * E + PRIOR_STEPS * pooled_errors) / (step_counts + PRIOR_STEPS)
        w = (E + 1e-9) ** -WEIGHT_POWER
        return w / w.sum(axis=0)

    def _make_examples(
        self, data: Dataset, t: np.ndarray, o: np.ndarray, s: np.ndarray
    ) -> tuple[Dataset, BaseForecast]:
        forecasts = self._forecasts
        h, H = (t - o).clip(1), forecasts.damp_horizon(t - o)
        f = forecasts.forecast(t, o, s)  # (profiles, level rates, drift factors, rows)
        w = self.weights_[:, s].reshape(f.shape)
        base, sigma = (w * f).sum(axis=(0, 1, 2)), self._get_scale(o, s) * h**self.power_

        profile_means = (f * w.sum(axis=0)).sum(axis=(1, 2))
        rate_means = (f * w.sum(axis=1, keepdims=True)).sum(axis=(0, 2))
        differences = {
            f"season_{name}": x - base for name, x in zip(forecasts.profiles, profile_means)
        }
        differences |= {f"level_{a}": x - base for a, x in zip(LEVEL_RATES, rate_means)}
        differences |= {"drift": H * forecasts.drift[o, s], "slope": H * forecasts.slope[o, s]}
        features = {
            name: (x / sigma).clip(-MAX_FEATURE, MAX_FEATURE) for name, x in differences.items()
        }
        features["log_horizon"] = np.log(h.clip(max=self.horizon))

        effect = self.covariates_.predict(data, s) if self.covariates_ else np.zeros(len(s))
        return self._join_columns(data, features), BaseForecast(
            base, effect, sigma, self.log_offsets[s]
        )

    def _join_columns(self, data: Dataset, features: dict[str, np.ndarray]) -> Dataset:
        """Return a table of the columns of `data` that do not identify a row, then `features`."""
        index_names, schema = self.history.index.names, self.schema
        column_indices = [j for j, name in enumerate(schema.names) if name not in index_names]
        columns = [schema.columns[j] for j in column_indices]
        columns += [NumberColumn(f"history.{name}") for name in features]
        return Dataset(
            np.column_stack([data.X[:, column_indices], *features.values()]),
            None,
            replace(schema, columns=columns, series_index=None),
            texts={column_indices.index(j): corpus for j, corpus in data.texts.items()},
            weights=data.weights,
        )


def apply_log(y: np.ndarray, log_offset: np.ndarray) -> np.ndarray:
    """Return log(y + `log_offset`), or y where `log_offset` is NaN."""
    return np.where(np.isnan(log_offset), y, np.log(np.maximum(y + log_offset, 1e-100)))
