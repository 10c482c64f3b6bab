"""The input type of kernel functions, and tiled products with a kernel matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from common.arrays.sparse import (
    DENSE_PRODUCT_DENSITY,
    Matrix,
    compute_squared_norms,
    densify,
    is_sparse,
)
from common.parallel.threads import BLOCK_CELLS, make_slices, map_in_threads, map_rows

TILE_ROWS, TILE_COLUMNS = 250, 500  # a tile of the kernel matrix fits in the CPU cache
MAX_KERNEL_CACHE_BYTES = 8 * 10**8  # a float32 kernel matrix of 14,000 rows


@dataclass(eq=False)
class Points:
    """A matrix of rows, with cached factors for computing dot products and distances."""

    values: Matrix  # (rows, features)
    origin: np.ndarray  # a point near the data; centring on it reduces cancellation in distances
    # Added to every squared distance, so that its square root is stable near zero.
    distance_epsilon: float = 0.0

    @staticmethod
    def from_matrix(
        X: Matrix, origin: np.ndarray, dtype: Any, distance_epsilon: float = 0.0
    ) -> "Points":
        return Points(X.astype(dtype, copy=False), origin.astype(dtype), distance_epsilon)

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, row_indices: slice | np.ndarray) -> "Points":
        return Points(self.values[row_indices], self.origin, self.distance_epsilon)

    @cached_property
    def tiles(self) -> list[tuple[slice, "Points"]]:
        return [
            (tile_slice, self[tile_slice]) for tile_slice in make_slices(len(self), TILE_COLUMNS)
        ]

    def dot(self, z: "Points") -> np.ndarray:
        """Return the matrix of dot products between the rows of `self` and the rows of z."""
        if not is_sparse(z.values):
            return self.values @ z.values.T
        dense_columns, dense_values, sparse_values = z.density_partition
        products = densify(self.values[:, dense_columns]) @ dense_values.T
        products += densify(self.values @ sparse_values.T)
        return products

    @cached_property
    def density_partition(self) -> tuple[np.ndarray, np.ndarray, Matrix]:
        """The indices of the high-density columns, their dense values, and the sparse remainder.
        Numeric features and frequent words would dominate the cost of a sparse product."""
        X = self.values
        is_dense = np.bincount(X.indices, minlength=X.shape[1]) > DENSE_PRODUCT_DENSITY * len(self)
        dense_columns, sparse_values = np.flatnonzero(is_dense), X.copy()
        sparse_values.data[is_dense[X.indices]] = 0
        sparse_values.eliminate_zeros()
        return dense_columns, densify(X[:, dense_columns]), sparse_values

    def compute_squared_distances(self, z: "Points", factor: float = 1) -> np.ndarray:
        """Return factor * |x - z|^2 for all pairs of rows. It is computed as the single product
        [-2x, |x|^2, 1] . [z, 1, |z|^2], so rounding may make it slightly negative."""
        if is_sparse(self.values):
            distances = self.dot(z)
            distances *= -2 * factor
            distances += factor * self.squared_norms[:, None]
            distances += factor * z.squared_norms
            return distances
        return (factor * self.left_factor) @ z.right_factor

    def compute_distances(self, z: "Points") -> np.ndarray:
        squared_distances = self.compute_squared_distances(z)
        return np.sqrt(np.abs(squared_distances, out=squared_distances), out=squared_distances)

    @cached_property
    def centered(self) -> Matrix:
        return self.values if is_sparse(self.values) else self.values - self.origin

    @cached_property
    def squared_norms(self) -> np.ndarray:
        return compute_squared_norms(self.centered) + self.distance_epsilon / 2

    @cached_property
    def left_factor(self) -> np.ndarray:
        return np.column_stack(
            [-2 * self.centered, self.squared_norms, np.ones_like(self.squared_norms)]
        )

    @cached_property
    def right_factor(self) -> np.ndarray:
        return np.ascontiguousarray(
            np.vstack([self.centered.T, np.ones_like(self.squared_norms), self.squared_norms])
        )


def raise_to_power(base: np.ndarray, degree: int) -> np.ndarray:
    """Return base ** degree by repeated multiplication, which is much faster than `**`."""
    return base if degree == 1 else base * raise_to_power(base, degree - 1)


Kernel = Callable[[Points, Points], np.ndarray]


def multiply_kernel(kernel: Kernel, x: Points, z: Points, a: np.ndarray) -> np.ndarray:
    """Return kernel(x, z) @ a, computed in tiles without storing the kernel matrix."""
    nonzero_tiles = [(tile_slice, tile) for tile_slice, tile in z.tiles if a[tile_slice].any()]

    @np.errstate(all="ignore")
    def multiply_rows(row_slice: slice) -> np.ndarray:
        x_block = x[row_slice]
        total = np.zeros((len(x_block), a.shape[1]))
        for tile_slice, tile in nonzero_tiles:
            total += kernel(x_block, tile) @ a[tile_slice]
        return total

    return np.concatenate(map_in_threads(multiply_rows, make_slices(len(x), TILE_ROWS)))


def make_kernel_multiplier(
    kernel: Kernel, x: Points, use_cache: bool
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Return a function that maps (row_indices, a) to K[row_indices] @ a. With `use_cache`, K is
    precomputed if it fits in MAX_KERNEL_CACHE_BYTES, which is faster over several sweeps."""
    if not use_cache or len(x) ** 2 * x.values.dtype.itemsize > MAX_KERNEL_CACHE_BYTES:
        return lambda row_indices, a: multiply_kernel(kernel, x[row_indices], x, a)
    K = np.empty((len(x), len(x)), x.values.dtype)

    @np.errstate(all="ignore")
    def fill_tile(tiles: tuple[tuple[slice, Points], ...]) -> None:
        (row_slice, x_i), (column_slice, x_j) = tiles
        K[row_slice, column_slice] = tile = kernel(x_i, x_j)
        K[column_slice, row_slice] = tile.T

    map_in_threads(fill_tile, list(combinations_with_replacement(x.tiles, 2)))
    block_size = BLOCK_CELLS // 4 // len(x)
    return lambda row_indices, a: map_rows(lambda block: K[block] @ a, row_indices, block_size)


def make_points(
    kernel: Kernel, X: Matrix, origin: np.ndarray, ridge: float, distance_epsilon: float
) -> Points:
    """Return X as Points, in float32 if that is both faster and accurate enough, else float64.

    float32 is accurate enough if the kernel's rounding error on a sample is far below `ridge`,
    which always holds with a non-zero `distance_epsilon`.
    """
    if X.shape[0] > TILE_COLUMNS:
        sample = X[np.argsort(Points(X, origin).squared_norms)[:: -X.shape[0] // 100]]
        x32, x64 = (Points.from_matrix(sample, origin, dtype) for dtype in (np.float32, np.float64))
        if distance_epsilon or np.abs(kernel(x32, x32) - kernel(x64, x64)).max() < 2e-3 * ridge:
            return Points.from_matrix(X, origin, np.float32, distance_epsilon)
    return Points.from_matrix(X, origin, np.float64, distance_epsilon)
