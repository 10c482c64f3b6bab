"""Optimizers. Each updates one flat array of parameters w in place, from its gradient g."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from common.parallel.threads import make_even_slices, map_in_threads

EPSILON = 1e-8
CHUNK_SIZE = 2**17  # parameters per thread task, sized to fit in the CPU cache


class SGD:
    """Stochastic gradient descent: w = w - lr * g."""

    def __init__(self, parameters: np.ndarray) -> None:
        self.w = parameters

    def step(self, g: np.ndarray, lr: float) -> None:
        self.w -= lr * g


class Adam:
    """The Adam optimizer. At step t, starting from m = v = 0:

        m = beta1 m + (1 - beta1) g             a running mean of the gradient
        v = beta2 v + (1 - beta2) g^2           and of its square
        m_hat = m / (1 - beta1^t)               bias correction for the zero initialisation
        v_hat = v / (1 - beta2^t)
        w = w - lr * m_hat / (sqrt(v_hat) + epsilon)

    The arrays here hold m / (1 - beta1) and v / (1 - beta2). That moves every constant factor
    into two scalars, and saves four passes over the weights.
    """

    def __init__(self, parameters: np.ndarray, beta1: float = 0.9, beta2: float = 0.999) -> None:
        self.w, self.beta1, self.beta2, self.t = parameters, beta1, beta2, 0
        self.m, self.v, self.scratch = (np.zeros_like(parameters) for _ in range(3))
        parameter_count = len(parameters)
        self.chunks = (
            make_even_slices(parameter_count, CHUNK_SIZE)
            if parameter_count > CHUNK_SIZE
            else [slice(None)]
        )

    def step(self, g: np.ndarray, lr: float) -> None:
        self.t += 1
        map_in_threads(partial(self.update, g, lr), self.chunks)

    def update(self, g: np.ndarray, lr: float, chunk: slice) -> None:
        w, g, m, v, scratch = (array[chunk] for array in (self.w, g, self.m, self.v, self.scratch))
        beta1, beta2 = self.beta1, self.beta2
        if self.t % 64 == 0:  # flush tiny values to zero before they become slow subnormals
            for values, threshold in (w, 1e-12), (m, 1e-15), (v, 1e-30):
                values *= np.abs(values) > threshold
        m *= beta1
        m += g
        v *= beta2
        v += np.square(g, out=scratch)
        m_scale = (1 - beta1**self.t) / (1 - beta1)  # m_hat = m / m_scale
        v_scale = math.sqrt((1 - beta2**self.t) / (1 - beta2))  # sqrt(v_hat) = sqrt(v) / v_scale

        delta = np.sqrt(v, out=scratch)
        delta += EPSILON * v_scale
        np.divide(m, delta, out=delta)
        delta *= lr / m_scale * v_scale  # now lr * m_hat / (sqrt(v_hat) + epsilon)
        w -= delta


Optimizer = SGD | Adam
OPTIMIZERS: dict[str, Callable[[np.ndarray], Optimizer]] = {
    "adam": Adam,
    "sgd": SGD,
    "rmsprop": partial(Adam, beta1=0, beta2=0.9),  # Adam with no momentum
}
