"""Time every model against its scikit-learn counterpart, and print Markdown tables.

python -m benchmarks.speed
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks import inputs
from benchmarks.inputs import Split
from benchmarks.peer_table import make_default_peer
from benchmarks.peers import RidgeOnSigns, ignore_convergence_warnings, make_matching_peer
from benchmarks.processes import ROOT, run_on_one_core, run_python, time_two_concurrent_runs
from benchmarks.timing import Measurement, measure_model, measure_model_and_peer
from common.cli.command import Command
from common.errors import InputError
from common.features.projections import LDA
from common.registry import PREDICTORS
from decision_tree import DecisionTree
from logistic_regression import LogisticRegression
from naive_bayes import NaiveBayes
from neural_network import NeuralNetwork
from random_forest import RandomForest
from svm import LSSVM

ROUND_COUNT = 3
SMALL_TABLE_COUNT = 20  # number of small tables over which the noisy accuracy is averaged
MAX_DENSE_KERNEL_ROWS = 10_000  # bounds KernelRidge's memory, and SVC's time on pixels
SECTIONS = ("mnist", "fashion", *inputs.DATASET_NAMES, "scaling", "cores", "busy")
ModelFactory = Callable[..., Any]


def iter_cases(name: str, row_count: int) -> Iterator[tuple[str, ModelFactory, ModelFactory, int]]:
    """Yield (title, model factory, peer factory, training row count) for the input `name`."""
    is_pixels, is_small, is_large = name.endswith("pixels"), row_count < 5000, row_count > 100_000
    # On the largest table, epochs, tree_count and max_depth are reduced to bound the peer's time.
    epochs, tree_count = (3, 4) if is_large else (200, 100) if is_small else (10, 30)
    max_depth, depth_suffix = (9, ", depth 9") if is_large else (None, "")
    models: dict[str, ModelFactory] = {"LDA": lambda seed: LDA()} if is_pixels else {}
    models["naive Bayes"] = NaiveBayes
    models["logistic"] = LogisticRegression
    models[f"network, {epochs} epochs"] = partial(
        NeuralNetwork, hidden=(256,), epochs=epochs, dropout=0.0
    )
    for criterion in "gini", "entropy":
        tree_params: Any = {
            "criterion": criterion,
            "max_depth": max_depth,
            "max_branches": 2,
            "prune": 0,
        }
        models[f"tree, {criterion}{depth_suffix}"] = partial(DecisionTree, **tree_params)
        models[f"forest of {tree_count}, {criterion}"] = partial(
            RandomForest, n_estimators=tree_count, criterion=criterion
        )
    yield from (
        (title, make_model, make_matching_peer, row_count) for title, make_model in models.items()
    )
    dense_row_count = min(row_count, MAX_DENSE_KERNEL_ROWS)
    if not is_large:
        yield (
            f"SVM against SVC, {dense_row_count if is_pixels else row_count:,} rows",
            LSSVM,
            make_matching_peer,
            dense_row_count if is_pixels else row_count,
        )
        yield (
            f"SVM against KernelRidge, {dense_row_count:,} rows",
            LSSVM,
            RidgeOnSigns,
            dense_row_count,
        )


def format_ratio(seconds: float, baseline_seconds: float) -> str:
    return "" if np.isnan(seconds) else f"{baseline_seconds / seconds:.1f}x ({seconds:.2g} s)"


def print_comparison(name: str, result: Measurement, peer_result: Measurement) -> None:
    accuracy = (
        ""
        if np.isnan(result.accuracy)
        else f"{100 * result.accuracy:.2f} / {100 * peer_result.accuracy:.2f}"
    )
    print_row(
        name,
        format_ratio(result.fit_seconds, peer_result.fit_seconds),
        format_ratio(result.predict_seconds, peer_result.predict_seconds),
        accuracy,
    )


def print_row(*cells: str) -> None:
    click.echo(f"| {' | '.join(cells)} |")


def print_heading(title: str, *columns: str) -> None:
    columns = columns or ("model", "fit", "predict", "accuracy")
    click.echo(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def benchmark_defaults(
    name: str, fashion_directory: Path, prefixes: tuple[str, ...], max_rows: int | None
) -> None:
    print_heading(f"{name}: both with their defaults, on each script's default features")
    for script, entry in PREDICTORS.items():
        if script.startswith(prefixes):
            make_model = entry.get_model_class(is_regression=False)
            data = inputs.extract_default_features(
                script, make_model(), fashion_directory if name == "fashion" else None, max_rows
            )
            make_peer = partial(
                lambda script, _: make_default_peer(script, is_regression=False), script
            )
            print_comparison(
                script, *measure_model_and_peer(make_model, make_peer, [data] * ROUND_COUNT)
            )


def benchmark_matched_settings(name: str, splits: list[Split], prefixes: tuple[str, ...]) -> None:
    print_heading(name)
    for title, make_model, make_peer, row_count in iter_cases(name, len(splits[0].X)):
        if title.startswith(prefixes):
            print_comparison(
                title,
                *measure_model_and_peer(
                    make_model,
                    make_peer,
                    [split.limit_training_rows(row_count) for split in splits],
                ),
            )


def benchmark_scaling(quick: bool) -> None:
    large_table = (
        inputs.generate_table(3000, 100, 50, 5, 0)
        if quick
        else inputs.load_dataset("600,000x50", Path())
    )
    row_count = len(large_table.X)
    print_heading(
        f"From {row_count // 10:,} rows to {row_count:,}, handml alone", "model", "fit, seconds"
    )
    factories: dict[str, ModelFactory] = {
        "naive Bayes": NaiveBayes,
        "logistic": LogisticRegression,
        "network, 3 epochs": partial(NeuralNetwork, hidden=(256,), epochs=3),
        "tree": DecisionTree,
        "forest of 4": partial(RandomForest, n_estimators=4),
    }
    for name, make_model in factories.items():
        small_seconds, large_seconds = (
            measure_model(make_model(), data).fit_seconds
            for data in (large_table.limit_training_rows(row_count // 10), large_table)
        )
        print_row(
            name,
            f"{small_seconds:.2g} to {large_seconds:.2g} = {large_seconds / small_seconds:.1f}x",
        )


def benchmark_cores(directory: Path, quick: bool) -> None:
    data = inputs.generate_table(500 if quick else 20_000, 100, 16, 26, 0)
    np.savez(directory / "table.npz", x=data.X, y=data.y)
    print_heading(
        f"One core's time over that of all, on {len(data.X):,}x16", "command", "ratio", "results"
    )
    commands = ["neural_network.py --cv 5 --epochs 20", "random_forest.py --cv 5 --n_estimators 30"]
    commands += ["svm.py --cv 5 --limit 10000", "decision_tree.py --search prune=0/0.5/1/2"]
    for command in commands[: 1 if quick else None]:
        script, *options = command.split()
        arguments = [ROOT / script, "--data", directory / "table.npz", "--json", *options]
        (single_core_output, single_core_seconds), (all_cores_output, all_cores_seconds) = (
            run_on_one_core(*arguments),
            run_python(*arguments),
        )
        reports = [
            json.loads(output) | {"seconds": None}
            for output in (single_core_output, all_cores_output)
        ]
        print_row(
            f"`{command}`",
            format_ratio(all_cores_seconds, single_core_seconds),
            "the same" if reports[0] == reports[1] else "differ",
        )


def benchmark_concurrent_runs(directory: Path, quick: bool) -> None:
    print_heading("Two runs at once, over one, on MNIST", "command", "ratio")
    plot_options = f"--epochs 1 --plot {directory / 'grid.png'}"
    commands = [f"{script}.py" for script in PREDICTORS] + [
        f"gan.py {plot_options}",
        f"vae.py {plot_options}",
    ]
    for command in ["naive_bayes.py --limit 100"] if quick else commands:
        script, *options = command.split(maxsplit=4)
        single_run_seconds = run_python(ROOT / script, *options)[1]
        print_row(
            f"`{command.partition(' --plot')[0]}`",
            format_ratio(single_run_seconds, time_two_concurrent_runs(ROOT / script, *options)),
        )


@click.command(cls=Command)
@click.option("--only", multiple=True, type=click.Choice(SECTIONS), help="Run only these sections.")
@click.option("--model", multiple=True, default=[""], help="Run only models with this name prefix.")
@click.option(
    "--fashion", type=Path, default=inputs.FASHION_DIRECTORY, help="Fashion-MNIST's IDX directory."
)
@click.option("--quick", is_flag=True, help="A smoke run; its timings are unreliable.")
def main(only: tuple[str, ...], model: tuple[str, ...], fashion: Path, quick: bool) -> None:
    """A ratio is scikit-learn's time divided by handml's, which is in brackets. Accuracy is
    handml / scikit-learn."""
    ignore_convergence_warnings()
    sections = only or (("mnist", "1,000x20", "scaling", "busy") if quick else SECTIONS)
    if any(section.startswith("fashion") for section in sections) and not fashion.is_dir():
        raise InputError(
            f"{fashion} does not exist: pass --fashion, or select sections with --only"
        )
    for section in sections:
        if section in ("mnist", "fashion"):
            benchmark_defaults(section, fashion, model, 200 if quick else None)
        elif section == "scaling":
            benchmark_scaling(quick)
        elif section in ("cores", "busy"):
            with tempfile.TemporaryDirectory() as directory:
                (benchmark_cores if section == "cores" else benchmark_concurrent_runs)(
                    Path(directory), quick
                )
        elif section == "1,000x20":
            seeds = range(1 if quick else SMALL_TABLE_COUNT)
            benchmark_matched_settings(
                section, [inputs.load_dataset(section, fashion, seed) for seed in seeds], model
            )
        else:
            data = inputs.load_dataset(section, fashion)
            benchmark_matched_settings(
                section, [data.limit_training_rows(5000)] if quick else [data] * ROUND_COUNT, model
            )


if __name__ == "__main__":
    main()
