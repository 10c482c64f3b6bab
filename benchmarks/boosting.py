"""Compare the scripts with CatBoost and LightGBM, as whole processes with default parameters.

    pip install catboost lightgbm
    python -m benchmarks.boosting churn.csv:left "sales.csv:sold --regression --test later.csv"

Each model is scored on the --test file, or else on a 30% holdout. The error is the log loss for
classification, and the RMSE for regression.
"""

import io
import tempfile
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks import peer_boosting
from benchmarks.processes import ROOT, run_python
from benchmarks.tables import TARGET, Table, format_markdown
from common.cli.command import Command
from common.data.splitting.splitter import Splitter
from common.registry import PREDICTORS

PEERS = ["catboost", "lightgbm"]
SCRIPTS = ["compare", *reversed(PREDICTORS)]


def compute_error(output: str, y_true: pd.Series) -> float:
    predictions = pd.read_csv(io.StringIO(output))
    if not predictions.columns[-1].startswith("p_"):
        return float(np.sqrt(np.mean((predictions["prediction"] - y_true) ** 2)))
    probabilities = [
        predictions.get(f"p_{label}", {}).get(row_index, 0)
        for row_index, label in enumerate(y_true)
    ]
    return float(-np.mean(np.log(np.maximum(probabilities, 1e-7))))


def measure_on_table(
    table: Table, model_names: list[str], directory: Path
) -> list[tuple[float, float]]:
    """Return the test error and the runtime in seconds of each model in `model_names`."""
    data, train_path, test_path = table.data, directory / "train.csv", directory / "test.csv"
    is_regression = data.schema.task.is_regression
    subsets = (data, data.test) if data.test else map(data.take, Splitter().make_holdout(data, 0.3))
    for path, subset in zip((train_path, test_path), subsets):
        Table(path, [], subset).write(path)
    arguments = ["--data", train_path, "--predict", test_path, "--target", TARGET] + [
        "--regression"
    ] * is_regression
    results = []
    for name in model_names:
        if name in PEERS:
            output, seconds = run_python(
                peer_boosting.__file__, name, train_path, test_path, table.format_description()
            )
        elif name == "compare":
            output, seconds = run_python(ROOT / "compare.py", *arguments)
        elif PREDICTORS[name].get_model_class(is_regression):
            output, seconds = run_python(ROOT / f"{name}.py", *arguments, "--test_size", 0)
        else:
            results.append((np.nan, np.nan))
            continue
        results.append((compute_error(output, pd.read_csv(test_path)[TARGET]), seconds))
    return results


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="FILE[:TARGET]...")
@click.option("--only", multiple=True, type=click.Choice(SCRIPTS), help="Run only these scripts.")
def main(files: tuple[str, ...], only: tuple[str, ...]) -> None:
    """Errors are relative to the first column: CatBoost, if it is installed."""
    model_names = [*filter(find_spec, PEERS), *(only or SCRIPTS)]
    tables = list(map(Table.read, files))
    with tempfile.TemporaryDirectory() as directory:
        errors, seconds = np.transpose(
            [measure_on_table(table, model_names, Path(directory)) for table in tables]
        )
    is_regression = np.array([table.data.schema.task.is_regression for table in tables])
    table_masks = {
        "classification": ~is_regression,
        "regression": is_regression,
        "all": is_regression | True,
    }
    for title, values in {
        f"Error over {model_names[0]}'s": errors / errors[0],
        "Seconds": seconds,
    }.items():
        rows = {table.path.name: table_values for table, table_values in zip(tables, values.T)}
        for group, is_member in table_masks.items():
            if is_member.any():
                rows[f"geometric mean, {group}"] = np.exp(np.log(values[:, is_member]).mean(axis=1))
        cells = {
            row_name: ["" if np.isnan(value) else f"{value:.3f}" for value in row]
            for row_name, row in rows.items()
        }
        click.echo("\n".join(format_markdown(title, model_names, cells)))


if __name__ == "__main__":
    main()
