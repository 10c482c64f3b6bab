"""Time `load(...).predict_proba` against CatBoost's, on one row and on 100,000 rows.

    pip install catboost
    python -m benchmarks.predictions churn.csv left

The models are timed alternately, and each time is the median of ROUND_COUNT rounds. A single record
is passed to CatBoost as a list, which is its fastest input, and to handml as a dictionary.
"""

import tempfile
import timeit
import warnings
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.tables import format_markdown
from common import fit, load
from common.cli.command import Command
from common.registry import PREDICTORS

BATCH_ROWS, ROUND_COUNT = 100_000, 5
CALL_COUNTS = {"one record": 100, "one row of a frame": 50, f"{BATCH_ROWS:,} rows": 1}


@click.command(cls=Command)
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.argument("target")
def main(path: Path, target: str) -> None:
    """PATH is a CSV file with no missing categories, and TARGET its label column."""
    from catboost import CatBoostClassifier

    warnings.simplefilter("ignore")
    X = pd.read_csv(path)
    y, record = X.pop(target), X.iloc[0].to_dict()
    frames = X[:1], X.sample(BATCH_ROWS, replace=True, random_state=0)
    categorical_columns = list(X.select_dtypes(exclude="number"))
    peer = CatBoostClassifier(
        verbose=0, cat_features=categorical_columns, allow_writing_files=False
    )
    cases = {"CatBoost": (peer.fit(X, y), [list(record.values()), *frames])}
    with tempfile.TemporaryDirectory() as directory:
        for script in *PREDICTORS, "compare":
            fit(script, X, y).save(model_path := Path(directory, "model.npz"))
            cases[script] = load(model_path), [record, *frames]

    seconds = [
        [
            [
                timeit.timeit(partial(model.predict_proba, rows), number=call_count) / call_count
                for rows, call_count in zip(inputs, CALL_COUNTS.values())
            ]
            for model, inputs in cases.values()
        ]
        for _ in range(ROUND_COUNT)
    ]
    medians = np.median(seconds, axis=0).T  # (inputs, models)
    rows = {
        name: [f"{1000 * time:.2f} ({time / times[0]:.1f})" for time in times]
        for name, times in zip(CALL_COUNTS, medians)
    }
    title = "Milliseconds (and their ratio to CatBoost's)"
    click.echo("\n".join(format_markdown(title, list(cases), rows)))


if __name__ == "__main__":
    main()
