"""Convert series to supervised training examples, and predicted residuals to forecasts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from common.data.dataset import Dataset
from common.evaluation.lag_backtest import TRIAL_EXAMPLES
from common.features.lags import MAX_EXAMPLES, BaseForecast, LagFeatures
from common.tasks.metrics import Predictions


@dataclass
class LagExamples:
    lags: LagFeatures  # fitted
    data: Dataset  # the examples, whose targets are residuals
    base: BaseForecast  # of each example

    @classmethod
    def from_data(cls, data: Dataset, log_offset: float | None, seed: int, is_trial: bool) -> Self:
        lags = LagFeatures.from_data(data, log_offset)
        examples, base_forecast = lags.fit_transform(
            data, seed, TRIAL_EXAMPLES if is_trial else MAX_EXAMPLES
        )
        # `take` preserves this field, so it identifies the examples of any subset.
        examples.file_row_indices = np.arange(examples.row_count)
        return cls(lags, examples, base_forecast)

    def convert_eval_data(self, eval_data: Dataset) -> Dataset:
        examples, base_forecast = self.lags.transform(eval_data)
        return replace(examples, y=base_forecast.to_residuals(eval_data.labels))

    def to_forecasts(self, subset: Dataset, residuals: Predictions) -> tuple[Dataset, Predictions]:
        """Return a `subset` of the examples and their predicted `residuals`, in target units."""
        assert subset.file_row_indices is not None
        base_forecast = self.base[subset.file_row_indices]
        forecasts = base_forecast.to_predictions(self.lags.shrink_residuals(residuals.values))
        return replace(subset, y=base_forecast.to_targets(subset.labels)), forecasts
