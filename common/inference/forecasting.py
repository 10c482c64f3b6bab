"""A pipeline that forecasts series through lag features, and the backtest that selected it."""

from dataclasses import dataclass

from common.data.dataset import Dataset
from common.data.schema import Schema
from common.features.lags import LagFeatures
from common.inference.pipeline import FeatureCache, Pipeline
from common.models.serializable import Serializable
from common.tasks.metrics import Predictions
from common.timing import PhaseTimer


@dataclass(eq=False, kw_only=True)
class ForecastPipeline(Pipeline, tag="forecast_pipeline"):
    """The preprocessor and the model are those of the examples that `lags` returns."""

    lags: LagFeatures

    @property
    def schema(self) -> Schema:
        return self.lags.schema

    def compute_predictions(
        self, data: Dataset, timer: PhaseTimer, cache: FeatureCache | None = None
    ) -> Predictions:
        with timer.measure("preprocess"):
            examples, base_forecast = self.lags.transform(data)
        residuals = super().compute_predictions(examples, timer).values
        return base_forecast.to_predictions(self.lags.shrink_residuals(residuals))


@dataclass
class LagBacktest(Serializable, tag="lag_backtest"):
    """A model's MASE on the last training steps. The field names are keys of the JSON report."""

    with_lags: float
    without_lags: float
