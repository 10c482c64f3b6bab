"""Default hyperparameters and weight initialisation for neural_network.py."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from common.arrays.sparse import Matrix, get_stored_values
from common.models.serializable import Serializable
from common.nets.convolution import make_convolution_layers
from common.nets.network import Network, make_dense_layers

# Wider inputs, such as word counts, need few hidden units and would be slow with many.
WIDE_INPUT_COUNT = 1000
MIN_CONV_EPOCHS, MIN_CONV_STEPS = 6, 1500


@dataclass
class Hyperparameters(Serializable, tag="hyperparameters"):
    hidden: tuple[int, ...]
    activation: str
    batch: int
    lr: float
    l2: float
    dropout: float = 0.0
    weight_decay: float = 0.0
    epochs: int | None = None  # None selects early stopping


def choose_hyperparameters(model: Any, X: Matrix, y: np.ndarray) -> Hyperparameters:
    """Return the hyperparameters of `model`, with a data-dependent default for each None."""
    (row_count, input_count), is_regression = X.shape, model.task.is_regression
    # A standard normal prior, weakened below 100 rows, where it would dominate the likelihood.
    l2 = 1 / max(row_count, 100)
    if model.conv:
        batch_count = math.ceil(max(row_count, 1000) / (model.batch or 100))
        epochs = max(MIN_CONV_EPOCHS, math.ceil(MIN_CONV_STEPS / batch_count))
        defaults = Hyperparameters((128,), "relu", 100, 0.004, l2, epochs=epochs)
    elif model.epochs is None:
        max_units = np.clip(row_count // 200, 128, 256)  # the unit limit grows with row_count
        hidden_sizes: tuple[int, ...] = (
            int(np.clip(128 * WIDE_INPUT_COUNT / input_count, 8, max_units)),
            128,
        )
        # A batch needs several minority-class rows, or its gradient is mostly noise.
        minority_count = row_count if is_regression else max(row_count - np.bincount(y).max(), 40)
        min_batch_size = min(4 * row_count / minority_count, 4096)
        batch_size = int(max(np.clip(row_count**0.5 * 4 / 3, 64, 512), min_batch_size))
        defaults = Hyperparameters(
            hidden_sizes, "relu", batch_size, 0.004, 0.0, dropout=0.1, weight_decay=0.05
        )
    else:
        is_wide = input_count > WIDE_INPUT_COUNT
        hidden_sizes = (64,) if is_wide else (128, 128) if is_regression else (512,)
        # Adam changes every weight by about lr, so a larger fan-in needs a lower lr.
        # Of a wide input, such as word counts, only a row's non-zero values contribute.
        fan_in = np.count_nonzero(get_stored_values(X)) / row_count if is_wide else input_count
        lr = min(0.01, 0.07 / max([1, fan_in, *(model.hidden or hidden_sizes)[:-1]]) ** 0.5)
        defaults = Hyperparameters(hidden_sizes, "silu" if is_regression else "tanh", 200, lr, l2)
    if model.optimizer == "sgd":  # unnormalised gradients are smaller than Adam's steps
        defaults = replace(defaults, lr=10 * defaults.lr)
    params = {name: getattr(model, name) for name in vars(defaults)}
    overrides = {name: value for name, value in params.items() if value is not None}
    return replace(defaults, **overrides)


def init_network(model: Any, T: np.ndarray, w: np.ndarray, rng: np.random.Generator) -> Network:
    """Return a randomly initialised network for the targets T and sample weights w."""
    params, conv = model.chosen_, model.conv or ()
    conv_specs, input_count = make_convolution_layers(model.shape_, conv, params.activation)
    specs = conv_specs + make_dense_layers(
        (input_count, *params.hidden, T.shape[1]), params.activation
    )
    network = Network.init_random(specs, rng, min(params.batch, len(T)))
    if params.activation == "tanh" and params.hidden and not conv:
        # With small weights and zero biases, all tanh units are nearly linear and centred on the
        # origin. Unit-variance weights and random biases distribute the first layer's nonlinearity.
        first_layer = network.weighted_layers[0]
        first_layer.W[:] = rng.uniform(-1, 1, first_layer.W.shape) * np.sqrt(3 / first_layer.inputs)
        first_layer.b[:] = rng.uniform(-2, 2, first_layer.b.shape)
    if model.stops_early and not model.task.is_regression:
        # Initialise the output biases so that the network predicts the class priors.
        prior = np.clip(w @ T / w.sum(), 1e-6, 1 - 1e-6)
        network.dense_layers[-1].b[:] = np.log(prior if len(prior) > 1 else prior / (1 - prior))
    return network
