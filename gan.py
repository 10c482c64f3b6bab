"""An auxiliary-classifier GAN: a generator learns to draw by fooling a discriminator.

The generator G turns noise z and a one-hot label t into an image. The discriminator D gives an
image a logit s for being real, and logits c for its class:

    a = G(z, t)     f = sigmoid(a)      the fake image
    s, c = D(2 (image - mean) + noise)  for real images x and for fakes f

    L_D = -log sigmoid(s(x)) - log(1 - sigmoid(s(f))) - t . log softmax(c(x))
    L_G = -log sigmoid(s(f)) - t . log softmax(c(f)) + aux_weight * cross_entropy(f, x)

D learns the classes from real images alone, so G cannot teach it a private code. The last term is
auxiliary supervision, and is averaged over a quarter of the batch. There z is not noise but the
code of a real image x: its whitened principal components within its class. G must redraw x from
it. That ties all parts of the data to some z, so G cannot collapse onto a few images.

The codes cluster by style, and G draws badly between the clusters. So the noise z is drawn from a
small mixture of normals, fitted to the codes of the label's class.

D's gradient is plain backpropagation. G's goes back through D, whose weights it leaves alone:

    dL_G/ds = sigmoid(s) - 1
    dL_G/dc = softmax(c) - t
    dL_G/df = 2 D.backward(dL_G/ds, dL_G/dc)            on to D's input
    dL_G/da = dL_G/df * f (1 - f) + aux_weight (f - x)  and from here, G.backward

G and D keep adapting to each other, so G's weights oscillate and never settle. The final generator
uses their running average.

    python gan.py --batch 100 --epochs 5 --state_dim 16
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import click
import numpy as np

from common.cli.command import Command, format_examples, model_options
from common.cli.generator_options import GENERATOR_HELP, generator_options
from common.cli.generator_runner import run
from common.models.params import Count, NonNegative, Positive
from common.models.serializable import learned
from common.nets.activations import sigmoid
from common.nets.convolution import make_convolution_layers, resolve_image_shape
from common.nets.generative import GenerativeModel, init_small_output_network, logit
from common.nets.losses import one_hot, sigmoid_cross_entropy, softmax_cross_entropy, softplus
from common.nets.mixture import POINTS, GaussianMixture
from common.nets.network import Network
from common.nets.replicas import Replicas
from common.optim.averaging import RunningAverage
from common.optim.optimizers import Adam
from common.optim.training import (
    History,
    Metrics,
    compute_lr_factor,
    log_training,
    make_minibatches,
)

LABEL_SCALE = 3.0  # or the many noisy inputs would drown the label
PAIRED_SHARE = 0.25  # of each batch redraws a real image
CONTRAST = 2.0  # brings centred pixels nearer to unit spread
NOISE = 0.35  # blurs real and fake together, so that D cannot learn a few images by heart
CONV_NOISE = 0.1  # less, so that convolutions can see the strokes
ADAM = partial(Adam, beta1=0.5, beta2=0.99)  # little momentum, as each one's target keeps moving
BLUR = 0.2  # the variance that the mixture adds to each code; less gives less variety
CODE_DIMS = 16  # later components are mostly noise, so the rest of a wider z stays random


@dataclass(eq=False, kw_only=True)
class GAN(GenerativeModel, tag="gan"):
    batch: Count = 100
    conv: tuple[Count, ...] | None = None  # filters in each convolution layer of D
    lr: Positive | None = None  # None: 0.005, or 0.002 with convolutions
    lr_discriminator: Positive = 1.5e-3
    aux_weight: NonNegative = 0.01  # small, as this loss is summed over the pixels

    min_epochs: ClassVar[int] = 5
    min_steps: ClassVar[int] = 1500

    generator_: Network = learned()
    mean_: np.ndarray = learned(optional=True, saved=False)  # (pixels,) the mean image

    def train(
        self, images: np.ndarray, labels: np.ndarray, epochs: int, rng: np.random.Generator
    ) -> History:
        (rows, pixels), classes = images.shape, len(self.classes_)
        width = 2 * self.width if self.conv else self.width  # a stronger D needs a stronger G
        batch, lr = min(self.batch, rows), self.lr or (2e-3 if self.conv else 5e-3)
        G = init_small_output_network(
            (self.state_dim + classes, *[width] * 3, pixels), "silu", batch, rng
        )
        D = self.make_discriminator(2 * batch, rng)
        self.mean_ = self.compute_mean_image(images)
        G.weighted_layers[-1].b[:] = logit(self.mean_)
        replicas = Replicas([G, D], batch, rng)
        adam_G, adam_D = ADAM(G.parameters), ADAM(D.parameters)
        average = RunningAverage(G.parameters)

        codes = rng.standard_normal((rows, self.state_dim), np.float32)
        for k in range(classes if self.aux_weight else 0):
            own = np.flatnonzero(labels == k)
            code = compute_principal_codes(
                self.normalize_pixels(images[own]), min(self.state_dim, CODE_DIMS), rng
            )
            codes[own, : code.shape[1]] = code
            blur = np.full(self.state_dim, BLUR)
            self.mixtures_.append(
                GaussianMixture.fit(codes[rng.permutation(own)[:POINTS]], blur, rng)
            )

        batches = math.ceil(rows / batch)
        with log_training(epochs * batches, G.parameters, D.parameters) as log:
            for _ in range(epochs):
                z = self.sample_mixtures(rng.standard_normal(codes.shape, np.float32), labels)
                for some in make_minibatches(np.arange(rows), batch, rng):
                    x, t = self.normalize_pixels(images[some]), one_hot(labels[some], classes)
                    metrics = replicas.run(self.backpropagate, x, t, z[some], codes[some])
                    share = compute_lr_factor(log.step, epochs * batches, decay=0.5)
                    adam_G.step(G.gradients, share * lr)
                    adam_D.step(D.gradients, share * self.lr_discriminator)
                    average.update()
                    log.record(metrics)
                log.end_epoch()
        self.generator_ = Network(G.specs, average.values)  # the discriminator's work is done
        return log.history

    def choose_epochs(self, rows: int) -> int:
        return super().choose_epochs(rows) * (2 if self.conv else 1)

    def make_discriminator(self, batch: int, rng: np.random.Generator) -> Network:
        pixels, outputs = self.n_features_in_, 1 + len(self.classes_)
        if not self.conv:
            return init_small_output_network(
                (pixels, self.width, self.width, outputs), "leaky_relu", batch, rng
            )
        shape = resolve_image_shape(self.image_shape_, pixels)
        front, inputs = make_convolution_layers(shape, self.conv, "leaky_relu", sizes=(4, 4))
        return init_small_output_network(
            (inputs, max(2, self.width // 2), outputs), "leaky_relu", batch, rng, front
        )

    def backpropagate(
        self,
        G: Network,
        D: Network,
        x: np.ndarray,  # (n, pixels) real images
        t: np.ndarray,  # (n, classes) their labels, which the fakes take too
        z: np.ndarray,  # (n, state_dim) noise
        codes: np.ndarray,  # (n, state_dim) the principal codes of x
        rng: np.random.Generator,
    ) -> Metrics:
        """One forward pass, then dL_D into D.gradients and dL_G into G.gradients."""
        n = len(x)
        real, fake = slice(0, n), slice(n, 2 * n)
        # Rounded at random, so that the share also holds for batches of one.
        paired = slice(0, int(PAIRED_SHARE * n + rng.random()) if self.aux_weight else 0)
        z[paired] = codes[paired]

        a = G.forward(np.hstack([z, LABEL_SCALE * t]))
        f = sigmoid(a)
        shown = np.vstack([x, f])
        shown -= self.mean_
        shown *= CONTRAST
        shown += sample_uniform_noise(shown.shape, CONV_NOISE if self.conv else NOISE, rng)
        verdict = D.forward(shown)  # (2n, 1 + classes)
        s, c = verdict[:, :1], verdict[:, 1:]
        class_loss, dc = softmax_cross_entropy(c, np.vstack([t, t]))  # dc = softmax(c) - t

        # The discriminator: tell real from fake, and name the class of the real.
        is_real = np.repeat(np.array([[1], [0]], np.float32), n, axis=0)
        source_loss, ds = sigmoid_cross_entropy(s, is_real)
        D.backward(np.hstack([ds, dc * is_real]) / n)
        loss_D = (source_loss.sum() + class_loss[real].sum()) / n

        # The generator: have the fakes taken for real images of their class.
        loss_G = (softplus(-s[fake, 0]) + class_loss[fake]).mean()
        D.backward(np.hstack([sigmoid(s) - 1, dc]) / n, learn=False)
        df = CONTRAST * D.compute_input_gradient(fake)
        da = df * f * (1 - f)

        # Auxiliary supervision: redraw the images whose codes were given.
        per_image = self.aux_weight / (PAIRED_SHARE * n)
        loss_G += per_image * sigmoid_cross_entropy(a[paired], x[paired])[0].sum()
        da[paired] += per_image * (f[paired] - x[paired])
        G.backward(da)

        accuracy = np.mean((s > 0) == is_real)
        return {
            "generator_loss": float(loss_G),
            "discriminator_loss": float(loss_D),
            "discriminator_accuracy": float(accuracy),
        }

    def generate(self, z: np.ndarray, t: np.ndarray) -> np.ndarray:
        return sigmoid(self.generator_.predict(np.hstack([z, LABEL_SCALE * t])))


def compute_principal_codes(x: np.ndarray, dims: int, rng: np.random.Generator) -> np.ndarray:
    """Each image's first principal components, scaled to mean 0 and variance 1. There are
    fewer than `dims` where the images do not vary in that many directions.

    Multiplying by x'x again and again turns any axes towards its top eigenvectors. Unlike PCA
    proper, this needs no pixels-by-pixels matrix, so it serves images of any size.
    """
    x = x - x.mean(axis=0, dtype=np.float64).astype(x.dtype)
    axes = rng.standard_normal((x.shape[1], dims), np.float32)
    for _ in range(6):
        axes = np.linalg.qr(x.T @ (x @ axes)).Q
    codes, lengths, _ = np.linalg.svd(x @ axes, full_matrices=False)  # columns of length 1
    return codes[:, lengths > 1e-4 * lengths[0]] * len(x) ** 0.5


def sample_uniform_noise(
    shape: tuple[int, ...], spread: float, rng: np.random.Generator
) -> np.ndarray:
    """With that standard deviation, from random bytes, which cost far less than normal draws.
    D's first layer adds up many pixels, so the noise in each of its sums is nearly normal."""
    size = shape[0] * shape[1]
    draws = rng.bit_generator.random_raw(size // 8 + 1).view(np.int8)[:size].reshape(shape)
    return draws * np.float32(spread * 12**0.5 / 256)  # a uniform's spread is its range / sqrt(12)


@click.command(
    cls=Command,
    epilog=format_examples(
        "gan.py --batch 100 --epochs 5",
        "gan.py --conv 16,32 --save gan.npz --samples 100 --output samples.npz",
    ),
)
@model_options(
    GAN,
    **GENERATOR_HELP,
    conv="Filters in each convolution layer of the discriminator, such as 16,32.  [default: none]",
    lr="The generator's learning rate.  [default: 0.005; 0.002 with --conv]",
    lr_discriminator="The discriminator's learning rate.",
    aux_weight="Weight of redrawing real images; 0 turns it off.",
)
@generator_options
def main(**options: Any) -> None:
    """Train a GAN, and draw new images with it."""
    run("gan", options, GAN)


if __name__ == "__main__":
    main()
