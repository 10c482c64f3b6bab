"""Dense and activation layers.

`forward` maps (rows, inputs) to (rows, outputs) and caches what `backward` needs; `backward` maps
dL/d(output) to dL/d(input). To reduce memory traffic, an activation may overwrite its argument in
either pass.

A layer's fields are its specification. Each network runs a separate copy of the layer.
"""

from copy import copy
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from common.models.params import Count, KeyOf
from common.models.serializable import Serializable
from common.nets.activations import ACTIVATIONS

ActivationName = Annotated[str, KeyOf(ACTIVATIONS)]


class Layer(Serializable):
    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return `forward(x)` without caching anything, so that threads can share the layer."""
        return copy(self).forward(x)

    def forward(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def backward(self, grad: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@dataclass(eq=False)
class Dense(Layer, tag="dense"):
    """A fully connected layer: y = x W + b."""

    inputs: Count
    outputs: Count

    @property
    def position_count(self) -> int:
        """The number of positions per input row at which the weights are applied."""
        return 1

    def bind_buffers(self, W: np.ndarray, b: np.ndarray, dW: np.ndarray, db: np.ndarray) -> None:
        """Bind the parameters and gradients, which are views of the network's flat buffers."""
        self.W, self.b, self.dW, self.db = W, b, dW, db

    def forward(self, x: np.ndarray) -> np.ndarray:
        self.x = x
        return Dense.predict(self, x)

    def predict(self, x: np.ndarray) -> np.ndarray:
        y = x @ self.W
        y += self.b
        return y

    def compute_gradients(self, grad: np.ndarray) -> None:
        np.matmul(self.x.T, grad, out=self.dW)  # dL/dW = x' dL/dy
        np.matmul(np.ones(len(grad), grad.dtype), grad, out=self.db)  # dL/db = sum over rows

    def backward(self, grad: np.ndarray) -> np.ndarray:
        return np.dot(grad, self.W.T)  # dL/dx = dL/dy W'

    def slice_gradient(self, grad: np.ndarray, row_slice: slice) -> np.ndarray:
        """Return the output gradient `grad` for the input rows in `row_slice`."""
        return grad[row_slice]

    def get_filters(self) -> np.ndarray:
        """Return the weights, with one row per output unit."""
        return self.W.T


@dataclass(eq=False)
class Activation(Layer, tag="activation"):
    """An element-wise activation: y = f(x)."""

    name: ActivationName

    def forward(self, x: np.ndarray) -> np.ndarray:
        y, self.compute_derivative = ACTIVATIONS[self.name](x)
        return y

    def predict(self, x: np.ndarray) -> np.ndarray:
        return ACTIVATIONS[self.name](x)[0]

    def backward(self, grad: np.ndarray) -> np.ndarray:
        grad *= self.compute_derivative()  # dL/dx = dL/dy f'(x)
        return grad
