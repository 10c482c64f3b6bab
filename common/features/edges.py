"""Extract oriented edge features from images.

The gradient at each pixel is decomposed onto the two nearest of eight directions. Each direction's
map is pooled to a small grid with Gaussian weights, which makes the features robust to small
translations. This is a convolution layer whose filters are fixed, not learned.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from common.data.schema import Column
from common.features.steps import Step, make_prefixed_columns
from common.models.params import Count
from common.models.serializable import learned
from common.parallel.threads import map_rows

GRID_SIZE = 7  # pooling cells along each axis
POOLING_STD = 0.45  # the standard deviation of the pooling weights, in cells
MIN_IMAGE_SIZE = 8  # in pixels; edge features are not the default for smaller images


@dataclass(eq=False)
class EdgeExtractor(Step, tag="edges"):
    """Compute a pooled grid for each of eight edge directions, then one for each color channel,
    because edges do not describe uniform regions."""

    takes_missing: ClassVar[bool] = True

    shape: tuple[Count, ...] = (28, 28)

    black_level_: float = learned()
    scale_: float = learned()

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        X = self.training_rows(X)
        sample = np.nan_to_num(X[:: len(X) // 200 + 1].astype(float))
        self.black_level_, self.scale_ = float(sample.min()), float(1 / (3 * sample.std() or 1))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        X, (height, width) = self.new_rows(X), self.shape[:2]
        row_pooling, column_pooling = make_pooling_matrix(height), make_pooling_matrix(width)

        def pool_plane(plane: np.ndarray) -> np.ndarray:
            """Pool an array of shape (height, width, images) to (cells, images)."""
            pooled_rows = (row_pooling @ plane.reshape(height, -1)).reshape(
                len(row_pooling), width, -1
            )
            return (column_pooling @ pooled_rows).reshape(-1, plane.shape[2])

        def transform_batch(x: np.ndarray) -> np.ndarray:
            # The image axis is last, so that every operation runs over long contiguous arrays.
            pixels = x.reshape(len(x), height, width, -1).transpose(3, 1, 2, 0)
            channels = np.subtract(pixels, self.black_level_, dtype=np.float32, order="C")
            channels *= self.scale_
            if x.dtype.kind == "f":
                np.nan_to_num(channels, copy=False)
            gray = channels[0] if len(channels) == 1 else channels.mean(axis=0)
            edges = np.vstack([pool_plane(plane) for plane in compute_direction_maps(gray)])
            return np.vstack([np.sqrt(edges), *(pool_plane(plane) / 2 for plane in channels)]).T

        return map_rows(transform_batch, X, 2**16 // X.shape[1])

    def get_output_columns(self, columns: list[Column]) -> list[Column]:
        return make_prefixed_columns("edge", count_edge_features(self.shape))


def compute_direction_maps(gray: np.ndarray) -> list[np.ndarray]:
    """Return the gradient's components along four axis directions and then four diagonals.
    `gray` and each component have shape (height, width, images)."""
    padded_gray = np.pad(gray, [(1, 1), (1, 1), (0, 0)], mode="edge")
    gx, gy = (
        padded_gray[1:-1, 2:] - padded_gray[1:-1, :-2],
        padded_gray[2:, 1:-1] - padded_gray[:-2, 1:-1],
    )
    abs_gx, abs_gy = np.abs(gx), np.abs(gy)
    # Twice the positive and negative parts of gx and gy.
    right, left, down, up = abs_gx + gx, abs_gx - gx, abs_gy + gy, abs_gy - gy
    diagonals = [np.minimum(x, y) for x in (right, left) for y in (down, up)]
    # The remainder after subtracting the diagonals lies along an axis, as in max(gx - |gy|, 0).
    axes = [right - diagonals[0] - diagonals[1], left - diagonals[2] - diagonals[3]]
    axes += [down - diagonals[0] - diagonals[2], up - diagonals[1] - diagonals[3]]
    return axes + diagonals


def make_pooling_matrix(pixel_count: int, grid_size: int = GRID_SIZE) -> np.ndarray:
    """Return the (cells, pixel_count) Gaussian weights that pool one image axis."""
    cell_count = max(1, min(grid_size, pixel_count // 2))
    distances = (np.arange(pixel_count) + 0.5) * cell_count / pixel_count - (
        np.arange(cell_count)[:, None] + 0.5
    )
    weights = np.exp(-((distances / POOLING_STD) ** 2) / 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def count_edge_features(shape: tuple[int, ...]) -> int:
    """Return the number of features that EdgeExtractor computes for images of `shape`."""
    cell_count = len(make_pooling_matrix(shape[0])) * len(make_pooling_matrix(shape[1]))
    channel_count = shape[2] if len(shape) > 2 else 1
    return cell_count * (8 + channel_count)
