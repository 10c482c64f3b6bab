"""Linear dimensionality reduction: principal components and linear discriminants."""

import sys
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from common.arrays.frames import FrameStyle
from common.data.schema import Column
from common.errors import InputError, check_size
from common.features.moments import center_columns, compute_moments
from common.features.steps import Step, make_prefixed_columns
from common.models.inputs import as_vector, check_finite, encode_labels
from common.models.params import Count, NonNegative
from common.models.serializable import learned
from common.parallel.threads import choose_block_rows, map_rows

# The std of LDA's first residual component. The discriminants have a within-class std of 1.
RESIDUAL_STD = 3.0
# A preprocessor sets LDA's `shrinkage` to columns / rows. Above this ratio, LDA overfits enough to
# leak the training labels.
LEAKAGE_THRESHOLD = 0.02


@dataclass(eq=False)
class Projection(Step):
    """A transformer whose output is (X - mean_) @ components_.T."""

    column_prefix: ClassVar[str]

    dims: Count | None = None

    mean_: np.ndarray = learned()
    components_: np.ndarray = learned()  # (dims, columns)

    def training_rows(self, X: ArrayLike) -> np.ndarray:
        X = check_finite(super().training_rows(X))
        column_count = X.shape[1]
        check_size("the covariance matrix", column_count, column_count)
        if (self.dims or 0) > column_count:
            raise InputError(f"`dims` is {self.dims}, but X has {column_count} feature(s)")
        return X

    def transform(self, X: ArrayLike) -> Any:
        """Return the float32 projection of X: an array, or the frame that `set_output` chose."""
        Z, output_type = self.transform_to_matrix(X), self._get_output_type()
        if output_type == "default":
            return Z
        style = FrameStyle(output_type, getattr(X, "index", None) if hasattr(X, "iloc") else None)
        columns = dict(zip(self.get_feature_names_out(), Z.T))
        return style.make_frame(columns, slice(None) if output_type == "pandas" else None)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` return a "pandas" or "polars" frame, or the "default" array."""
        if transform not in (None, "default", "pandas", "polars"):
            raise InputError(f"`transform` must be default, pandas or polars, not {transform!r}")
        if transform:
            self._sklearn_output_config = {"transform": transform}  # which sklearn.clone copies
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the output columns' names, such as pca1. The messages are scikit-learn's."""
        self.check_fitted()
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise InputError(
                    "input_features should have length equal to number of features "
                    f"({self.n_features_in_}), got {len(input_features)}"
                )
            if list(input_features) != list(getattr(self, "feature_names_in_", input_features)):
                raise InputError("input_features is not equal to feature_names_in_")
        return np.array([column.name for column in self.get_output_columns([])], object)

    def _get_output_type(self) -> str:
        sklearn = sys.modules.get("sklearn")  # it has no global setting unless it was imported
        default_type = sklearn.get_config()["transform_output"] if sklearn else "default"
        return getattr(self, "_sklearn_output_config", {}).get("transform", default_type)

    def transform_to_matrix(self, X: ArrayLike) -> np.ndarray:
        X = check_finite(self.new_rows(X))
        axes = self.components_.T.astype(np.float32, order="C")
        return map_rows(lambda x: center_columns(x, self.mean_) @ axes, X, choose_block_rows(X))

    def get_output_columns(self, columns: list[Column]) -> list[Column]:
        return make_prefixed_columns(self.column_prefix, len(self.components_))


@dataclass(eq=False)
class PCA(Projection, tag="pca"):
    """Project onto the directions of greatest variance: the top eigenvectors of the covariance."""

    column_prefix: ClassVar[str] = "pca"

    explained_variance_: np.ndarray = learned()

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        self.mean_, covariance, _ = compute_moments(self.training_rows(X))
        self.explained_variance_, axes = _compute_top_eigenvectors(covariance, self.dims)
        self.components_ = axes.T
        return self


@dataclass(eq=False)
class LDA(Projection, tag="lda"):
    """Project onto the directions w that maximize w' B w / w' W w, where B is the between-class
    scatter and W is the within-class scatter.

    With B = M' M, where M holds the weighted class means, B w = v W w is solved by
    w = W^-1 M' u for each eigenvector u of the small matrix M W^-1 M'. There are at most
    classes - 1 of them; further dimensions are principal components of the residual.
    """

    column_prefix: ClassVar[str] = "lda"

    # This multiple of the mean variance is added to W's diagonal, to regularize small samples.
    shrinkage: NonNegative = 0.0

    @property
    def leaks_target(self) -> bool:
        return self.shrinkage > LEAKAGE_THRESHOLD

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        X = self.training_rows(X)
        classes, labels = encode_labels(as_vector(y, len(X)))
        if len(classes) < 2:
            raise InputError(f"the training rows have one class only ({classes[0]})")
        self.mean_, covariance, centered_means = compute_moments(X, labels)
        M = centered_means * np.sqrt(np.bincount(labels) / len(X))[:, None]  # (classes, columns)
        variance = np.diag(covariance)
        ridge = np.where(variance > 0, 1e-5 * variance, 1)  # keeps W invertible, in any units
        W = covariance - M.T @ M + np.diag(ridge + self.shrinkage * variance.mean())

        dims = self.dims or min(len(classes) - 1, X.shape[1])
        W_inv_Mt = np.linalg.solve(W, M.T)
        ratios, u = _compute_top_eigenvectors(M @ W_inv_Mt, min(dims, len(classes) - 1))
        is_nonzero = ratios > 1e-10 * max(1, ratios[0])  # collinear class means give only one
        # The discriminants are scaled so that w' W w = 1.
        axes = W_inv_Mt @ u[:, is_nonzero] / np.sqrt(ratios[is_nonzero])
        if dims > axes.shape[1]:
            residual_axes = _compute_residual_components(covariance, axes, dims - axes.shape[1])
            axes = np.hstack([axes, residual_axes])
        self.components_ = axes.T
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _compute_residual_components(
    covariance: np.ndarray, axes: np.ndarray, component_count: int
) -> np.ndarray:
    """Return `component_count` principal axes of the residual x - z A, where cov(x) =
    `covariance`, z = x @ axes, and A holds the coefficients of the regression of x on z."""
    cross_covariance = axes.T @ covariance  # cov(z, x)
    A = np.linalg.solve(cross_covariance @ axes, cross_covariance)
    variances, directions = _compute_top_eigenvectors(
        covariance - cross_covariance.T @ A, component_count
    )
    has_residual = variances[0] > 1e-12 * np.trace(covariance)
    scale = RESIDUAL_STD / np.sqrt(variances[0]) if has_residual else 0.0
    return (directions - axes @ (A @ directions)) * scale


def _compute_top_eigenvectors(
    symmetric_matrix: np.ndarray, vector_count: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `vector_count` largest eigenvalues in descending order, and their eigenvectors as
    columns. The sign of an eigenvector is arbitrary, so its largest entry is made positive."""
    eigenvalues, eigenvectors = np.linalg.eigh(symmetric_matrix)
    eigenvalues, eigenvectors = (
        eigenvalues[::-1][:vector_count],
        eigenvectors[:, ::-1][:, :vector_count],
    )
    largest_entries = eigenvectors[np.abs(eigenvectors).argmax(axis=0), np.arange(len(eigenvalues))]
    return np.maximum(eigenvalues, 0), eigenvectors * np.sign(largest_entries)
