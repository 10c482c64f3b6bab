"""The panels of a figure that show images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from common.arrays.sparse import densify
from common.data.dataset import Dataset
from common.evaluation.scores import FoldResult
from common.inference.trained_model import TrainedModel
from common.reports.canvas import truncate_label

ROW_COUNT, COLUMN_COUNT = 3, 5
MAX_FILTERS = 48
SAMPLE_SIZE = 2000  # images used to estimate the covariance of pixels and units


def drop_alpha_channel(image: np.ndarray) -> np.ndarray:
    """Return the grey or RGB channels. A second or fourth channel is alpha, and is dropped."""
    image = image.reshape(*image.shape[:2], -1)
    return image[:, :, 0] if image.shape[2] < 3 else image[:, :, :3]


def draw_mosaic(
    axes: Any, cells: np.ndarray, names: Sequence[str], title: str, **style: Any
) -> None:
    """Tile `cells`, of shape (rows, columns, height, width, ...) and with values in [0, 1]."""
    row_count, column_count, height, width = cells.shape[:4]
    tiles = cells.reshape(row_count, column_count, height, width, -1).swapaxes(1, 2)
    mosaic = drop_alpha_channel(tiles.reshape(row_count * height, column_count * width, -1))
    axes.imshow(mosaic.clip(0, 1), **{"cmap": "gray", "vmin": 0, "vmax": 1} | style)
    axes.set_yticks((np.arange(len(names)) + 0.5) * height - 0.5, names)
    axes.tick_params(length=0)
    axes.set(xticks=[], title=title, frame_on=False)


def draw_gallery(panel: Any, data: Dataset, captions: list[str], title: str) -> None:
    """Draw the images of `data` in a grid, with one caption each."""
    panel.suptitle(title)
    X, grid = np.nan_to_num(data.X.astype(float)), panel.subplots(ROW_COUNT, COLUMN_COUNT).ravel()
    black_level = min(0, X.min(initial=0))
    white_level = (
        max(0 if data.schema.has_high_bit_depth else data.schema.white_level or 0, X.max(initial=0))
        or 1
    )
    for axes, pixels, caption in zip(grid, X, captions):
        image = drop_alpha_channel(
            (pixels.reshape(data.schema.image_shape or ()) - black_level)
            / (white_level - black_level)
        )
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set_title(caption, size=8)
    for axes in grid:
        axes.set_axis_off()


def draw_misclassified_images(panel: Any, fold_result: FoldResult, source: Dataset) -> None:
    predictions = fold_result.predictions
    error_indices = np.flatnonzero(fold_result.truth != predictions.values)
    shown_indices = error_indices[np.argsort(-predictions.scores[error_indices].max(axis=1))][
        : ROW_COUNT * COLUMN_COUNT
    ]
    captions = [
        f"{truncate_label(fold_result.truth[index], 11)}\n"
        f"as {truncate_label(predictions.values[index], 9)}"
        for index in shown_indices
    ]
    title = "Most confident errors" if len(shown_indices) else "No errors"
    draw_gallery(panel, source.take(fold_result.row_indices[shown_indices]), captions, title)


def draw_preprocessed_images(panel: Any, trained_model: TrainedModel, new_data: Dataset) -> None:
    shown_data = new_data.take(np.arange(min(new_data.row_count, ROW_COUNT * COLUMN_COUNT)))
    captions = [truncate_label(value, 11) for value in trained_model.predict(shown_data).values]
    draw_gallery(panel, shown_data, captions, "Input images and their predictions")


def compute_pixel_patterns(
    trained_model: TrainedModel, source: Dataset, weights: np.ndarray
) -> np.ndarray:
    """Return a (units, pixels) array for `weights`, of shape (units, features): `weights` itself if
    the features are raw pixels, else each pixel's covariance with each unit's output."""
    recipe = trained_model.preprocessor.recipe
    if not recipe.extracts_features and recipe.reduce == "none":
        return weights
    sample = source.take(np.arange(0, source.row_count, source.row_count // SAMPLE_SIZE + 1))
    responses = densify(trained_model.preprocessor.transform(sample)) @ weights.T
    responses = (responses - responses.mean(axis=0)) / (responses.std(axis=0) + 1e-30)
    return responses.T @ np.nan_to_num(sample.X.astype(np.float32))


def draw_first_weights(
    panel: Any, trained_model: TrainedModel, source: Dataset, weights: np.ndarray
) -> None:
    """Draw a linear model's weights by class, or else those of a network's first layer."""
    filters, shape = weights[:MAX_FILTERS], trained_model.schema.image_shape or ()
    if filters.ndim > 2:
        draw_filters(panel, filters, "First-layer filters")
        return
    patterns = compute_pixel_patterns(trained_model, source, filters)
    is_raw, images = patterns is filters, patterns.reshape(-1, *shape)
    if not trained_model.model.is_linear:
        title = "First-layer weights" if is_raw else "Covariance of pixels with first-layer units"
        draw_filters(panel, images, title)
        return
    labels = trained_model.model.class_labels.tolist()[-len(weights) :]  # two classes have one row
    title = "Covariance of pixels with each output"
    if is_raw:
        title, images = "Weights, smoothed (red raises the score)", smooth_weights(images, source)
    panel.suptitle(title)
    column_count = min(len(images), COLUMN_COUNT)
    grid = panel.subplots(
        min(ROW_COUNT, math.ceil(len(images) / column_count)), column_count, squeeze=False
    )
    for axes, image, label in zip(grid.flat, scale_symmetrically(images), labels or [""]):
        axes.imshow(drop_alpha_channel(image), cmap="RdBu_r", vmin=0, vmax=1)
        axes.set_title(truncate_label(label, 11), size=10)
    for axes in grid.flat:
        axes.set_axis_off()


def smooth_weights(images: np.ndarray, source: Dataset) -> np.ndarray:
    """Return the weight `images` times each pixel's std, blurred. Weights on nearly constant
    pixels, and opposite weights on adjacent ones, are large but hardly affect a score."""
    from scipy.ndimage import gaussian_filter

    std = np.nan_to_num(source.X[:SAMPLE_SIZE].astype(float)).std(axis=0)
    return gaussian_filter(images * std.reshape(images.shape[1:]), 1.0, axes=(1, 2))


def scale_symmetrically(images: np.ndarray) -> np.ndarray:
    """Map each of `images` to [0, 1], with zero at 0.5. The result has a channel axis."""
    images = images.reshape(*images.shape[:3], -1)
    return 0.5 + images / (2 * np.abs(images).max(axis=(1, 2, 3), keepdims=True) + 1e-30)


def draw_filters(panel: Any, filters: np.ndarray, title: str, cmap: str = "RdBu_r") -> None:
    column_count = math.ceil(math.sqrt(1.3 * len(filters)))
    margins = [(0, -len(filters) % column_count), (0, 1), (0, 1), (0, 0)]
    margin_value = 1.0 if cmap == "gray" or filters.shape[3:] >= (3,) else 0.5
    cells = np.pad(scale_symmetrically(filters), margins, constant_values=margin_value)
    draw_mosaic(
        panel.subplots(), cells.reshape(-1, column_count, *cells.shape[1:]), [], title, cmap=cmap
    )


def draw_pixel_importances(
    panel: Any,
    trained_model: TrainedModel,
    source: Dataset,
    fold_result: FoldResult,
    importances: Any,
) -> None:
    """Draw a heat map. Permutation importances are per pixel; impurity importances are per feature,
    and are projected onto the pixels."""
    if fold_result.importances is not None:
        pixel_importances = np.array([importances[name] for name in trained_model.schema.names])
    else:
        feature_importances = np.array(
            [importances[column.name] for column in trained_model.columns]
        )
        pixel_importances = feature_importances @ np.abs(
            compute_pixel_patterns(
                trained_model, source, np.eye(len(feature_importances), dtype="f4")
            )
        )
    axes = panel.subplots()
    axes.imshow(
        pixel_importances.reshape(*(trained_model.schema.image_shape or ())[:2], -1).sum(axis=2),
        cmap="inferno",
    )
    axes.set(title="Pixel importances", xticks=[], yticks=[], frame_on=False)
