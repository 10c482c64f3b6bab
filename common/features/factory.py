"""Choose the preprocessor for a kind of data."""

from common.data.schema import Schema
from common.features.images import ImagePreprocessor
from common.features.pipeline import ModelTraits, Preprocessor, Recipe
from common.features.sparse_matrices import SparsePreprocessor
from common.features.tables import TablePreprocessor
from common.models.estimator import Predictor


def make_preprocessor(recipe: Recipe, schema: Schema, model: Predictor) -> Preprocessor:
    """Return an unfitted preprocessor that converts data of `schema` to the input of `model`."""
    traits = ModelTraits(
        takes_raw_columns=model.takes_raw_columns,
        takes_sparse=model.takes_sparse,
        takes_pixels=model.takes_pixels,
        takes_target_statistics=model.takes_target_statistics,
        is_linear=model.is_linear,
        encoding=model.encoding,
    )
    if schema.image_shape or recipe.extracts_features or model.takes_pixels:
        return ImagePreprocessor(recipe, schema, traits)
    if schema.is_sparse and not recipe.deskew:  # deskewing needs a dense matrix
        return SparsePreprocessor(recipe, schema, traits)
    return TablePreprocessor(recipe, schema, traits)
