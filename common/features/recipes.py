"""Choose the preprocessing options that the user did not set."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from common.data.schema import Schema
from common.features.edges import MIN_IMAGE_SIZE, count_edge_features
from common.features.patches import FILTER_COUNT
from common.features.pipeline import Recipe
from common.models.estimator import Predictor


def choose_recipe(
    schema: Schema, image_recipe: Recipe, overrides: Mapping[str, Any], model: Predictor
) -> Recipe:
    """Return the default recipe for `schema` and `model`, with the values in `overrides`.

    `image_recipe` is the script's default for images. By default a table is not reduced. Only the
    built-in MNIST is deskewed, or reduced without edge features; learned filters do not help it.
    """
    shape, overrides = schema.image_shape, dict(overrides)
    if overrides.pop("pixels", False):
        return replace(Recipe(), **overrides)
    recipe = Recipe(deskew=schema.is_mnist)
    if model.takes_pixels:
        return replace(recipe, **overrides)
    is_large = bool(shape and min(shape[:2]) >= MIN_IMAGE_SIZE)
    has_edges = overrides.get("edges", is_large)
    if image_recipe.edge_dims and shape and (has_edges or overrides.get("patches")):
        discriminant_count = len(schema.classes or []) - 1
        dims = min(max(image_recipe.edge_dims, discriminant_count), count_edge_features(shape))
        reduction: Any = "pca" if schema.task.is_regression else "lda"
        recipe = replace(
            recipe, edges=has_edges, reduce=reduction, dims=dims, rotate=image_recipe.rotate
        )
        if is_large and not schema.is_mnist:
            recipe.patches = FILTER_COUNT
    elif schema.is_mnist:
        recipe = replace(image_recipe, deskew=True, edge_dims=None)
    recipe = replace(recipe, **overrides)
    return replace(recipe, dims=None, rotate=False) if recipe.reduce == "none" else recipe
