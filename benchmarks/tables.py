"""Compare scores and times with scikit-learn on given tables, with defaults and identical folds.

    python -m benchmarks.tables penguins.csv:species heart_scale "sales.csv:sold --regression"

Each FILE[:TARGET] argument may be followed by --regression and --drop COLUMNS.
"""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from benchmarks import peer_table
from benchmarks.peers import choose_thread_count, fit_on_threads, ignore_convergence_warnings
from benchmarks.processes import ROOT, run_python
from common.arrays.sparse import densify
from common.cli.command import AnnotatedType, Command
from common.data.dataset import Dataset, ReadOptions
from common.data.schema import CategoryColumn, DateColumn, TextColumn, find_column_indices
from common.data.sources import read_training, read_with_schema
from common.data.splitting.splitter import Splitter
from common.evaluation.trainer import Trainer
from common.models.params import Count
from common.parallel.cores import count_usable_cores
from common.registry import PREDICTORS

TARGET = "(target)"
SCRIPTS_BY_TITLE = {
    "network": "neural_network",
    "logistic": "logistic_regression",
    "naive Bayes": "naive_bayes",
    "tree": "decision_tree",
    "forest": "random_forest",
    "SVM": "svm",
}


@dataclass
class Table:
    path: Path
    options: list[str]  # command-line options for the handml scripts
    data: Dataset

    @classmethod
    def read(cls, argument: str) -> "Table":
        file, *options = argument.replace(" --", "\0--").split("\0")
        path, _, target = (file, "", "") if Path(file).exists() else file.rpartition(":")
        dropped_columns = tuple(
            option.removeprefix("--drop ") for option in options if option.startswith("--drop ")
        )
        read_options = ReadOptions(target=target or None, drop=dropped_columns)
        data = read_training(
            Path(path), read_options, "regress" if "--regression" in options else "classify"
        )
        if test_paths := [
            option.removeprefix("--test ") for option in options if option.startswith("--test ")
        ]:
            data.test = read_with_schema(test_paths[0], data.schema, ReadOptions(), labelled=True)
        options = [option for option in options if not option.startswith("--test ")]
        arguments = [token for option in options for token in option.split(" ", 1)]
        return cls(Path(path), [f"--target={target}", *arguments] if target else arguments, data)

    def get_column_names(self, column_type: Any) -> list[str]:
        return [
            self.data.schema.names[j]
            for j in find_column_indices(self.data.schema.columns, column_type)
        ]

    def to_frame(self) -> pd.DataFrame:
        """Return the feature columns as a cleaned pandas frame."""
        table = pd.DataFrame(densify(self.data.X), columns=self.data.schema.names)
        for j, column in enumerate(self.data.schema.columns):
            values = table[column.name]
            if isinstance(column, CategoryColumn):
                table[column.name] = values.map(dict(enumerate(column.values)))
            elif isinstance(column, TextColumn):
                table[column.name] = values.map(
                    dict(enumerate(self.data.texts[j].documents))
                ).fillna("")
            elif isinstance(column, DateColumn):
                table[column.name] = pd.to_datetime(values, unit="s")
        return table

    def write(self, path: Path) -> None:
        self.to_frame().assign(**{TARGET: self.data.y}).to_csv(path, index=False)

    def format_description(self) -> str:
        """Return the JSON DESCRIPTION argument of the peer scripts: columns, task and split."""
        metadata = {
            "target": TARGET,
            "dates": self.get_column_names(DateColumn),
            "texts": self.get_column_names(TextColumn),
        }
        is_regression = self.data.schema.task.is_regression
        return json.dumps(
            metadata | {"is_regression": is_regression, "split": self.data.split_type}
        )


def measure_on_folds(table: Table, script: str, repeat_count: int) -> np.ndarray:
    """Return the means over folds of [score, peer score, fit time, peer fit time]."""
    data, task, text_columns = (
        table.data,
        table.data.schema.task,
        table.get_column_names(TextColumn),
    )
    frame = peer_table.add_date_features(table.to_frame(), table.get_column_names(DateColumn))
    model_class = PREDICTORS[script].get_model_class(task.is_regression)
    results: list[Any] = []
    thread_count = None
    for seed in range(repeat_count):
        for train_indices, test_indices in Splitter(seed).make_folds(data, 5):
            model = model_class(seed=seed)
            trainer = Trainer(model)
            predictions = trainer.fit(data.take(train_indices)).predict(data.take(test_indices))
            score = task.metrics[task.training_metric](data.labels[test_indices], predictions)

            encoder: Any = peer_table.make_encoder(script, frame, text_columns)
            X, y = encoder.fit_transform(frame.iloc[train_indices]), data.labels[train_indices]
            peer: Any = peer_table.make_default_peer(script, task.is_regression, bool(text_columns))
            peer.set_params(
                **{
                    param_name: seed
                    for param_name in peer.get_params()
                    if param_name.endswith("random_state")
                }
            )
            if thread_count is None:
                thread_count, peer_seconds = choose_thread_count(peer, X, y)
            else:
                peer_seconds = fit_on_threads(peer, X, y, thread_count)
            peer_score = peer.score(
                encoder.transform(frame.iloc[test_indices]), data.labels[test_indices]
            )
            results.append([score, peer_score, trainer.timer["fit"], peer_seconds])
    return np.mean(results, axis=0)


def time_processes(table: Table, script: str) -> np.ndarray:
    """Return the wall times of `script` and of its scikit-learn peer on `table`. The peer's is the
    minimum over n_jobs = all cores and, for a short run, n_jobs = 1."""
    description = table.format_description()
    with tempfile.TemporaryDirectory() as directory:
        table.write(clean_path := Path(directory, "t.csv"))
        _, seconds = run_python(
            ROOT / f"{script}.py", "--data", table.path, *table.options, "--cv", 5
        )
        _, peer_seconds = run_python(
            peer_table.__file__, script, count_usable_cores(), clean_path, description
        )
        if peer_seconds < 6:  # above 6 s, the workers' startup time is amortised
            peer_seconds = min(
                peer_seconds, run_python(peer_table.__file__, script, 1, clean_path, description)[1]
            )
    return np.array([seconds, peer_seconds])


def format_markdown(
    title: str, column_names: list[str], rows: dict[str, list[str]]
) -> Iterator[str]:
    yield f"\n{title}\n\n| file | {' | '.join(column_names)} |\n|---|{'---|' * len(column_names)}"
    yield from (f"| {name} | {' | '.join(cells)} |" for name, cells in rows.items())


def format_score_cells(scores: np.ndarray) -> list[str]:
    return [
        "" if np.isnan(score) else f"{100 * score:.1f} / {100 * peer_score:.1f}"
        for score, peer_score in scores
    ]


def format_time_rows(file_names: list[str], seconds: np.ndarray) -> dict[str, list[str]]:
    rows = {
        file: [
            ""
            if np.isnan(handml_seconds)
            else f"{peer_seconds / handml_seconds:.1f}x ({handml_seconds:.2g} s)"
            for handml_seconds, peer_seconds in row
        ]
        for file, row in zip(file_names, seconds)
    }
    mean_speedups = np.exp(np.nanmean(np.log(seconds[..., 1] / seconds[..., 0]), axis=0))
    return rows | {"geometric mean": [f"{speedup:.1f}x" for speedup in mean_speedups]}


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="FILE[:TARGET]...")
@click.option(
    "--repeats",
    type=AnnotatedType(Count),
    default=1,
    help="Number of 5-fold cross-validation runs.",
)
@click.option(
    "--only",
    multiple=True,
    type=click.Choice(list(SCRIPTS_BY_TITLE)),
    help="Run only these models.",
)
@click.option(
    "--processes", is_flag=True, help="Time whole processes with --cv 5, instead of fits."
)
def main(files: tuple[str, ...], repeats: int, only: tuple[str, ...], processes: bool) -> None:
    """Scores are handml / scikit-learn. A ratio is scikit-learn's time divided by handml's, which
    is in brackets."""
    ignore_convergence_warnings()
    tables, titles = list(map(Table.read, files)), list(only or SCRIPTS_BY_TITLE)
    file_names = [table.path.name for table in tables]
    results = np.full((len(tables), len(titles), 2 if processes else 4), np.nan)
    for table_results, table in zip(results, tables):
        for model_results, script in zip(table_results, map(SCRIPTS_BY_TITLE.__getitem__, titles)):
            if PREDICTORS[script].get_model_class(table.data.schema.task.is_regression):
                model_results[:] = (
                    time_processes(table, script)
                    if processes
                    else measure_on_folds(table, script, repeats)
                )
    if not processes:
        scores = dict(zip(file_names, map(format_score_cells, results[..., :2])))
        if classification_indices := [
            i for i, table in enumerate(tables) if table.data.schema.classes
        ]:
            scores["mean accuracy"] = format_score_cells(
                results[classification_indices, :, :2].mean(axis=0)
            )
        click.echo("\n".join(format_markdown("Accuracy or R^2, per cent", titles, scores)))
    title = "Whole process" if processes else "One fit"
    click.echo(
        "\n".join(format_markdown(title, titles, format_time_rows(file_names, results[..., -2:])))
    )


if __name__ == "__main__":
    main()
