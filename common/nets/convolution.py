"""Convolution layers.

Between these layers, a batch has shape (channels, height, width, images). With the image axis last,
every copy reads long contiguous runs of memory.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from common.errors import InputError
from common.models.params import Count
from common.nets.layers import Activation, Dense, Layer

MIN_FEATURE_MAP_SIZE = 6  # pixels per side; the lower limit of downsampling by strides


@dataclass(eq=False)
class Convolution(Dense, tag="convolution"):
    """A dense layer applied to every square patch, so inputs = channels * size * size."""

    height: Count
    width: Count
    size: Count
    stride: Count

    @property
    def output_shape(self) -> tuple[int, int]:
        """The (height, width) of the output. The last patches may extend into zero padding, so that
        every pixel is covered."""
        output_height, output_width = (
            math.ceil((input_size - self.size) / self.stride) + 1
            for input_size in (self.height, self.width)
        )
        return output_height, output_width

    @property
    def position_count(self) -> int:
        return math.prod(self.output_shape)

    def allocate_padded(self, channel_count: int, reference: np.ndarray) -> np.ndarray:
        """Return zeros that span all patches, with the batch size and dtype of `reference`."""
        height, width = (
            (output_size - 1) * self.stride + self.size for output_size in self.output_shape
        )
        return np.zeros((channel_count, height, width, reference.shape[-1]), reference.dtype)

    predict = Layer.predict  # Dense.predict does not extract patches

    def forward(self, x: np.ndarray) -> np.ndarray:
        kernel_size, stride, padded_images = self.size, self.stride, x
        if (self.height - kernel_size) % stride or (self.width - kernel_size) % stride:
            padded_images = self.allocate_padded(len(x), x)
            padded_images[:, : self.height, : self.width] = x
        # (channels, *output_shape, images, size, size)
        windows = sliding_window_view(padded_images, (kernel_size, kernel_size), axis=(1, 2))[
            :, ::stride, ::stride
        ]
        self.patches = windows.transpose(0, 4, 5, 1, 2, 3).reshape(self.inputs, -1)
        y = self.W.T @ self.patches  # a column for each patch
        y += self.b[:, None]
        return y.reshape(self.outputs, *self.output_shape, -1)

    def compute_gradients(self, grad: np.ndarray) -> None:
        grad = grad.reshape(self.outputs, -1)
        np.matmul(self.patches, grad.T, out=self.dW)  # dL/dW = patches dL/dy'
        np.matmul(grad, np.ones(grad.shape[1], grad.dtype), out=self.db)  # dL/db = sum over patches

    def backward(self, grad: np.ndarray) -> np.ndarray:
        (output_height, output_width), kernel_size, stride = (
            self.output_shape,
            self.size,
            self.stride,
        )
        patch_grad = self.W @ grad.reshape(self.outputs, -1)  # dL/d(patches) = W dL/dy
        patch_grad = patch_grad.reshape(
            -1, kernel_size, kernel_size, output_height, output_width, grad.shape[-1]
        )
        # A pixel's gradient is the sum over all the patches that contain it.
        dx = self.allocate_padded(len(patch_grad), grad)
        for i, j in np.ndindex(kernel_size, kernel_size):
            dx[
                :, i : i + output_height * stride : stride, j : j + output_width * stride : stride
            ] += patch_grad[:, i, j]
        return dx[:, : self.height, : self.width]

    def slice_gradient(self, grad: np.ndarray, row_slice: slice) -> np.ndarray:
        return grad[..., row_slice]

    def get_filters(self) -> np.ndarray:
        return self.W.reshape(-1, self.size, self.size, self.outputs).transpose(3, 1, 2, 0)


@dataclass(eq=False)
class Unflatten(Layer, tag="unflatten"):
    """Reshape rows of channels-last pixels to (channels, height, width, images)."""

    height: Count
    width: Count

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), self.height, self.width, -1).transpose(3, 1, 2, 0).copy()

    def backward(self, grad: np.ndarray) -> np.ndarray:
        return grad.transpose(3, 1, 2, 0).reshape(grad.shape[-1], -1)


@dataclass(eq=False)
class Flatten(Layer, tag="flatten"):
    """Reshape (channels, height, width, images) to one row per image."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        self.shape = x.shape
        return x.reshape(-1, x.shape[-1]).T

    def backward(self, grad: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(grad.T).reshape(self.shape)


def make_convolution_layers(
    shape: Sequence[int],
    filter_counts: Sequence[int],
    activation: str,
    kernel_sizes: tuple[int, int] = (5, 3),
) -> tuple[tuple[Layer, ...], int]:
    """Return the layer specifications for images of `shape`, and their output count.

    The last layers downsample by 2 towards MIN_FEATURE_MAP_SIZE with a stride, which is much faster
    than pooling. Any earlier layers keep the full resolution. `kernel_sizes` holds the kernel size
    of a strided first layer, and that of all other layers.
    """
    if not filter_counts:
        return (), math.prod(shape)
    height, width, channel_count = shape[0], shape[1], math.prod(shape[2:])
    strided_count = int(math.log2(max(1, min(height, width) / MIN_FEATURE_MAP_SIZE)))
    specs: list[Layer] = [Unflatten(height, width)]
    for index, filter_count in enumerate(filter_counts):
        stride = 2 if len(filter_counts) - index <= strided_count else 1
        kernel_size = min(
            kernel_sizes[0] if index == 0 and stride == 2 else kernel_sizes[1], height, width
        )
        layer = Convolution(
            channel_count * kernel_size * kernel_size,
            filter_count,
            height,
            width,
            kernel_size,
            stride,
        )
        specs += [layer, Activation(activation)]
        (height, width), channel_count = layer.output_shape, filter_count
    return (*specs, Flatten()), channel_count * height * width


def resolve_image_shape(shape: Sequence[int] | None, pixel_count: int) -> tuple[int, ...]:
    """Return `shape` if it has two or three axes, else a square shape of `pixel_count` pixels."""
    shape = tuple(shape) if shape and len(shape) > 1 else (math.isqrt(pixel_count),) * 2
    if math.prod(shape) != pixel_count or len(shape) > 3:
        raise InputError(
            f"`conv` and `shift` need images, but the input has {pixel_count:,} columns, "
            f"which do not form a 2D or 3D image of shape {shape}"
        )
    return shape


def shift_randomly(
    x: np.ndarray, shape: Sequence[int], max_shift: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each image translated by up to `max_shift` pixels per axis, with edge padding."""
    images = x.reshape(len(x), shape[0], shape[1], -1)
    padded_images = np.pad(
        images, [(0, 0), (max_shift, max_shift), (max_shift, max_shift), (0, 0)], mode="edge"
    )
    windows = sliding_window_view(padded_images, images.shape[1:], axis=(1, 2, 3))
    top_offsets, left_offsets = rng.integers(2 * max_shift + 1, size=(2, len(x)))
    return windows[np.arange(len(x)), top_offsets, left_offsets].reshape(x.shape)
