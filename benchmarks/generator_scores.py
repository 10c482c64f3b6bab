"""Six scores for a generator's samples, from a small reference network fitted to real images.

agreement   the fraction of samples to which that network gives the intended label
transfer    real test accuracy of such a network trained on the samples alone
frechet     squared Frechet distance to the test set, in that network's hidden layer
diversity   mean within-class pixel variance, relative to that of the test set
novelty     median distance to the nearest training image, relative to that of test images
stroke      Frechet distance to the test set in edge features, relative to that of training images

    python -m benchmarks.generator_scores --seed 0
"""

import json
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from common.cli.command import INPUT_PATH, AnnotatedType, Command
from common.data.dataset import Dataset
from common.data.sources import read_training
from common.data.splitting import splitter as splits
from common.errors import InputError
from common.features.edges import EdgeExtractor, make_pooling_matrix
from common.models.params import Seed
from common.nets.convolution import resolve_image_shape
from common.parallel.threads import make_slices
from gan import GAN
from vae import VAE

LabelledImages = tuple[np.ndarray, np.ndarray]  # (rows, pixels) in [0, 1], and the labels
SAMPLE_COUNT = 10_000
MODELS: dict[str, Any] = {"GAN --conv": partial(GAN, conv=(16, 32)), "GAN": GAN, "VAE": VAE}


class SampleScorer:
    def __init__(
        self, train: LabelledImages, test: LabelledImages, shape: tuple[int, ...] | None = None
    ) -> None:
        self.train, self.test = train, test
        self.network = fit_network(*train, epochs=6)
        self.test_distance = np.median(compute_nearest_distances(test[0], train[0]))
        self.edges = EdgeExtractor(shape=resolve_image_shape(shape, train[0].shape[1])).fit(
            train[0]
        )
        self.real_stroke_distance = self.compute_stroke_distance(train[0][:SAMPLE_COUNT])

    def compute_stroke_distance(self, x: np.ndarray) -> float:
        """Return the Frechet distance from `x` to the test images in the eight edge maps, which
        detect artefacts that the reference network ignores."""
        edge_feature_count = (
            8
            * len(make_pooling_matrix(self.edges.shape[0]))
            * len(make_pooling_matrix(self.edges.shape[1]))
        )
        return compute_frechet_distance(
            *(self.edges.transform(images)[:, :edge_feature_count] for images in (x, self.test[0]))
        )

    def compute_hidden_features(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x @ self.network.coefs_[0] + self.network.intercepts_[0], 0)

    def compute_scores(self, x: np.ndarray, y: np.ndarray) -> dict[str, float]:
        return {
            "agreement": float(self.network.score(x, y)),
            "transfer": float(fit_network(x, y, epochs=12).score(*self.test)),
            "frechet": compute_frechet_distance(
                self.compute_hidden_features(x), self.compute_hidden_features(self.test[0])
            ),
            "diversity": compute_class_variance(x, y) / compute_class_variance(*self.test),
            "novelty": float(
                np.median(compute_nearest_distances(x, self.train[0])) / self.test_distance
            ),
            "stroke": self.compute_stroke_distance(x) / self.real_stroke_distance,
        }


def fit_network(x: np.ndarray, y: np.ndarray, epochs: int) -> Any:
    network = MLPClassifier(
        (128,),
        batch_size=min(200, len(x)),
        learning_rate_init=2e-3,
        max_iter=epochs,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return network.fit(x, y)


def compute_frechet_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Return |mean_a - mean_b|^2 + tr(A + B - 2 sqrt(A B)), where A and B are the covariances of
    the samples `a` and `b`."""
    A, B = np.cov(a, rowvar=False), np.cov(b, rowvar=False)
    sqrt_eigenvalues = np.sqrt(np.maximum(np.linalg.eigvals(A @ B).real, 0))
    mean_difference = a.mean(axis=0, dtype=float) - b.mean(axis=0, dtype=float)
    return float(mean_difference @ mean_difference + np.trace(A + B) - 2 * sqrt_eigenvalues.sum())


def compute_class_variance(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.mean([x[y == label].var(axis=0).mean() for label in np.unique(y)]))


def compute_nearest_distances(x: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return the distance from each row of `x` to the nearest row o of `references`, which
    maximises x.o - |o|^2 / 2."""
    half_squared_norms = np.einsum("ij,ij->i", references, references) / 2
    nearest_indices = [
        (x[block] @ references.T - half_squared_norms).argmax(axis=1)
        for block in make_slices(len(x), 500)
    ]
    return np.linalg.norm(x - references[np.concatenate(nearest_indices)], axis=1)


def sample_rows(data: Dataset, row_count: int) -> Dataset:
    return data.take(splits.sample_stratified(data.y, len(data.X), row_count, seed=0))


def read_real_images(
    path: Path | None, held_out: bool, quick: bool
) -> tuple[LabelledImages, LabelledImages]:
    train = read_training(path, task="generate")
    test = train.test
    if train.y is None:
        raise InputError(f"{path} has no labels, which the scores need")
    if held_out or test is None or test.y is None:
        train, test = map(
            train.take, splits.make_stratified_holdout(train.y, len(train.X), 1 / 6, seed=0)
        )
    if quick:
        train, test = sample_rows(train, 1000), sample_rows(test, 500)
    max_pixel = np.float32(max(1, train.X.max()))
    train_images, test_images = (
        (subset.X.astype(np.float32) / max_pixel, np.asarray(subset.y)) for subset in (train, test)
    )
    return train_images, test_images


@click.command(cls=Command)
@click.option("--data", type=INPUT_PATH, help="Labelled images.  [default: built-in MNIST]")
@click.option(
    "--seed", type=AnnotatedType(Seed), default=[0], multiple=True, help="Model seed; repeatable."
)
@click.option("--held_out", is_flag=True, help="For tuning: score on a sixth of the training set.")
@click.option(
    "--only", multiple=True, type=click.Choice(list(MODELS)), help="Run only these models."
)
@click.option("--quick", is_flag=True, help="A smoke run: 1,000 images and one epoch.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each row.")
def main(
    data: Path | None,
    seed: list[int],
    held_out: bool,
    only: tuple[str, ...],
    quick: bool,
    as_json: bool,
) -> None:
    """Train the GAN, with and without convolutions, and the VAE, and score their samples."""
    train, test = read_real_images(data, held_out, quick)
    image_shape = read_training(data, task="generate").schema.image_shape or ()
    scorer, sample_count = SampleScorer(train, test, image_shape), 500 if quick else SAMPLE_COUNT

    def print_scores(name: str, scores: dict[str, float]) -> None:
        text = f"{name:<20}" + "  ".join(f"{key} {value:.3f}" for key, value in scores.items())
        click.echo(json.dumps({"samples": name} | scores) if as_json else text)

    row_indices = splits.sample_stratified(train[1], len(train[1]), sample_count, seed=0)
    print_scores("real images", scorer.compute_scores(train[0][row_indices], train[1][row_indices]))
    for name in only or MODELS:
        for model_seed in seed:
            model = MODELS[name](seed=model_seed, **({"epochs": 1} if quick else {}))
            model.fit(train[0].reshape(-1, *image_shape), train[1])
            y = np.resize(model.classes_, sample_count)
            scores = scorer.compute_scores(
                np.rint(255 * model.sample(sample_count, y).reshape(sample_count, -1)) / 255, y
            )  # quantised to 8 bits, like exported samples
            if isinstance(model, VAE):
                scores["negative_elbo"] = model.compute_negative_elbo(*test)
            print_scores(f"{name}, seed {model_seed}", scores)


if __name__ == "__main__":
    main()
