"""Compare the six classifiers with scikit-learn on MNIST, with and without edge features.

python -m benchmarks.accuracy_chart --plot accuracy.png [options for every script]
"""

import json
import tempfile
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.inputs import Split
from benchmarks.peers import ignore_convergence_warnings, make_matching_peer
from benchmarks.processes import ROOT, run_python
from benchmarks.timing import measure_model_and_peer
from common.cli.command import OUTPUT_PATH, Command
from common.cli.files import RunPaths
from common.data.sources import read_training
from common.data.splitting.splitter import Splitter
from common.errors import InputError
from common.inference.trained_model import TrainedModel
from common.reports.canvas import BLUE, ORANGE, create_figure
from common.reports.formatting import format_table
from common.storage.model_file import load_model

MODEL_COMMANDS = [  # name, command, and the settings of handml and the peer
    (
        "neural network",
        "neural_network --batch 200 --epochs 10 --activation relu",
        "both: Adam, 10 epochs; own learning rates",
    ),
    ("logistic regression", "logistic_regression", "both: L-BFGS, C = 1; own tolerances"),
    ("naive Bayes", "naive_bayes --mode gaussian", "both: Gaussian"),
    (
        "decision tree",
        "decision_tree --max_depth 9 --max_branches 2 --prune 0",
        "both: binary, depth 9, unpruned",
    ),
    (
        "random forest",
        "random_forest --max_depth 9 --n_estimators 30 --min_samples_split 2",
        "both: 30 trees of depth 9",
    ),
    ("SVM", "svm", "own defaults: squared loss; hinge loss"),
]
UNSUPPORTED_OPTIONS = ("data", "test", "cv", "class_weight")
ROUND_COUNT = 7  # timing rounds; fewer if the peer exceeds PEER_TIME_BUDGET


@dataclass
class ModelComparison:
    name: str
    features: str
    settings: str
    accuracy: tuple[float, float, float]  # handml, scikit-learn, and handml with --no_edges
    seconds: tuple[float, float]

    @property
    def speedup(self) -> float:
        return self.seconds[1] / self.seconds[0]


def compare_model(
    name: str, command: str, settings: str, extra_options: list[str], directory: Path
) -> ModelComparison:
    """Run `command`, then time its estimator and the peer alternately, on the same features.
    Neither model is calibrated."""
    script, *arguments = command.split()
    import_module(script)  # registers the classes that load_model needs
    command_line = [ROOT / f"{script}.py", *arguments, "--no_calibration", *extra_options, "--json"]
    model_path = directory / "model.npz"
    report = json.loads(run_python(*command_line, "--save", model_path)[0])
    no_edges_report = json.loads(run_python(*command_line, "--no_edges")[0])
    trained_model = load_model(model_path, script, TrainedModel)

    data, preprocessor = read_training(None), trained_model.preprocessor
    assert data.test
    train = Splitter(report["params"]["seed"]).sample(data, trained_model.row_count)
    X, X_test = preprocessor.transform(train), preprocessor.transform(data.test)
    peer = make_matching_peer(trained_model.model)
    if script == "svm":
        peer.set_params(C=1.0, gamma="scale")
    splits = [Split(X, train.labels, X_test, data.test.labels)] * ROUND_COUNT
    result, peer_result = measure_model_and_peer(
        lambda seed: replace(trained_model.model), lambda _: peer, splits
    )
    recipe = preprocessor.recipe
    feature_description = (
        f"{X.shape[1]} {'pixels' if recipe.reduce == 'none' else recipe.reduce.upper()}"
    )
    return ModelComparison(
        name,
        feature_description + " of edges" * recipe.edges,
        settings,
        (report["accuracy"], peer_result.accuracy, no_edges_report["accuracy"]),
        (result.fit_seconds, peer_result.fit_seconds),
    )


def draw_dots(
    axes: Any,
    positions: np.ndarray,
    values: list[float],
    number_format: str,
    color: str,
    label: str,
) -> None:
    axes.plot(values, positions, "o", color=color, label=label)
    for point in zip(values, positions):
        axes.annotate(
            number_format.format(point[0]), point, (7, 0), textcoords="offset points", va="center"
        )


def draw_chart(comparisons: list[ModelComparison], title: str) -> Any:
    figure = create_figure(12, 6)
    accuracy_axes, time_axes = figure.subplots(1, 2, sharey=True)
    row_positions = np.arange(len(comparisons))
    color_by_label = {
        "handml": BLUE,
        "scikit-learn, same features": ORANGE,
        "handml --no_edges": "#8fb8da",
    }
    for series_index, (label, color) in enumerate(color_by_label.items()):
        positions = row_positions + 0.26 * (series_index - 1)
        draw_dots(
            accuracy_axes,
            positions,
            [100 * comparison.accuracy[series_index] for comparison in comparisons],
            "{:.2f}",
            color,
            label,
        )
        if series_index < 2:
            draw_dots(
                time_axes,
                positions,
                [comparison.seconds[series_index] for comparison in comparisons],
                "{:.3g}",
                color,
                label,
            )
    accuracy_axes.set_yticks(
        row_positions,
        [
            f"{comparison.name} ({comparison.features})\n{comparison.settings}"
            for comparison in comparisons
        ],
        size=9,
    )
    accuracy_axes.invert_yaxis()
    accuracy_axes.set(xlabel="test accuracy, %", xmargin=0.12)
    for axes in accuracy_axes, time_axes:
        for position in row_positions[1:]:
            axes.axhline(position - 0.5, color="#dddddd", linewidth=0.8)
    for position, comparison in zip(row_positions, comparisons):
        ratio_text, coordinates = f"{comparison.speedup:.1f}x", ("axes fraction", "data")
        time_axes.annotate(ratio_text, (1.01, position), xycoords=coordinates, va="center")
    time_axes.set(xscale="log", xlabel="seconds to fit (log scale), and handml's speedup")
    time_axes.xaxis.set_major_formatter("{x:g}")  # the default needs mathtext, which is off
    time_axes.xaxis.set_minor_formatter("")
    time_axes.margins(x=0.18)
    figure.legend(
        *accuracy_axes.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        frameon=False,
    )
    figure.suptitle(title)
    return figure


@click.command(cls=Command, context_settings={"ignore_unknown_options": True})
@click.option("--plot", type=OUTPUT_PATH, help="Output path of the chart.")
@click.argument("extra_options", nargs=-1, type=click.UNPROCESSED)
def main(plot: Path | None, extra_options: tuple[str, ...]) -> None:
    """EXTRA_OPTIONS are passed to every script."""
    ignore_convergence_warnings()
    paths = RunPaths(plot=plot)
    for argument in extra_options:
        if argument.split("=")[0].lstrip("-").replace("-", "_") in UNSUPPORTED_OPTIONS:
            raise InputError(
                f"{argument} is not supported: all models are scored unweighted on MNIST's test set"
            )
    with tempfile.TemporaryDirectory() as directory:
        comparisons = [
            compare_model(*model_command, list(extra_options), Path(directory))
            for model_command in MODEL_COMMANDS
        ]
    library_names = ["handml", "scikit-learn"]
    table_rows = [
        ["model", "features", *library_names, "no edges", *library_names, "speedup", "settings"]
    ]
    for comparison in comparisons:
        cells = [f"{accuracy:.2%}" for accuracy in comparison.accuracy]
        cells += [f"{seconds:.3g} s" for seconds in comparison.seconds]
        table_rows.append(
            [
                comparison.name,
                comparison.features,
                *cells,
                f"{comparison.speedup:.1f}x",
                comparison.settings,
            ]
        )
    click.echo(format_table(table_rows, "<<>>>>>><"))
    mean_speedup = np.exp(np.log([comparison.speedup for comparison in comparisons]).mean())
    click.echo(f"geometric mean of the speedups: {mean_speedup:.1f}x")
    if plot:
        paths.save_figure(
            draw_chart(
                comparisons,
                " ".join(["MNIST: the features matter more than the model", *extra_options]),
            )
        )


if __name__ == "__main__":
    main()
