"""Time one epoch of the GAN, the VAE and the convolutional network against eager PyTorch.

handml's time covers all of `fit`, including the GAN's principal codes and the VAE's mixtures.
PyTorch, if installed, is timed on the training loop only, with the faster of 1 and 2 threads.

    python -m benchmarks.generator_speed
"""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from statistics import median
from typing import Any

import click
import numpy as np

import gan
import vae
from benchmarks.peers import time_call
from common.cli.command import Command
from common.data.sources import read_training
from neural_network import LABEL_SMOOTHING, NeuralNetwork

if HAS_TORCH := find_spec("torch") is not None:
    import torch
    from torch import nn
    from torch.nn import functional as F


def make_mlp(layer_sizes: tuple[int, ...], activation: Callable[[], Any]) -> Any:
    layers = [
        layer
        for in_features, out_features in pairwise(layer_sizes)
        for layer in (nn.Linear(in_features, out_features), activation())
    ]
    return nn.Sequential(*layers[:-1])


def sum_cross_entropy(logits: Any, targets: Any) -> Any:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum")


def run_torch_gan_epoch(X: Any, Y_one_hot: Any) -> None:
    model, pixel_count, class_count, mean_image = (
        gan.GAN(),
        X.shape[1],
        Y_one_hot.shape[1],
        X.mean(0),
    )
    latent_dim, width = model.state_dim, model.width
    generator = make_mlp((latent_dim + class_count, width, width, width, pixel_count), nn.SiLU)
    discriminator = make_mlp(
        (pixel_count, width, width, 1 + class_count), partial(nn.LeakyReLU, 0.2)
    )
    generator_optimizer = torch.optim.Adam(
        generator.parameters(), 5e-3, tuple(gan.ADAM.keywords.values())
    )
    discriminator_optimizer = torch.optim.Adam(
        discriminator.parameters(), model.lr_discriminator, tuple(gan.ADAM.keywords.values())
    )
    codes = torch.randn(len(X), latent_dim)  # same training cost as the principal codes
    for batch_indices in torch.randperm(len(X)).split(model.batch):
        x, y_one_hot, batch_size = X[batch_indices], Y_one_hot[batch_indices], len(batch_indices)
        reconstructed_count = int(gan.RECONSTRUCTED_FRACTION * batch_size)
        z = torch.cat(
            [
                codes[batch_indices[:reconstructed_count]],
                torch.randn(batch_size - reconstructed_count, latent_dim),
            ]
        )
        pixel_logits = generator(torch.cat([z, gan.LABEL_SCALE * y_one_hot], 1))
        real_logits, fake_logits = (  # two passes, so the generator's gradient skips real images
            discriminator(
                gan.INPUT_SCALE * (images - mean_image)
                + gan.NOISE_STD * 12**0.5 * (torch.rand_like(images) - 0.5)
            )
            for images in (x, pixel_logits.sigmoid())
        )
        discriminator_loss = (F.softplus(-real_logits[:, 0]) + F.softplus(fake_logits[:, 0])).mean()
        discriminator_loss = discriminator_loss + F.cross_entropy(real_logits[:, 1:], y_one_hot)
        generator_loss = F.softplus(-fake_logits[:, 0]).mean() + F.cross_entropy(
            fake_logits[:, 1:], y_one_hot
        )
        generator_loss = (
            generator_loss
            + model.aux_weight
            * sum_cross_entropy(pixel_logits[:reconstructed_count], x[:reconstructed_count])
            / reconstructed_count
        )
        generator_optimizer.zero_grad()
        discriminator_optimizer.zero_grad()
        discriminator_loss.backward(inputs=list(discriminator.parameters()), retain_graph=True)
        generator_loss.backward(inputs=list(generator.parameters()))
        generator_optimizer.step()
        discriminator_optimizer.step()


def run_torch_vae_epoch(X: Any, Y_one_hot: Any) -> None:
    model, pixel_count, class_count, mean_image = (
        vae.VAE(),
        X.shape[1],
        Y_one_hot.shape[1],
        X.mean(0),
    )
    latent_dim, width = model.state_dim, model.width
    encoder = make_mlp((pixel_count + class_count, 2 * width, 2 * latent_dim), nn.SiLU)
    decoder = make_mlp((latent_dim + class_count, width, 2 * width, pixel_count), nn.SiLU)
    lr = vae.choose_learning_rate(model.batch, pixel_count)
    optimizer = torch.optim.Adam(
        [*encoder.parameters(), *decoder.parameters()], lr, tuple(vae.ADAM.keywords.values())
    )
    for step, batch_indices in enumerate(torch.randperm(len(X)).split(model.batch), 1):
        optimizer.param_groups[0]["lr"] = lr * min(1, step / vae.WARMUP_STEPS)
        x, scaled_labels = X[batch_indices], vae.LABEL_SCALE * Y_one_hot[batch_indices]
        latent_mean, log_variance = encoder(torch.cat([x - mean_image, scaled_labels], 1)).chunk(
            2, 1
        )
        pixel_logits = decoder(
            torch.cat(
                [
                    latent_mean + (log_variance / 2).exp() * torch.randn_like(latent_mean),
                    scaled_labels,
                ],
                1,
            )
        )
        loss = (
            sum_cross_entropy(pixel_logits, x)
            + (latent_mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
        )
        optimizer.zero_grad()
        (loss / len(batch_indices)).backward()
        optimizer.step()


def run_torch_conv_epoch(X: Any, Y_one_hot: Any) -> None:
    convolutions = nn.Conv2d(1, 32, 5, 2, 1), nn.ReLU(), nn.Conv2d(32, 64, 3, 2), nn.ReLU()
    network = nn.Sequential(
        *convolutions, nn.Flatten(), make_mlp((2304, 128, Y_one_hot.shape[1]), nn.ReLU)
    )
    network = network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), 4e-3, (0.9, 0.99))
    for batch_indices in torch.randperm(len(X)).split(100):
        optimizer.zero_grad()
        logits = network(X[batch_indices].view(-1, 1, 28, 28))
        F.cross_entropy(
            logits, Y_one_hot[batch_indices], label_smoothing=LABEL_SMOOTHING
        ).backward()
        optimizer.step()


def run_on_threads(
    thread_count: int, run_epoch: Callable[[Any, Any], None], X: Any, Y_one_hot: Any
) -> None:
    torch.set_num_threads(thread_count)
    torch.manual_seed(0)
    run_epoch(X, Y_one_hot)


def measure_median_seconds(runs: list[Callable[[], Any]], repeat_count: int) -> list[float]:
    """Return the median time of each of `runs`. They are interleaved, so that background load
    affects all equally."""
    seconds_by_round = [[time_call(run)[1] for run in runs] for _ in range(repeat_count)]
    return [median(times) for times in zip(*seconds_by_round)]


@click.command(cls=Command)
@click.option("--quick", is_flag=True, help="A smoke run: 1,000 images, once.")
def main(quick: bool) -> None:
    """Print the median time of three one-epoch runs on MNIST."""
    data = read_training(None, task="generate")
    data = data.take(np.arange(1000)) if quick else data
    cases: list[tuple[Any, Any, Any]] = [
        (
            NeuralNetwork(conv=(32, 64), epochs=1, l2=0),
            data.X / np.float32(255),
            run_torch_conv_epoch,
        ),
        (gan.GAN(epochs=1), data.X, run_torch_gan_epoch),
        (vae.VAE(epochs=1), data.X, run_torch_vae_epoch),
    ]
    for model, images, run_epoch in cases:
        runs: list[Callable[[], Any]] = [partial(model.fit, images, data.y)]
        if HAS_TORCH:
            X, Y_one_hot = (
                torch.tensor(data.X) / 255,
                F.one_hot(torch.tensor(data.y).long()).float(),
            )
            run_epoch(X[:200], Y_one_hot[:200])  # warm-up: triggers PyTorch's lazy imports
            runs += [
                partial(run_on_threads, thread_count, run_epoch, X, Y_one_hot)
                for thread_count in (1, 2)
            ]
        handml_seconds, *torch_seconds = measure_median_seconds(runs, 1 if quick else 3)
        line = f"{type(model).__name__}  handml {handml_seconds:.2f} s  PyTorch "
        if torch_seconds:
            line += f"{torch_seconds[0]:.2f} s on one thread, {torch_seconds[1]:.2f} s on two"
            line += f"  ratio {min(torch_seconds) / handml_seconds:.2f}"
        click.echo(line if torch_seconds else line + "is not installed")


if __name__ == "__main__":
    main()
