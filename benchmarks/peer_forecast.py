"""A baseline script: fit statsforecast, and print forecasts with 90% intervals.

    python benchmarks/peer_forecast.py train.csv HORIZON SEASON_LENGTHS

The file has the columns unique_id, ds (the step) and y, with no missing steps. The model is
AutoETS, or MSTL if a season is longer than the 24 steps that AutoETS supports. It uses all cores.
"""

import sys

import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import MSTL, AutoETS


def main(train_path: str, horizon: str, season_lengths: str) -> None:
    lengths = [int(length) for length in season_lengths.split(",")]
    model = AutoETS(season_length=lengths[-1]) if lengths[-1] <= 24 else MSTL(lengths)
    forecaster = StatsForecast([model], freq=1, n_jobs=-1)
    forecasts = forecaster.forecast(int(horizon), pd.read_csv(train_path), level=[90])
    forecasts.columns = ["unique_id", "ds", "prediction", "lower", "upper"]
    forecasts.to_csv(sys.stdout, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
