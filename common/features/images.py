"""The preprocessor for images: optional deskewing, then extracted features or scaled pixels."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from common.arrays.sparse import Matrix, densify
from common.data.dataset import Dataset
from common.data.schema import Schema
from common.errors import InputError
from common.features.compression import COMPONENT_COUNT, CompressedUnion
from common.features.deskew import deskew
from common.features.edges import EdgeExtractor
from common.features.patches import PATCH_SIZE, PatchExtractor
from common.features.pipeline import Preprocessor
from common.features.standardize import Standardizer
from common.features.steps import Step, apply_steps, fit_steps


@dataclass(eq=False)
class ImagePreprocessor(Preprocessor, tag="image_preprocessor"):
    """Extract features from images, or from a table with a square number of pixel columns."""

    clips_outliers: ClassVar[bool] = False

    def get_model_params(self, feature_count: int) -> dict[str, Any]:
        if self.traits.takes_pixels:
            return {"image_shape": self.schema.image_shape}
        return {} if self.recipe.extracts_features else super().get_model_params(feature_count)

    def _fit_extract_features(self, data: Dataset, seed: int) -> Matrix:
        pixels = self._prepare_pixels(data)
        self.steps_ = self._make_steps(pixels.dtype, seed)
        return fit_steps(self.steps_, pixels, data)

    def _extract_features(self, data: Dataset) -> Matrix:
        return apply_steps(self.steps_, self._prepare_pixels(data))

    def _prepare_pixels(self, data: Dataset) -> np.ndarray:
        pixels = densify(data.X)
        return apply_deskew(pixels, self.schema) if self.recipe.deskew else pixels

    def _make_steps(self, dtype: np.dtype, seed: int) -> list[Step]:
        """Return the unfitted extraction steps for pixels of type `dtype`."""
        if self.traits.takes_pixels:
            if self.recipe.extracts_features or self.is_reduced:
                raise InputError(
                    "`conv` and `shift` require raw pixels: omit `edges`, `patches` and `reduce`"
                )
            _infer_image_shape(self.schema, "`conv` or `shift`")  # raises for non-image data
            return [Standardizer(shared_scale=True, shared_mean=True)]
        if self.recipe.extracts_features:
            if self.traits.takes_raw_columns or self.is_reduced:
                return [self._make_extractor(seed)]
            return [self._make_extractor(seed), Standardizer(shared_scale=True)]
        # Integer pixels have no missing values to impute, so a projection takes them directly.
        if not self.is_encoded or (self.is_reduced and dtype.kind != "f"):
            return []
        return [Standardizer(shared_scale=True)]

    def _make_extractor(self, seed: int) -> Step:
        recipe = self.recipe
        shape = _infer_image_shape(self.schema, "`edges`" if recipe.edges else "`patches`")
        if not recipe.patches:
            return EdgeExtractor(shape=shape)
        if min(shape[:2]) < PATCH_SIZE:
            raise InputError(
                f"`patches` needs a height and width >= {PATCH_SIZE}, not shape {shape}"
            )
        extractors: list[Step] = [
            PatchExtractor(shape=shape, filter_count=recipe.patches, seed=seed)
        ]
        extractors += [EdgeExtractor(shape=shape)] if recipe.edges else []
        return CompressedUnion(
            extractors=extractors, component_count=max(COMPONENT_COUNT, recipe.dims or 0), seed=seed
        )

    @property
    def patch_filters(self) -> np.ndarray | None:
        """The learned filters, of shape (filters, 5, 5, channels), or None if there are none."""
        if not self.recipe.patches:
            return None
        extractor = cast(PatchExtractor, cast(CompressedUnion, self.steps_[0]).extractors[0])
        filters = extractor.filters_.reshape(-1, PATCH_SIZE, PATCH_SIZE, self.recipe.patches)
        return filters.transpose(3, 1, 2, 0)


def apply_deskew(X: np.ndarray, schema: Schema) -> np.ndarray:
    """Return the deskewed rows of X. Raise InputError unless they are grayscale images."""
    shape = _infer_image_shape(schema, "`deskew`")
    if len(shape) > 2:
        raise InputError(f"`deskew` needs grayscale images, not shape {shape}")
    if X.dtype.kind != "u" and not (X.min() >= 0 and X.max() < 1e30):
        raise InputError(
            f"`deskew` needs finite pixels >= 0, but they range from {X.min():g} to {X.max():g}"
        )
    return deskew(X, shape)


def _infer_image_shape(schema: Schema, parameter: str) -> tuple[int, ...]:
    """Return `schema.image_shape`, or a square shape if it has none. Raise an InputError that
    names `parameter` if the columns cannot be the pixels of that shape."""
    column_count = len(schema.columns)
    shape = schema.image_shape or (math.isqrt(column_count),) * 2
    if math.prod(shape) != column_count or not schema.is_all_numeric:
        raise InputError(
            f"{parameter} needs images, or a square number of numeric pixel columns; "
            f"the data has {column_count:,} column(s)"
        )
    return shape
