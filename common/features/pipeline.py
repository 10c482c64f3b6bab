"""The base class of the preprocessors, which convert a Dataset to a model's feature matrix.

A subclass extracts the features of one kind of data: tables.py, images.py, sparse_matrices.py.
The base class then reduces, clips and rotates them. factory.py chooses the subclass.
"""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from common.arrays.sparse import Matrix, is_sparse, vstack
from common.data.dataset import Dataset
from common.data.schema import Column, Schema
from common.errors import InputError
from common.features.clipping import RangeClipper
from common.features.projections import LDA, PCA
from common.features.standardize import Standardizer
from common.features.steps import Step, apply_steps, fit_steps, propagate_columns
from common.features.words import Vocabulary
from common.models.estimator import Encoding
from common.models.params import Count, Range
from common.models.serializable import Serializable, learned
from common.parallel.threads import make_slices, map_in_threads

DEFAULT_PCA_DIMS = 50
BLOCK_ROWS = 2000  # rows per block, so that a block stays in the cache through all the steps

FilterCount = Annotated[int, Range(0, 1024)]


@dataclass
class Recipe(Serializable, tag="recipe"):
    """The preprocessing options that a user can set."""

    reduce: Literal["none", "lda", "pca"] = "none"
    dims: Count | None = None
    deskew: bool = False
    rotate: bool = False  # distribute the variance over all columns, so dropout removes less signal
    edges: bool = False
    edge_dims: Count | None = None  # in a script's default recipe: `dims` for edge features
    patches: FilterCount = 0  # the number of learned filters

    @property
    def extracts_features(self) -> bool:
        return self.edges or self.patches > 0


@dataclass(kw_only=True)
class ModelTraits(Serializable, tag="model_traits"):
    """The declarations of a Predictor that determine its preprocessing."""

    takes_raw_columns: bool = False  # unscaled numbers, category codes and missing values
    takes_sparse: bool = False
    takes_pixels: bool = False  # it needs the image grid, as a convolution does
    takes_target_statistics: bool = False
    is_linear: bool = False
    encoding: Encoding = "standard"


@dataclass(eq=False)
class Preprocessor(Serializable):
    """Feature extraction, which a subclass implements, then reduction, clipping and rotation."""

    clips_outliers: ClassVar[bool] = True

    recipe: Recipe
    schema: Schema
    traits: ModelTraits

    vocabularies_: list[Vocabulary] = learned()  # one for each text column
    steps_: list[Step] = learned()  # the subclass's extraction steps
    final_steps_: list[Step] = learned()  # reduction and clipping
    rotation_: np.ndarray | None = learned()

    def fit_transform(self, data: Dataset, seed: int) -> Matrix:
        """Fit every step to `data` and return its features. `seed` fixes folds and rotation."""
        return self.fit_final_steps(self.fit_extraction_steps(data, seed), data, seed)

    def fit_extraction_steps(self, data: Dataset, seed: int) -> Matrix:
        """Fit the extraction steps to `data`, and return the features before reduction."""
        self.vocabularies_ = []
        return self._fit_extract_features(data, seed)

    def fit_final_steps(self, X: Matrix, data: Dataset, seed: int) -> Matrix:
        """Fit the final steps to X, the extracted features of `data`, and return their output."""
        self.final_steps_ = self._make_reduction_steps(*X.shape)
        X = fit_steps(self.final_steps_, X, data)
        if self.clips_outliers and not (self.traits.takes_raw_columns or self.traits.is_linear):
            self.final_steps_.append(RangeClipper().fit(X))  # a no-op on the training rows
        self.rotation_ = _make_random_rotation(X.shape[1], seed) if self.recipe.rotate else None
        return self._rotate_features(X)

    def transform(self, data: Dataset) -> Matrix:
        """Return the features of `data`, computed by the fitted steps."""
        if data.texts or is_sparse(data.X) or data.row_count <= BLOCK_ROWS:
            return self.apply_final_steps(self._extract_features(data))

        def transform_block(row_slice: slice) -> Matrix:
            return self.apply_final_steps(
                self._extract_features(Dataset(data.X[row_slice], None, data.schema))
            )

        return vstack(map_in_threads(transform_block, make_slices(data.row_count, BLOCK_ROWS)))

    def apply_final_steps(self, X: Matrix) -> Matrix:
        """Return the output of the fitted final steps for the extracted features X."""
        return self._rotate_features(apply_steps(self.final_steps_, X))

    def get_output_columns(self, max_count: int) -> list[Column]:
        """Return the names and types of the output features, for at most `max_count` of them."""
        return propagate_columns(self.final_steps_, self._get_extracted_columns())[:max_count]

    def get_model_params(self, feature_count: int) -> dict[str, Any]:
        """Return the model parameters that describe the `feature_count` output features, such
        as `categorical`. The caller sets those that the model has."""
        return {} if self.is_encoded else {"categorical": (), "counts": None}

    @property
    def leaks_target(self) -> bool:
        """Return True if a supervised step leaks training targets, so that out-of-fold
        predictions must refit the final steps."""
        return any(step.leaks_target for step in self.final_steps_)

    @property
    def is_reduced(self) -> bool:
        return self.recipe.reduce != "none"

    @property
    def is_encoded(self) -> bool:
        """Return True if the model or a projection needs scaled numbers with none missing."""
        return self.is_reduced or not self.traits.takes_raw_columns

    @property
    def allows_sparse_output(self) -> bool:
        return self.traits.takes_sparse and not self.is_reduced

    def _fit_extract_features(self, data: Dataset, seed: int) -> Matrix:
        raise NotImplementedError

    def _extract_features(self, data: Dataset) -> Matrix:
        """Return the features of `data` before reduction."""
        raise NotImplementedError

    def _get_extracted_columns(self) -> list[Column]:
        """Return the columns of the matrix that `_extract_features` returns."""
        return propagate_columns(self.steps_, self.schema.columns)

    def _make_reduction_steps(self, row_count: int, column_count: int) -> list[Step]:
        if not self.is_reduced:
            return []
        dims = self.recipe.dims
        if (dims or 0) > column_count:
            raise InputError(f"`dims={dims}` is more than the {column_count} features")
        projection: Step
        if self.recipe.reduce == "lda":  # the scatter estimate is noisier with fewer rows
            projection = LDA(dims=dims, shrinkage=column_count / row_count)
        else:
            projection = PCA(dims=dims or min(DEFAULT_PCA_DIMS, column_count))
        if self.traits.takes_raw_columns:
            return [projection]
        return [projection, Standardizer(shared_scale=True)]

    def _rotate_features(self, X: Matrix) -> Matrix:
        return X if self.rotation_ is None else X @ self.rotation_


def _make_random_rotation(feature_count: int, seed: int) -> np.ndarray:
    """Return a random orthogonal matrix of shape (feature_count, feature_count)."""
    gaussian_matrix = np.random.default_rng(seed).normal(size=(feature_count, feature_count))
    return np.linalg.qr(gaussian_matrix)[0].astype(np.float32)
