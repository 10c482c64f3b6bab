"""Learn image features without labels, by k-means on patches (Coates, Lee and Ng, 2011).

A patch p is the vector of 5 x 5 pixels in every channel, scaled to a range of about 1. Its
brightness and contrast are normalized:

    x = (p - mean p) / sqrt(var p + 0.003)

Adjacent pixels are correlated, so k-means would find only smooth gradients. Whitening removes that
correlation. With V diag(s) V' the mean of x' x, and 0.1 to keep noise from being amplified:

    u = x A,    A = V diag(s + 0.1)^(-1/2) V'

Spherical k-means then finds unit vectors D_k. It alternates between two steps:

    z = u D                                  assign each patch to the k of its largest |z_k|
    D_k += sum of z_k u over its patches     then scale D_k to unit length

The columns of A D are the filters of a convolution layer. Each gives two maps of an image,

    max(z - 0.5, 0)    and    max(-z - 0.5, 0)

which are averaged over each cell of a 4 x 4 grid. The features are the means' square roots.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from common.features.edges import make_pooling_matrix
from common.features.steps import Step
from common.models.params import Count, Seed
from common.models.serializable import learned
from common.parallel.threads import map_rows

PATCH_SIZE = 5
MAX_POSITIONS = 40  # along each axis; a larger image's patches are taken at a stride
FILTER_COUNT = 64
GRID_SIZE = 4  # pooling cells along each axis
SAMPLE_PATCHES, ITERATION_COUNT = 20_000, 6
CONTRAST_EPSILON, WHITENING_EPSILON, THRESHOLD = 0.003, 0.1, 0.5
BATCH_VALUES = 2**19


@dataclass(eq=False)
class PatchExtractor(Step, tag="patches"):
    takes_missing: ClassVar[bool] = True

    shape: tuple[Count, ...] = (28, 28)
    filter_count: Count = FILTER_COUNT
    seed: Seed = 0

    scale_: float = learned()  # brings the pixels to a range of about 1
    filters_: np.ndarray = learned()  # A D, of shape (channels * 5 * 5, filters)

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        X, rng = self.training_rows(X), np.random.default_rng(self.seed)
        X = X[rng.permutation(len(X))[:2000]]
        self.scale_ = float(1 / (3 * np.nan_to_num(X[:200].astype(float)).std() or 1))
        windows = self._make_windows(X)
        row_indices, image_indices, column_indices = (
            rng.integers(length, size=SAMPLE_PATCHES) for length in windows.shape[3:]
        )
        p = windows[..., row_indices, image_indices, column_indices]
        x = normalize_patches(p.reshape(-1, SAMPLE_PATCHES)).T

        s, V = np.linalg.eigh(x.T @ x / len(x))
        A = V / np.sqrt(s + WHITENING_EPSILON) @ V.T
        u = x @ A
        D = fit_spherical_kmeans(u, self.filter_count, rng)
        self.filters_ = A @ D
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        X = self.new_rows(X)
        height, _, width = self._make_windows(X[:1]).shape[3:]
        row_pooling, column_pooling = (
            make_pooling_matrix(length, GRID_SIZE) for length in (height, width)
        )

        def pool_maps(maps: np.ndarray) -> np.ndarray:
            """Pool (height * images * width, filters) to (rows, images, columns, filters)."""
            pooled_rows = row_pooling @ maps.reshape(height, -1)
            return column_pooling @ pooled_rows.reshape(len(row_pooling), -1, width, maps.shape[1])

        def transform_batch(images: np.ndarray) -> np.ndarray:
            p = self._make_windows(images).copy().reshape(len(self.filters_), -1)
            z = normalize_patches(p).T @ self.filters_
            # max(z - 0.5, 0) = max(z, 0.5) - 0.5, and max(-z - 0.5, 0) = -min(z, -0.5) - 0.5.
            # The 0.5 is cheaper to subtract after pooling, and clip is faster than np.maximum.
            positive_maps = pool_maps(z.clip(THRESHOLD, np.inf))
            negative_maps = -pool_maps(z.clip(-np.inf, -THRESHOLD, out=z))
            features = np.sqrt(
                (np.stack([positive_maps, negative_maps]) - THRESHOLD).clip(0, np.inf)
            )
            return features.transpose(2, 0, 1, 3, 4).reshape(len(images), -1)

        return map_rows(transform_batch, X, BATCH_VALUES // (height * width * self.filter_count))

    def _make_windows(self, X: np.ndarray) -> np.ndarray:
        """Return a view of the patches, of shape (channels, 5, 5, height, images, width)."""
        images = X.reshape(len(X), *self.shape[:2], -1).transpose(3, 1, 0, 2)
        images = np.multiply(images, self.scale_, dtype=np.float32, order="C")
        if X.dtype.kind == "f":
            np.nan_to_num(images, copy=False)
        windows = sliding_window_view(images, (PATCH_SIZE, PATCH_SIZE), axis=(1, 3))
        row_stride, column_stride = (math.ceil(length / MAX_POSITIONS) for length in self.shape[:2])
        return windows[:, ::row_stride, :, ::column_stride].transpose(0, 4, 5, 1, 2, 3)


def normalize_patches(p: np.ndarray) -> np.ndarray:
    """Return x for the patches that are the columns of `p`, which it overwrites."""
    p -= np.full(len(p), 1 / len(p), p.dtype) @ p  # mean p
    var_p = np.einsum("ij,ij->j", p, p) / len(p)
    x = np.multiply(p, 1 / np.sqrt(var_p + CONTRAST_EPSILON), out=p)
    return x


def fit_spherical_kmeans(u: np.ndarray, filter_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return D, whose `filter_count` columns are unit vectors, for the whitened patches `u`."""
    D = rng.standard_normal((u.shape[1], filter_count), np.float32)
    D /= np.linalg.norm(D, axis=0)
    for _ in range(ITERATION_COUNT):
        z = u @ D
        assignment_indices = np.arange(len(z)), np.abs(z).argmax(axis=1)
        z_assigned = np.zeros_like(z)
        z_assigned[assignment_indices] = z[assignment_indices]
        D += u.T @ z_assigned  # adding the old D_k keeps a filter that has no patches
        D /= np.linalg.norm(D, axis=0)
    return D
