"""A sequential network: a stack of layers, and backpropagation through it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from common.errors import InputError
from common.models.serializable import Serializable
from common.nets.layers import Activation, Dense, Layer
from common.parallel.threads import map_rows

MAX_TRAINING_VALUES = 10**9  # 4 GB in float32


def make_dense_layers(layer_sizes: Sequence[int], activation: str) -> tuple[Layer, ...]:
    """Return layer specifications for `layer_sizes` = (inputs, *hidden widths, outputs). The last
    layer has no activation, so it outputs logits."""
    specs: list[Layer] = []
    for input_count, output_count in pairwise(layer_sizes):
        specs += [Dense(int(input_count), int(output_count)), Activation(activation)]
    return tuple(specs[:-1])


@dataclass(eq=False)
class Network(Serializable, tag="network"):
    specs: tuple[Layer, ...]
    # Every W, then every b, in one flat array, so that an optimizer updates them all at once.
    parameters: np.ndarray

    @classmethod
    def init_random(
        cls, specs: tuple[Layer, ...], rng: np.random.Generator, batch_size: int = 1
    ) -> Self:
        """Return a network with Glorot initialisation, which preserves the variance across layers.
        Raise InputError if training at `batch_size` would need too much memory."""
        layers = select_weighted_layers(specs)
        parameter_count = sum((layer.inputs + 1) * layer.outputs for layer in layers)
        activations_per_row = sum(
            layer.outputs * layer.position_count + layer.inputs * (layer.position_count - 1)
            for layer in layers
        )
        # Training stores about eight values per parameter, and three per activation of a batch.
        value_count = 8 * parameter_count + 3 * batch_size * activations_per_row
        if value_count > MAX_TRAINING_VALUES:
            raise InputError(
                f"training this network needs {value_count:,} values, exceeding the limits of "
                f"{MAX_TRAINING_VALUES:,}: use smaller images, layers or batches"
            )
        network = cls(specs, np.zeros(parameter_count, np.float32))
        for layer in network.weighted_layers:
            bound = np.sqrt(6 / (layer.inputs + layer.outputs))
            layer.W[:] = rng.uniform(-bound, bound, layer.W.shape)
        return network

    @cached_property
    def gradients(self) -> np.ndarray:
        return np.zeros(self.parameters.shape, self.parameters.dtype)

    @cached_property
    def weight_count(self) -> int:
        return sum(layer.inputs * layer.outputs for layer in select_weighted_layers(self.specs))

    @cached_property
    def multiplication_count(self) -> int:
        """The number of multiplications in the forward pass of one row."""
        return sum(
            layer.inputs * layer.outputs * layer.position_count for layer in self.weighted_layers
        )

    @cached_property
    def layers(self) -> list[Layer]:
        """Copies of `specs`, bound to views of `parameters` and `gradients`."""
        layers = [replace(spec) for spec in self.specs]
        views = zip(self.split(self.parameters), self.split(self.gradients))
        for layer, ((W, b), (dW, db)) in zip(select_weighted_layers(layers), views):
            layer.bind_buffers(W, b, dW, db)
        return layers

    @cached_property
    def weighted_layers(self) -> list[Dense]:
        return select_weighted_layers(self.layers)

    @cached_property
    def dense_layers(self) -> list[Dense]:
        return [layer for layer in self.weighted_layers if type(layer) is Dense]

    @cached_property
    def convolution_layers(self) -> list[Layer]:
        """The layers before the first dense layer; empty without convolutions."""
        return self.layers[: self.layers.index(self.dense_layers[0])]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by the constructor, so that a copy's layers are views of the copy's buffers."""
        return Network, (self.specs, self.parameters)

    def split(self, flat_array: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each layer's (W, b) as views of `flat_array`, with the layout of `parameters`."""
        views, weight_offset, bias_offset = [], 0, self.weight_count
        for layer in select_weighted_layers(self.specs):
            weight_end = weight_offset + layer.inputs * layer.outputs
            bias_end = bias_offset + layer.outputs
            W = flat_array[weight_offset:weight_end].reshape(layer.inputs, layer.outputs)
            views.append((W, flat_array[bias_offset:bias_end]))
            weight_offset, bias_offset = weight_end, bias_end
        return views

    def forward(self, x: np.ndarray) -> np.ndarray:
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(
        self, grad: np.ndarray, fill_gradients: bool = True, layers: Sequence[Layer] = ()
    ) -> None:
        """Backpropagate grad = dL/d(output) through `layers` (default: all), last layer first.

        Parameter gradients are written to `gradients` if `fill_gradients` is True. The pass stops
        at the first weighted layer, since no earlier layer has parameters.
        """
        for layer in reversed(layers or self.layers):
            if fill_gradients and isinstance(layer, Dense):
                layer.compute_gradients(grad)
            if layer is self.weighted_layers[0]:
                break
            grad = layer.backward(grad)
        self.first_layer_gradient = grad

    def compute_input_gradient(self, row_slice: slice = slice(None)) -> np.ndarray:
        """Return dL/d(input) for the rows in `row_slice`, continuing from the last `backward` call.
        It is needed when the input is another network's output."""
        first_layer = self.weighted_layers[0]
        grad = first_layer.slice_gradient(self.first_layer_gradient, row_slice)
        for layer in self.layers[self.layers.index(first_layer) :: -1]:
            grad = layer.backward(grad)
        return grad

    def predict(self, X: np.ndarray, force_float64: bool = False) -> np.ndarray:
        """Return the outputs for any number of rows, without caching activations.

        In float32, rounding depends on a row's index in the batch, so float64 is used if
        `force_float64` is True or the cost is negligible.
        """
        use_float64 = force_float64 or X.shape[0] * self.multiplication_count < 10**6
        outputs = self.run_forward(X, float if use_float64 else None)
        if not np.isfinite(outputs).all():
            raise InputError(
                "the network's output overflowed: rescale X, whose values are too large"
            )
        return outputs

    def run_forward(self, X: np.ndarray, dtype: Any = None) -> np.ndarray:
        """Run `forward` in blocks of rows, without checking that the outputs are finite."""

        def forward_block(x: np.ndarray) -> np.ndarray:
            x = x.astype(dtype or x.dtype, copy=False)
            for layer in self.layers:
                x = layer.predict(x)
            return x

        with np.errstate(all="ignore"):
            return map_rows(forward_block, X, self._block_rows)

    @cached_property
    def _block_rows(self) -> int:
        max_width = max(layer.outputs * layer.position_count for layer in self.weighted_layers)
        return max(64, 2**18 // max_width)


def select_weighted_layers(layers: Sequence[Layer]) -> list[Dense]:
    return [layer for layer in layers if isinstance(layer, Dense)]
