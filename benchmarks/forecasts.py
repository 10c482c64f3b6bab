"""Compare forecasts with statsforecast's, with default parameters, as whole processes.

    pip install statsforecast
    python -m benchmarks.forecasts "sales.csv:sold --test later.csv" visits.csv:count --horizon 12

Each model forecasts the rows of --test, or else the last --horizon steps of the file. It gets only
the series, the time and the target. The peer is given the season lengths, and a history whose
missing steps are already interpolated.
"""

import io
import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.processes import ROOT, run_python
from benchmarks.tables import TARGET, Table, format_markdown
from common.cli.command import AnnotatedType, Command
from common.data.dataset import Dataset
from common.data.series.future import require_series_index
from common.data.series.history import History
from common.data.splitting.time_splits import make_backtests
from common.errors import InputError
from common.evaluation.naive_forecast import make_seasonal_forecast
from common.models.params import Count
from common.registry import PREDICTORS

PEER = "statsforecast"
SCRIPTS = ["compare", *(name for name in PREDICTORS if name != "naive_bayes")]
COLUMNS = ["prediction", "lower", "upper"]


def run_peer(history: History, test: Dataset, directory: Path) -> tuple[pd.DataFrame, float]:
    """Return the peer's forecast of each `test` row, and its runtime in seconds."""
    grid = pd.DataFrame(history.y).interpolate().rename_axis(index="ds", columns="unique_id")
    path, (steps, series_indices) = directory / "steps.csv", history.find_positions(test)
    grid.unstack().dropna().rename("y").to_csv(path)
    season_lengths = ",".join(map(str, history.season_lengths or [1]))
    script = ROOT / "benchmarks" / "peer_forecast.py"
    output, seconds = run_python(script, path, steps.max() - history.step_count, season_lengths)
    forecasts = pd.read_csv(io.StringIO(output), index_col=["unique_id", "ds"])
    return forecasts.reindex(list(zip(series_indices, steps))), seconds


def run_script(
    script: str, train: Dataset, test: Dataset, directory: Path
) -> tuple[pd.DataFrame, float]:
    """Return the script's forecast of each `test` row, and its runtime in seconds."""
    series_index = require_series_index(train.schema, "horizon")
    train_path, test_path = directory / "train.csv", directory / "test.csv"
    for path, data in (train_path, train), (test_path, test):
        frame = Table(path, [], data).to_frame()[series_index.names]
        frame.assign(**{TARGET: data.y}).to_csv(path, index=False)
    arguments = ["--data", train_path, "--predict", test_path, "--target", TARGET, "--regression"]
    arguments += ["--time", ",".join(series_index.time_columns.names), "--interval", 0.9]
    arguments += [] if script == "compare" else ["--test_size", 0]  # no holdout, like the peer
    output, seconds = run_python(ROOT / f"{script}.py", *arguments)
    return pd.read_csv(io.StringIO(output)), seconds


def measure_on_table(
    table: Table, model_names: list[str], horizon: int | None, directory: Path
) -> list[tuple[float, float, float]]:
    """Return (MASE, interval coverage, runtime in seconds) for each of `model_names`, followed by
    the same for the seasonal naive forecast."""
    train, test = table.data, table.data.test
    require_series_index(train.schema, "horizon")
    if test is None:
        if horizon is None:
            raise InputError(f"{table.path} needs `horizon`, or a --test file after its name")
        train, test = map(train.take, make_backtests(replace(train, horizon=horizon), 1)[0])
    history = History.fit(train)
    test = test.take(history.find_positions(test)[1] >= 0)
    naive_forecast, y, results = make_seasonal_forecast(history, test), test.labels, []
    for name in model_names:
        if name == PEER:
            forecasts, seconds = run_peer(history, test, directory)
        else:
            forecasts, seconds = run_script(name, train, test, directory)
        y_pred, lower, upper = forecasts[COLUMNS].to_numpy().T
        mase = np.mean(naive_forecast.mase_weights * np.abs(y - y_pred))
        results.append((mase, np.mean((lower <= y) & (y <= upper)), seconds))
    return [
        *results,
        (np.mean(naive_forecast.mase_weights * np.abs(y - naive_forecast.values)), np.nan, np.nan),
    ]


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="FILE[:TARGET]...")
@click.option("--horizon", type=AnnotatedType(Count), help="The number of last steps to forecast.")
@click.option("--only", multiple=True, type=click.Choice(SCRIPTS), help="Run only these scripts.")
def main(files: tuple[str, ...], horizon: int | None, only: tuple[str, ...]) -> None:
    """Errors are relative to the first column: statsforecast, if it is installed."""
    model_names = [*filter(find_spec, [PEER]), *(only or SCRIPTS)]
    tables = [Table.read(f"{file} --regression") for file in files]
    with tempfile.TemporaryDirectory() as directory:
        results = [
            measure_on_table(table, model_names, horizon, Path(directory)) for table in tables
        ]
    errors, coverages, seconds = np.transpose(results, (2, 0, 1))  # each (tables, models)
    errors = errors / errors[:, :1]
    for title, values, means in [
        (f"MASE over {model_names[0]}'s", errors, np.exp(np.log(errors).mean(axis=0))),
        ("Coverage of the 90% interval", coverages, coverages.mean(axis=0)),
        ("Seconds", seconds, np.exp(np.log(seconds).mean(axis=0))),
    ]:
        rows = dict(zip([*(table.path.name for table in tables), "mean"], [*values, means]))
        cells = {
            row_name: ["" if np.isnan(value) else f"{value:.2f}" for value in row]
            for row_name, row in rows.items()
        }
        click.echo("\n".join(format_markdown(title, [*model_names, "seasonal naive"], cells)))


if __name__ == "__main__":
    main()
