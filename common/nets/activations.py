"""Activation functions, and dropout.

Each activation returns y = f(x) and a function that computes the derivative f'(x), which is called
only during training. An activation may overwrite x. To add one, define it with the signature of
`tanh` and register it in ACTIVATIONS.
"""

from collections.abc import Callable

import numpy as np

ActivationResult = tuple[np.ndarray, Callable[[], np.ndarray]]


def sigmoid(x: np.ndarray) -> np.ndarray:
    """Return 1 / (1 + e^-x)."""
    y = np.negative(x)
    with np.errstate(over="ignore"):  # e^-x = inf gives the correct limit, 0
        np.exp(y, out=y)
    y += 1
    return np.divide(1, y, out=y)


def sample_dropout_mask(x: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Return an inverted-dropout mask for x: 0 with probability `rate`, else 1 / (1 - rate), which
    preserves the mean."""
    # Each 64-bit random word yields four 16-bit draws, which is much faster than drawing floats.
    draws = rng.bit_generator.random_raw(x.size // 4 + 1).view(np.uint16)[: x.size]
    mask = (draws >= int(rate * 2**16)).astype(x.dtype).reshape(x.shape)
    mask *= 1 / (1 - rate)
    return mask


def tanh(x: np.ndarray) -> ActivationResult:
    y = np.tanh(x, out=x)
    return y, lambda: 1 - y * y


def apply_sigmoid(x: np.ndarray) -> ActivationResult:
    y = sigmoid(x)
    return y, lambda: y * (1 - y)


def relu(x: np.ndarray) -> ActivationResult:
    y = x.clip(0, np.inf, out=x)  # max(x, 0), in half the time of np.maximum
    return y, lambda: (y > 0).astype(y.dtype)


def leaky_relu(x: np.ndarray) -> ActivationResult:
    derivative = (x > 0).astype(x.dtype) * 0.8 + 0.2  # 1 above zero, 0.2 below
    return np.multiply(x, derivative, out=x), lambda: derivative


def silu(x: np.ndarray) -> ActivationResult:
    s = sigmoid(x)
    y = np.multiply(x, s, out=x)
    return y, lambda: s + y * (1 - s)


ACTIVATIONS: dict[str, Callable[[np.ndarray], ActivationResult]] = {
    "tanh": tanh,
    "sigmoid": apply_sigmoid,
    "relu": relu,
    "leaky_relu": leaky_relu,
    "silu": silu,
}
