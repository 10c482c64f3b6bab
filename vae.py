"""A conditional variational autoencoder: encode each image as a latent vector, and decode it.

The encoder E gives a normal distribution q over latent vectors z, for an image x with one-hot
label t. The decoder D gives each pixel's logit. Writing z as a function of independent noise e, the
reparameterisation trick, makes the sampling step differentiable:

    m, v = E(x - mean, 5 t)     q's mean and log variance
    z    = m + exp(v / 2) e     with e ~ N(0, I)
    a    = D(z, 5 t)

With beta = 1, the loss is the negative evidence lower bound (ELBO), whose mean over e is at least
-log p(x | t):

    L  = R + beta KL
    R  = sum softplus(a) - x a              the reconstruction's cross-entropy
    KL = sum (m^2 + exp(v) - 1 - v) / 2     the divergence of q from the prior N(0, I)

KL bounds the information, in nats, that z carries about x. Minimising R under a constraint on KL
gives the Lagrangian R + beta KL, with multiplier beta. Below 1 (the default is 0.3), z encodes more
detail and the decoder averages over fewer images, so its output is sharper.

Training logs R and KL, and needs only the gradient of L. The encoder's is backpropagated through
the decoder and the sampling step, and KL adds a term:

    dL/da = sigmoid(a) - x
    dL/dz = the gradient at D's input, after D.backward(dL/da)
    dL/dm = dL/dz + beta m
    dL/dv = dL/dz * exp(v / 2) e / 2 + beta (exp(v) - 1) / 2    then E.backward

E and D are SiLU perceptrons, trained by Adam. The learning rate has a linear warm-up, and decays to
zero over the last 70% of the steps. By default there are at least 9 epochs and 300 steps.

The z of the training images do not cover the whole prior, and the decoder's output is poor in the
uncovered regions. So new z are sampled from a Gaussian mixture, fitted to the q of their class.

    python vae.py --batch 200 --epochs 9 --state_dim 16
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import click
import numpy as np
from numpy.typing import ArrayLike

from common.cli.command import INPUT_PATH, Command, format_examples, model_options, scoring_option
from common.cli.generator_options import GENERATOR_HELP, generator_options
from common.cli.generator_runner import run
from common.models.params import Count, Positive
from common.models.serializable import learned
from common.nets.activations import sigmoid
from common.nets.generative import GenerativeModel, init_small_output_network, logit
from common.nets.losses import one_hot, softplus
from common.nets.mixture import MAX_MIXTURE_SAMPLES, GaussianMixture
from common.nets.network import Network
from common.nets.replicas import Replicas
from common.optim.optimizers import Adam
from common.optim.training import (
    History,
    Metrics,
    check_not_diverged,
    compute_lr_factor,
    log_training,
    make_minibatches,
)
from common.parallel.threads import map_in_threads

LABEL_SCALE = 5.0  # with a large label input, z encodes the style rather than the class
ADAM = partial(Adam, beta1=0.9, beta2=0.99)
WARMUP_STEPS = 50  # at the full learning rate, Adam's first updates would overflow exp(v)


@dataclass(eq=False, kw_only=True)
class VAE(GenerativeModel, tag="vae"):
    batch: Count = 200
    lr: Positive | None = None  # None: see `choose_learning_rate`
    beta: Positive = 0.3

    min_epochs: ClassVar[int] = 9
    min_steps: ClassVar[int] = 300

    encoder_: Network = learned()
    decoder_: Network = learned()
    mean_: np.ndarray = learned()  # (pixels,) the mean image

    def train(
        self, images: np.ndarray, labels: np.ndarray, epochs: int, rng: np.random.Generator
    ) -> History:
        (row_count, pixel_count), class_count = images.shape, len(self.classes_)
        state_dim, width = self.state_dim, self.width
        batch_size, batch_count = min(self.batch, row_count), math.ceil(row_count / self.batch)
        encoder_sizes = (pixel_count + class_count, 2 * width, 2 * state_dim)
        decoder_sizes = (state_dim + class_count, width, 2 * width, pixel_count)
        E = self.encoder_ = init_small_output_network(encoder_sizes, "silu", batch_size, rng)
        D = self.decoder_ = init_small_output_network(decoder_sizes, "silu", batch_size, rng)
        self.mean_ = self.compute_mean_image(images)
        D.weighted_layers[-1].b[:] = logit(self.mean_)
        peak_lr = self.lr or choose_learning_rate(batch_size, max(pixel_count, 2 * width))
        step_count = epochs * batch_count
        replicas = Replicas([E, D], batch_size, rng)
        adam_E, adam_D = ADAM(E.parameters), ADAM(D.parameters)

        with log_training(step_count, E.parameters, D.parameters) as log:
            for _ in range(epochs):
                for batch in make_minibatches(np.arange(row_count), batch_size, rng):
                    x, t = self.normalize_pixels(images[batch]), one_hot(labels[batch], class_count)
                    metrics = replicas.run(self.backpropagate, x, t)
                    lr = peak_lr * compute_lr_factor(
                        log.step, step_count, WARMUP_STEPS, decay_fraction=0.7
                    )
                    adam_E.step(E.gradients, lr)
                    adam_D.step(D.gradients, lr)
                    log.record_metrics(metrics)
                log.end_epoch()

        fit_mixture = partial(self.fit_mixture, images, labels, rng.spawn(class_count))
        self.mixtures_ = map_in_threads(fit_mixture, range(class_count))
        return log.history

    def backpropagate(
        self, E: Network, D: Network, x: np.ndarray, t: np.ndarray, rng: np.random.Generator
    ) -> Metrics:
        """Fill both networks' gradients of the mean loss, for n images x with one-hot labels t."""
        n = len(x)
        m, v = np.hsplit(E.forward(append_label(x - self.mean_, t)), 2)  # each (n, state_dim)
        e = rng.standard_normal(m.shape, np.float32)
        z = m + np.exp(v / 2) * e
        a = D.forward(append_label(z, t))  # (n, pixels)
        R, KL = compute_reconstruction_loss(a, x), compute_kl_divergence(m, v)

        da = (sigmoid(a) - x) / n  # the gradients are those of the mean of L
        D.backward(da)
        dz = D.compute_input_gradient()[:, : self.state_dim]
        dm = dz + self.beta * m / n
        dv = dz * np.exp(v / 2) * e / 2 + self.beta * (np.exp(v) - 1) / (2 * n)
        E.backward(np.hstack([dm, dv]))
        return {"reconstruction": R.mean(), "kl": KL.mean()}

    def fit_mixture(
        self, images: np.ndarray, labels: np.ndarray, rngs: list[np.random.Generator], k: int
    ) -> GaussianMixture:
        """Return a Gaussian mixture fitted to the latent vectors of class k."""
        row_indices = rngs[k].permutation(np.flatnonzero(labels == k))[:MAX_MIXTURE_SAMPLES]
        x = self.normalize_pixels(images[row_indices])
        m, v = np.hsplit(self.apply_by_class(VAE.compute_posterior, x, self.classes_[k]), 2)
        with np.errstate(over="ignore"):
            variances = np.exp(v).mean(axis=0)
        check_not_diverged(m, variances)
        return GaussianMixture.fit(m, variances, rngs[k])

    def compute_posterior(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Return the mean m and log variance v of q, concatenated along the columns."""
        return self.encoder_.predict(append_label(x - self.mean_, t))

    def generate(self, z: np.ndarray, t: np.ndarray) -> np.ndarray:
        return sigmoid(self.decoder_.predict(append_label(z, t)))

    def reconstruct(self, X: ArrayLike, labels: Any) -> tuple[np.ndarray, np.ndarray]:
        latents = self.encode(X, labels)
        return latents, self.decode(latents, labels)

    def encode(self, X: ArrayLike, labels: Any = None) -> np.ndarray:
        """Return each image's posterior mean m, with shape (rows, state_dim). `labels` is one
        label, or one per image."""
        posterior = self.apply_by_class(VAE.compute_posterior, self.validate_images(X), labels)
        return posterior[:, : self.state_dim]

    def decode(self, z: ArrayLike, labels: Any = None) -> np.ndarray:
        """Return the images decoded from the latent vectors z. Changing `labels` gives another
        class in the same style."""
        pixels = self.apply_by_class(VAE.generate, self.validate_latents(z), labels)
        return self.denormalize_pixels(pixels)

    def compute_negative_elbo(
        self, X: ArrayLike, labels: Any = None, seed: int | None = None
    ) -> float:
        """Return the mean of R + KL over X, regardless of `beta`, with one sample e per image."""
        rng = np.random.default_rng(self.seed if seed is None else seed)

        def compute_losses(model: VAE, x: np.ndarray, t: np.ndarray) -> np.ndarray:
            m, v = np.hsplit(model.compute_posterior(x, t), 2)
            z = m + np.exp(v / 2) * rng.standard_normal(m.shape, np.float32)
            a = model.decoder_.predict(append_label(z, t))
            R, KL = compute_reconstruction_loss(a, x), compute_kl_divergence(m, v)
            return compute_loss(R, KL, beta=1)

        losses = self.apply_by_class(compute_losses, self.validate_images(X), labels)
        return float(losses.mean(dtype=float))


def choose_learning_rate(batch_size: int, fan_in: int) -> float:
    """Return 0.005 for batches of 200 images of 28 x 28. Adam moves every weight by about the
    learning rate, so it is reduced for a smaller, noisier `batch_size` and for a larger
    `fan_in`."""
    return 5e-3 * min(1, batch_size / 200) ** 0.5 * min(1, 784 / fan_in)


def append_label(x: np.ndarray, t: np.ndarray) -> np.ndarray:
    return np.hstack([x, LABEL_SCALE * t])


def compute_loss(R: np.ndarray, KL: np.ndarray, beta: float) -> np.ndarray:
    """Return each row's L. Training minimises it through its gradient, in `backpropagate`."""
    return R + beta * KL


def compute_reconstruction_loss(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return each row's cross-entropy R between the pixels x and sigmoid(a)."""
    return (softplus(a) - x * a).sum(axis=1)


def compute_kl_divergence(m: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Return the KL divergence of each row's N(m, exp(v)) from N(0, I)."""
    return (m**2 + np.exp(v) - 1 - v).sum(axis=1) / 2


@click.command(
    cls=Command,
    epilog=format_examples(
        "vae.py --save vae.npz",
        "vae.py --load vae.npz --interpolate --plot interpolation.png",
    ),
)
@model_options(
    VAE,
    **GENERATOR_HELP,
    beta="Weight of the KL term. Lower gives sharper images; 1 is the standard ELBO.",
    lr="Peak learning rate.  [default: 0.005; less for small batches or large images]",
)
@scoring_option("--test", type=INPUT_PATH, help="Images to score.  [default: the data's test set]")
@generator_options
def main(**options: Any) -> None:
    """Train a variational autoencoder, and generate new images."""
    run("vae", options, VAE, negative_elbo=VAE.compute_negative_elbo)


if __name__ == "__main__":
    main()
