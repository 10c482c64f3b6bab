"""Measure the effect of unsupervised pre-training on a deep sigmoid network with few labels.

The initial weights are random, or come from plain or denoising autoencoders, trained layer by layer
on all of MNIST's training images. The network is then trained on LABEL_COUNT labels, and scored on
the test images. For each seed, all three initializations use the same labelled images.

    python -m experiments.pretraining --plot pretraining.png
"""

from typing import Any, Literal

import click
import numpy as np

from common.cli.command import Command
from common.data.sources import read_training
from common.data.splitting.splitter import sample_stratified
from common.nets.network import Network
from common.nets.pretraining import mask_inputs, train_autoencoder
from common.parallel.cores import count_usable_cores
from common.parallel.processes import map_in_processes
from common.reports.canvas import create_figure
from common.reports.contents import Report
from common.reports.formatting import format_percent, format_table
from experiments.study import StudyResult, run_experiment, study_options
from neural_network import NeuralNetwork

INITIALIZATIONS: dict[str, Literal["autoencoder", "denoising"] | None] = {
    "random": None,
    "autoencoder": "autoencoder",
    "denoising": "denoising",
}
LABEL_COUNT = 500
# LEARNING_RATE and NOISE_FRACTION were tuned on 10,000 held-out training images. The same learning
# rate works for every initialization.
LEARNING_RATE = 0.01
NOISE_FRACTION = 0.7
SHOWN_IMAGE_COUNT = 16  # filters or digits in each row of the figure


def subsample_pixels(images: np.ndarray, stride: int) -> np.ndarray:
    """Return flattened images in [0, 1], keeping every `stride`th row and column."""
    strided_images = images.reshape(-1, 28, 28)[:, ::stride, ::stride]
    return strided_images.reshape(len(strided_images), -1).astype(np.float32) / 255


def make_classifier(initialization: str, hidden: tuple[int, ...], seed: int) -> NeuralNetwork:
    return NeuralNetwork(
        hidden=hidden,
        activation="sigmoid",
        optimizer="adam",
        batch=50,
        epochs=60,
        lr=LEARNING_RATE,
        l2=0.0,
        dropout=0.0,
        pretrain=INITIALIZATIONS[initialization],
        noise=NOISE_FRACTION,
        seed=seed,
    )


def fit_and_score(data: tuple[np.ndarray, ...], model: NeuralNetwork) -> float:
    X, y, X_test, y_test = data
    labelled_indices = sample_stratified(y, len(y), LABEL_COUNT, model.seed)
    return model.fit(X[labelled_indices], y[labelled_indices], unlabelled=X).score(X_test, y_test)


def run_study(seed: int, quick: bool) -> StudyResult:
    seed_count, hidden, stride = (1, (24, 24), 2) if quick else (5, (128, 128, 128), 1)
    data = read_training(None)
    assert data.test is not None
    X, y, X_test = (
        subsample_pixels(data.X, stride),
        data.labels,
        subsample_pixels(data.test.X, stride),
    )

    seeds = np.random.SeedSequence(seed).generate_state(seed_count).tolist()
    models = [
        make_classifier(initialization, hidden, run_seed)
        for initialization in INITIALIZATIONS
        for run_seed in seeds
    ]
    accuracies = map_in_processes(
        fit_and_score, (X, y, X_test, data.test.labels), models, count_usable_cores()
    )
    scores = dict(
        zip(INITIALIZATIONS, np.reshape(accuracies, (len(INITIALIZATIONS), seed_count)).tolist())
    )

    # Fine-tuning blurs the filters and discards the decoder, so the first layer is retrained.
    rng = np.random.default_rng(seed)
    autoencoder, denoiser = (
        train_autoencoder(X, hidden[0], "sigmoid", noise_fraction, rng)
        for noise_fraction in (0, NOISE_FRACTION)
    )
    untrained_network = Network.init_random(autoencoder.specs, rng)
    filters = {
        initialization: network.weighted_layers[0].W.T
        for initialization, network in zip(
            INITIALIZATIONS, (untrained_network, autoencoder, denoiser)
        )
    }
    noisy_images = mask_inputs(X_test, NOISE_FRACTION, rng)
    digits = {
        "clean": X_test,
        "noisy": noisy_images,
        "reconstructed": denoiser.predict(noisy_images),
    }
    estimates = {name: digits[name] for name in ("noisy", "reconstructed")} | {
        "mean": X.mean(axis=0)
    }
    report = {
        "hidden": hidden,
        "labels": LABEL_COUNT,
        "unlabelled": len(X),
        "noise": NOISE_FRACTION,
        "accuracy": scores,
        "pixel_error": {name: float(np.mean((x - X_test) ** 2)) for name, x in estimates.items()},
    }
    return report, lambda: draw_figure(scores, filters, digits)


def format_report(report: Report) -> str:
    rows = [["start", "mean accuracy", "lowest", "highest", "seeds above random"]]
    for initialization, scores in report["accuracy"].items():
        win_count = np.greater(scores, report["accuracy"]["random"]).sum()
        statistics = map(format_percent, (np.mean(scores), min(scores), max(scores)))
        rows.append(
            [
                initialization,
                *statistics,
                f"{win_count} of {len(scores)}" if INITIALIZATIONS[initialization] else "-",
            ]
        )
    error_rows = [
        (f"{name} image", f"{error:.4f}") for name, error in report["pixel_error"].items()
    ]
    sections = [
        f"Sigmoid layers of {','.join(map(str, report['hidden']))} units, "
        f"{report['labels']:,} labels, {report['unlabelled']:,} images to pre-train on",
        format_table(rows, "<>>>>"),
        f"Test images with {report['noise']:.0%} of their pixels blanked, against the clean ones",
        format_table([("guess", "mean squared error"), *error_rows], "<>"),
    ]
    return "\n\n".join(sections)


def draw_figure(
    scores: dict[str, list[float]], filters: dict[str, np.ndarray], digits: dict[str, np.ndarray]
) -> Any:
    figure = create_figure(12.5, 4)
    panels = figure.subplot_mosaic("af;ad", width_ratios=(1, 2.6))
    accuracies = 100 * np.array(list(scores.values()))  # (initializations, seeds)
    seed_lines = panels["a"].plot(list(scores), accuracies, color="grey", marker=".", linewidth=0.6)
    mean_lines = panels["a"].plot(list(scores), accuracies.mean(axis=1), marker="o", linewidth=2)
    panels["a"].legend([seed_lines[0], *mean_lines], ["one seed", "mean"], frameon=False)
    panels["a"].set(
        title=f"{LABEL_COUNT} labels", xlabel="initial weights", ylabel="test accuracy (%)"
    )

    scaled_filters = {
        initialization: weights / np.abs(weights).max(axis=1, keepdims=True)
        for initialization, weights in filters.items()
    }
    draw_image_rows(panels["f"], scaled_filters, cmap="RdBu_r", vmin=-1, vmax=1)
    panels["f"].set_title("First-layer filters before fine-tuning (red positive, blue negative)")
    draw_image_rows(panels["d"], digits, cmap="gray", vmin=0, vmax=1)
    panels["d"].set_title(
        f"The denoiser on test digits with {NOISE_FRACTION:.0%} of their pixels blanked"
    )
    return figure


def draw_image_rows(axes: Any, image_rows: dict[str, np.ndarray], **colormap_options: Any) -> None:
    """Draw a labelled row of square images for each entry of `image_rows`."""
    tiles = np.array([images[:SHOWN_IMAGE_COUNT] for images in image_rows.values()])
    side_length = round(tiles.shape[2] ** 0.5)
    tiles = tiles.reshape(len(image_rows), SHOWN_IMAGE_COUNT, side_length, side_length)
    tiles = np.pad(tiles, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)  # margins
    axes.imshow(
        np.vstack([np.hstack(row) for row in tiles]), interpolation="nearest", **colormap_options
    )
    axes.set_yticks((np.arange(len(image_rows)) + 0.5) * (side_length + 2), list(image_rows))
    axes.tick_params(length=0)
    axes.set(xticks=[], frame_on=False)


@click.command(cls=Command)
@study_options
def main(**options: Any) -> None:
    """Compare random initial weights with autoencoder pre-training, on MNIST with few labels."""
    run_experiment(run_study, format_report, options)


if __name__ == "__main__":
    main()
