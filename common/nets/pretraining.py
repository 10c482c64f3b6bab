"""Greedy layer-wise pre-training: each hidden layer learns to encode the previous layer's output.

An autoencoder h = f(x W + b), x' = h V + c is trained on |x' - x|^2 / 2, and W and b are kept. A
denoising autoencoder receives x with a fraction of its values zeroed, and reconstructs all of x.
"""

import math

import numpy as np

from common.arrays.sparse import densify
from common.errors import InputError
from common.nets.activations import ACTIVATIONS
from common.nets.losses import squared_error
from common.nets.network import Network, make_dense_layers
from common.optim.optimizers import Adam
from common.optim.training import compute_lr_factor, log_training, make_minibatches

BATCH_SIZE = 100
LEARNING_RATE = 0.003
STEPS_PER_LAYER = 1500  # rounded up to whole epochs


def mask_inputs(x: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Return x with each value set to zero with probability `noise`."""
    return x * (rng.random(x.shape, np.float32) >= noise) if noise else x


def train_autoencoder(
    X: np.ndarray, width: int, activation: str, noise: float, rng: np.random.Generator
) -> Network:
    autoencoder = Network.init_random(
        make_dense_layers((X.shape[1], width, X.shape[1]), activation), rng
    )
    optimizer, row_indices = Adam(autoencoder.parameters), np.arange(X.shape[0])
    batch_count = math.ceil(len(row_indices) / BATCH_SIZE)
    epoch_count = math.ceil(STEPS_PER_LAYER / batch_count)
    step_count = epoch_count * batch_count
    with log_training(step_count) as log:
        for _ in range(epoch_count):
            for batch in make_minibatches(row_indices, BATCH_SIZE, rng):
                x = densify(X[batch])
                losses, grad = squared_error(autoencoder.forward(mask_inputs(x, noise, rng)), x)
                autoencoder.backward(grad / len(x))
                lr = LEARNING_RATE * compute_lr_factor(log.step, step_count)
                optimizer.step(autoencoder.gradients, lr)
                log.record_metrics({"reconstruction": losses.mean()})
    return autoencoder


def pretrain(
    network: Network, activation: str, X: np.ndarray, noise: float, rng: np.random.Generator
) -> None:
    """Replace the weights of each hidden layer by those of an encoder."""
    if network.convolution_layers:
        raise InputError("`pretrain` supports only dense layers and cannot be used with `conv`")
    for layer in network.weighted_layers[:-1]:
        encoder = train_autoencoder(X, layer.outputs, activation, noise, rng).weighted_layers[0]
        layer.W[:], layer.b[:] = encoder.W, encoder.b
        X, _ = ACTIVATIONS[activation](encoder.forward(X))
