"""Compare classifiers with the Bayes-optimal accuracy, on a task where it has a closed form.

The task is to predict the number of ones in d random bits. With m of the bits masked, their count
is Binomial(m, 1/2), and predicting its mode is optimal. With label noise p, that fraction of
labels is resampled from all d + 1 classes, in the training and test sets. So

    ceiling = (1 - p) * C(m, floor(m / 2)) / 2^m  +  p / (d + 1)

    python -m experiments.count_ones --dim 8 --plot count_ones.png
"""

import math
from typing import Annotated, Any

import click
import numpy as np

from common.cli.command import AnnotatedType, Command
from common.models.estimator import Classifier
from common.models.params import Range
from common.parallel.cores import count_usable_cores
from common.parallel.processes import map_in_processes
from common.reports.canvas import create_figure
from common.reports.contents import Report
from common.reports.formatting import format_percent, format_table
from experiments.study import StudyResult, run_experiment, study_options
from logistic_regression import LogisticRegression
from neural_network import NeuralNetwork

BitCount = Annotated[int, Range(1, 256)]
TRAINING_ROW_COUNT = 20_000
TEST_ROW_COUNT = 100_000  # a standard error of at most 0.16 percentage points
MAX_NOISE = 0.8
SWEEPS = {"noise": "label noise", "masked": "masked bits"}
CURVES = {"ceiling": "best possible", "network": "network", "logistic": "logistic regression"}


def compute_ceiling(dim: int, noise: float = 0.0, masked: int = 0) -> float:
    return (1 - noise) * math.comb(masked, masked // 2) / 2**masked + noise / (dim + 1)


def make_examples(
    row_count: int, dim: int, rng: np.random.Generator, noise: float = 0.0, masked: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return X, with bits as -1 and 1 and masked bits as 0, and the labels."""
    bits = rng.integers(2, size=(row_count, dim), dtype=np.int8)
    labels = np.where(
        rng.random(row_count) < noise, rng.integers(dim + 1, size=row_count), bits.sum(axis=1)
    )
    X = 2 * bits.astype(np.float32) - 1
    X[:, :masked] = 0
    return X, labels


def make_models(epochs: int, seed: int) -> dict[str, Classifier]:
    shared_params: dict[str, Any] = {
        "batch": 200,
        "epochs": epochs,
        "dropout": 0,
        "l2": 0,
        "seed": seed,
    }
    return {
        "network": NeuralNetwork(
            hidden=(32,), activation="tanh", optimizer="adam", lr=0.02, **shared_params
        ),
        # With s ones, the logits k s - k^2 / 2 peak at class k = s: a linear model can be exact.
        # Its weights must grow large for that, hence the high learning rate.
        "logistic": LogisticRegression(lr=0.3, **shared_params),
    }


def measure_accuracies(setup: tuple[int, int, int], corruption: dict[str, Any]) -> dict[str, float]:
    """Return each model's accuracy under `corruption`: label noise, or a masked bit count."""
    dim, epochs, seed = setup
    rng = np.random.default_rng(seed)
    training_set, test_set = (
        make_examples(row_count, dim, rng, **corruption)
        for row_count in (TRAINING_ROW_COUNT, TEST_ROW_COUNT)
    )
    result = corruption | {"ceiling": compute_ceiling(dim, **corruption)}
    for name, model in make_models(epochs, seed).items():
        result[name] = model.fit(*training_set).score(*test_set)
    return result


def run_study(seed: int, quick: bool, dim: int) -> StudyResult:
    point_count, epochs = (3, 5) if quick else (9, 40)
    noise_levels = np.linspace(0, MAX_NOISE, point_count).round(2).tolist()
    masked_counts = np.unique(np.linspace(0, dim, point_count).round().astype(int)).tolist()
    corruptions = [{"noise": noise} for noise in noise_levels] + [
        {"masked": masked_count} for masked_count in masked_counts
    ]
    results = map_in_processes(
        measure_accuracies, (dim, epochs, seed), corruptions, count_usable_cores()
    )
    report = {sweep: [result for result in results if sweep in result] for sweep in SWEEPS}
    return report, lambda: draw_figure(report, dim)


def format_report(report: Report) -> str:
    tables = []
    for sweep, heading in SWEEPS.items():
        rows = [
            [f"{row[sweep]:g}", *(format_percent(row[key]) for key in CURVES)]
            for row in report[sweep]
        ]
        tables.append(format_table([[heading, *CURVES.values()], *rows], ">>>>"))
    return "\n\n".join(tables)


def draw_figure(report: Report, dim: int) -> Any:
    styles: dict[str, dict[str, Any]] = {
        "ceiling": {"color": "grey"},
        "network": {"marker": "o", "linestyle": "", "markersize": 9, "fillstyle": "none"},
        "logistic": {"marker": "x", "linestyle": ""},
    }
    figure = create_figure(9, 3.8)
    for axes, (sweep, heading) in zip(figure.subplots(1, 2), SWEEPS.items()):
        levels = [row[sweep] for row in report[sweep]]
        for key, label in CURVES.items():
            axes.plot(levels, [100 * row[key] for row in report[sweep]], label=label, **styles[key])
        axes.set(xlabel=heading, xticks=levels, ylabel="accuracy (%)", ylim=(0, 105))
        axes.legend(frameon=False)
    figure.suptitle(f"Counting the ones among {dim} bits")
    return figure


@click.command(cls=Command)
@click.option("--dim", type=AnnotatedType(BitCount), default=8, help="Bits in a vector.")
@study_options
def main(**options: Any) -> None:
    """Count the ones in random bits, and compare the accuracy with the best possible."""
    run_experiment(run_study, format_report, options)


if __name__ == "__main__":
    main()
