"""The base class of the GAN and the VAE: input validation, sampling and per-class models.

Both models map a latent vector z and a one-hot label to an image, and sample z from the Gaussian
mixture of its class. Unlabelled images are treated as a single class, so an unconditional model
runs the same code with a constant label.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from common.errors import InputError, check_size
from common.models.estimator import Estimator
from common.models.inputs import as_vector, check_finite, encode_labels, flatten
from common.models.params import Count, Positive, Range, Seed, get_annotations, matches_type_hint
from common.models.serializable import learned
from common.nets.layers import Layer
from common.nets.losses import one_hot
from common.nets.mixture import GaussianMixture
from common.nets.network import Network, make_dense_layers
from common.optim.training import History
from common.parallel.threads import BLOCK_CELLS, make_slices

StateDim = Annotated[int, Range(2, 256)]
Width = Annotated[int, Range(2, 4096)]
# An unbound method that maps (model, inputs, one-hot labels) to one output per row.
RowMethod = Callable[[Any, np.ndarray, np.ndarray], np.ndarray]


@dataclass(eq=False, kw_only=True)
class GenerativeModel(Estimator):
    """A class-conditional image generator. Subclasses implement `train` and `generate`."""

    batch: Count = 100
    epochs: Count | None = None  # if None, computed by `choose_epochs`
    state_dim: StateDim = 16
    width: Width = 256
    per_class: bool = False
    seed: Seed = 0

    min_epochs: ClassVar[int]
    min_steps: ClassVar[int]

    classes_: np.ndarray = learned()
    image_shape_: tuple[Count, ...] = learned()
    white_level_: Positive = learned()
    members_: list["GenerativeModel"] = learned()  # with `per_class`, a model for each class
    history_: History = learned()
    mixtures_: list[GaussianMixture] = learned()  # the latent distribution of each class

    def train(
        self, images: np.ndarray, labels: np.ndarray, epochs: int, rng: np.random.Generator
    ) -> History:
        """Train on unnormalised `images` of shape (rows, pixels); `labels` index `classes_`."""
        raise NotImplementedError

    def generate(self, z: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Return (rows, pixels) intensities in [0, 1] for latent vectors z and one-hot labels t."""
        raise NotImplementedError

    def transform_noise(self, e: np.ndarray, t: np.ndarray) -> np.ndarray:
        return self.sample_mixtures(e, t.argmax(axis=1))

    def sample_mixtures(self, e: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Map standard normal samples e to latent vectors, using the mixture of each label. Without
        mixtures, return a copy of e."""
        z = e.copy()
        for k in np.unique(labels) if self.mixtures_ else ():
            z[labels == k] = self.mixtures_[k].sample(e[labels == k])
        return z

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, white_level: float | None = None
    ) -> Self:
        """Fit to images X of any shape, with optional labels y. Pixels range from 0 (black) to
        `white_level`, such as 1 or 255, which is inferred from X by default."""
        images = check_pixels(self.training_rows(flatten(X)))
        if self.per_class and y is None:
            raise InputError("`per_class` needs labels, but the images are unlabelled")
        y = np.zeros(len(images), int) if y is None else as_vector(y, len(images))
        self.classes_, labels = encode_labels(y)
        self.image_shape_ = np.shape(X)[1:]
        self.white_level_ = white_level or infer_white_level(images)
        model_count = len(self.classes_) if self.per_class else 1
        epochs = self.epochs or self.choose_epochs(len(images) // model_count)
        rng = np.random.default_rng(self.seed)
        self.members_, self.mixtures_ = [], []
        if not self.per_class:
            self.history_ = self.train(images, labels, epochs, rng)
            return self
        template = replace(self, per_class=False, width=max(2, self.width // 2), epochs=epochs)
        for k in range(model_count):
            member = replace(template, seed=int(rng.integers(2**63)))
            class_images = self.normalize_pixels(images[labels == k])
            self.members_.append(
                member.fit(class_images.reshape(-1, *self.image_shape_), white_level=1.0)
            )
        self.history_ = average_histories([member.history_ for member in self.members_])
        return self

    def find_missing_fields(self) -> list[str]:
        """Return the unset learned fields. With `per_class`, the subclass's fields are not
        required, because `members_` holds the networks."""
        missing_names = super().find_missing_fields()
        if self.per_class:
            return [name for name in missing_names if name in get_annotations(GenerativeModel)]
        return missing_names

    def validate_fields(self) -> None:
        super().validate_fields()
        class_count = len(self.classes_)
        if math.prod(self.image_shape_) != self.n_features_in_:
            raise InputError(
                f"image_shape_ {self.image_shape_} does not match "
                f"n_features_in_ {self.n_features_in_}"
            )
        if len(self.members_) != class_count * self.per_class:
            raise InputError(f"members_ has {len(self.members_)} models for {class_count} classes")
        latent_dims = [mixture.means.shape[1] for mixture in self.mixtures_]
        if latent_dims not in ([], [self.state_dim] * class_count):
            raise InputError(
                f"mixtures_ has dimensions {latent_dims}; "
                f"expected {class_count} mixtures of dimension {self.state_dim}"
            )

    def choose_epochs(self, row_count: int) -> int:
        """Return at least `min_epochs`, and enough epochs for `min_steps` steps. A batch size above
        the default does not increase the result."""
        batch_count = math.ceil(row_count / min(self.batch, type(self).batch))
        return max(self.min_epochs, math.ceil(self.min_steps / batch_count))

    def sample(self, n: int, labels: Any = None, seed: Any = None) -> np.ndarray:
        """Return n new images, with the shape and pixel range of the training images.

        `labels` is one label, or one per image; by default it cycles through the classes. `seed`,
        an integer or a numpy Generator, defaults to `self.seed`; equal seeds give equal images.
        """
        self.check_fitted()
        if not matches_type_hint(Count, n):
            raise InputError(f"n must be a positive integer, not {n!r}")
        check_size("the samples", n, max(self.n_features_in_, self.state_dim))
        rng = np.random.default_rng(self.seed if seed is None else seed)
        z = rng.standard_normal((n, self.state_dim), np.float32)
        return self.render(z, np.resize(self.classes_, n) if labels is None else labels)

    def render(self, z: ArrayLike, labels: Any = None) -> np.ndarray:
        """Return the images that `sample` generates from the standard normal samples z."""
        latents = self.apply_by_class(type(self).transform_noise, self.validate_latents(z), labels)
        return self.denormalize_pixels(self.apply_by_class(type(self).generate, latents, labels))

    def interpolate(self, z: np.ndarray, labels: tuple[Any, Any], steps: int) -> np.ndarray:
        """Return `steps` images, interpolated from (z[0], labels[0]) to (z[1], labels[1]).

        The interpolation is spherical: a linear path would pass near the origin, where few latent
        vectors lie.
        """
        endpoints = self.apply_by_class(
            type(self).transform_noise, self.validate_latents(z), list(labels)
        )
        fractions = np.linspace(0, 1, steps, dtype=np.float32)[:, None]
        latents = (
            np.cos(fractions * np.pi / 2) * endpoints[0]
            + np.sin(fractions * np.pi / 2) * endpoints[1]
        )
        if labels[0] == labels[1]:
            return self.denormalize_pixels(
                self.apply_by_class(type(self).generate, latents, labels[0])
            )
        if self.per_class:
            raise InputError(
                f"cannot interpolate between two classes, {labels[0]} and {labels[1]}, "
                "with `per_class`"
            )
        start_label, end_label = one_hot(
            self.get_class_indices(list(labels), 2), len(self.classes_)
        )
        t = (1 - fractions) * start_label + fractions * end_label
        return self.denormalize_pixels(self.generate(latents, t))

    def reconstruct(self, X: ArrayLike, labels: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the latent vectors and reconstructions of X, or None without an encoder."""
        return None

    def apply_by_class(self, method: RowMethod, inputs: np.ndarray, labels: Any) -> np.ndarray:
        """Return the output of `method` for each row of `inputs`, computed in blocks. With
        `per_class`, each row is processed by the member for its label."""
        class_indices = self.get_class_indices(labels, len(inputs))
        models: list[Any] = self.members_ or [self]
        model_indices = class_indices if self.members_ else np.zeros_like(class_indices)
        block_size = 4 * BLOCK_CELLS // max(self.n_features_in_, len(self.classes_), self.width)
        # Run one row to determine the output shape.
        first_output = method(
            models[0], inputs[:1], one_hot(np.zeros(1, int), len(models[0].classes_))
        )
        outputs = np.empty((len(inputs), *first_output.shape[1:]), np.float32)
        for k, model in enumerate(models):
            row_indices = np.flatnonzero(model_indices == k)
            for block in make_slices(len(row_indices), block_size):
                block_indices = row_indices[block]
                t = one_hot(class_indices[block_indices] - k, len(model.classes_))
                outputs[block_indices] = method(model, inputs[block_indices], t)
        return outputs

    def get_class_indices(self, labels: Any, row_count: int) -> np.ndarray:
        """Return each row's index in `classes_`. `labels` is one label, or one per row."""
        if labels is None and len(self.classes_) == 1:
            return np.zeros(row_count, int)
        if labels is None:
            raise InputError("`labels` is required, because this model was trained with labels")
        labels = np.full(row_count, labels) if np.ndim(labels) == 0 else labels
        if np.shape(labels) != (row_count,):
            raise InputError(
                f"labels has shape {np.shape(labels)}; expected one label or {row_count}"
            )
        index_by_label = {label: k for k, label in enumerate(self.classes_.tolist())}
        try:
            return np.array([index_by_label[label] for label in np.asarray(labels).tolist()], int)
        except KeyError as error:
            raise InputError(f"the label {error} was not in the training data") from None

    def validate_latents(self, z: ArrayLike) -> np.ndarray:
        self.check_fitted()
        z = np.asarray(z, np.float32)
        if z.shape[1:] != (self.state_dim,) or not z.size or not np.isfinite(z).all():
            raise InputError(
                f"z must be finite, of shape (rows, {self.state_dim}); its shape is {z.shape}"
            )
        return z

    def validate_images(self, X: ArrayLike) -> np.ndarray:
        """Return X as (rows, pixels) in [0, 1], clipping pixels above `white_level_`."""
        return self.normalize_pixels(check_pixels(self.new_rows(flatten(X))))

    def normalize_pixels(self, images: np.ndarray) -> np.ndarray:
        """Return `images` scaled to float32 in [0, 1]. Training converts one batch at a time,
        because uint8 images take a quarter of the memory."""
        pixels = np.divide(images, self.white_level_, dtype=np.float32)
        is_in_range = images.dtype == np.uint8 and self.white_level_ == 255
        return pixels if is_in_range else pixels.clip(0, 1)

    def denormalize_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Scale `pixels` in place to the training pixel range, and return them as images."""
        pixels *= self.white_level_
        return pixels.reshape(len(pixels), *self.image_shape_)

    def compute_mean_image(self, images: np.ndarray) -> np.ndarray:
        return self.normalize_pixels(images[:: len(images) // 5000 + 1]).mean(axis=0)


def infer_white_level(images: np.ndarray) -> float:
    """Return the maximum pixel value or, if that is an outlier (over twice the 99.5th percentile
    of the non-zero pixels), that percentile."""
    sample = images[:: len(images) // 500 + 1]
    maximum = float(images.max())
    quantile = float(np.quantile(sample[sample > 0], 0.995)) if sample.any() else maximum
    return (maximum if maximum <= 2 * quantile else quantile) or 1.0


def check_pixels(images: np.ndarray) -> np.ndarray:
    min_pixel, max_pixel = check_finite(images).min(), images.max()
    if min_pixel < 0 or float(max_pixel) > 2**32:
        raise InputError(
            f"pixel values range from {min_pixel:g} to {max_pixel:g}: scale them to 0..1 or 0..255"
        )
    return images


def init_small_output_network(
    layer_sizes: tuple[int, ...],
    activation: str,
    batch_size: int,
    rng: np.random.Generator,
    conv_specs: tuple[Layer, ...] = (),
) -> Network:
    """Return a random network with its output weights scaled by 0.1, so that the initial output is
    close to the output bias and has little noise."""
    network = Network.init_random(
        conv_specs + make_dense_layers(layer_sizes, activation), rng, batch_size
    )
    network.weighted_layers[-1].W *= 0.1
    return network


def logit(p: np.ndarray) -> np.ndarray:
    """Return the inverse sigmoid of p. An output bias of logit(mean) generates the mean image."""
    p = np.clip(p, 1e-3, 1 - 1e-3)
    return np.log(p / (1 - p))


def average_histories(histories: list[History]) -> History:
    """Return the mean of `histories`, interpolated at the epochs of the longest one."""
    epochs = max((history["epoch"] for history in histories), key=len)
    return {"epoch": epochs} | {
        name: np.mean(
            [
                np.interp(epochs, member_history["epoch"], member_history[name])
                for member_history in histories
            ],
            axis=0,
        ).tolist()
        for name in histories[0]
        if name != "epoch"
    }
