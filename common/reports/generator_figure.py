"""A generator's figure: a row of images for each class, above the training curves."""

from typing import Any

import numpy as np

from common.console import emit_notice
from common.data.dataset import Dataset
from common.nets.generative import GenerativeModel
from common.reports.canvas import create_figure, draw_history, get_class_colors, truncate_label
from common.reports.image_panels import draw_mosaic

COLUMN_COUNT = 16
MAX_ROWS = 40
SINGLE_CLASS_ROWS = 8
CROSS_CLASS_PATH_COUNT = 3  # interpolations from one class to another
MAX_ENCODED_IMAGES = 3000
CELL_SIZE = 0.5  # inches


def draw_generator_figure(
    model: GenerativeModel,
    classes: np.ndarray,
    is_labelled: bool,
    real_data: Dataset | None,
    interpolate: bool,
    seed: int,
) -> Any:
    names, images = make_image_grid(model, classes, interpolate, seed)
    height, width = model.image_shape_[:2]
    row_height = CELL_SIZE * np.clip(height / width, 0.5, 2)
    heights = [len(names) * row_height + 0.5, 3.2]
    reconstruction_result = None
    if real_data and real_data.row_count and (real_data.y is not None or not is_labelled):
        real_data = real_data.take(
            np.random.default_rng(seed).permutation(real_data.row_count)[:MAX_ENCODED_IMAGES]
        )
        reconstruction_result = model.reconstruct(real_data.X, real_data.y if is_labelled else None)
    if reconstruction_result:
        heights.insert(1, 2 * row_height + 0.5)

    figure = create_figure(CELL_SIZE * COLUMN_COUNT + 1.2, sum(heights))
    grid_panel, *reconstruction_panels, history_panel = figure.subfigures(
        len(heights), height_ratios=heights
    )
    subject = "interpolations in the latent space" if interpolate else "samples"
    title = f"{type(model).__name__} {subject}"
    draw_mosaic(
        grid_panel.subplots(), images / model.white_level_, names if is_labelled else [], title
    )
    has_latent_plot = reconstruction_result and model.state_dim == 2
    panels = history_panel.subplots(1, 2 if has_latent_plot else 1, squeeze=False)[0]
    draw_history(panels[0], model.history_, "Training")
    if real_data and reconstruction_result:
        latents, reconstructions = reconstruction_result
        pairs = np.array(
            [
                real_data.X[:COLUMN_COUNT].reshape(reconstructions[:COLUMN_COUNT].shape),
                reconstructions[:COLUMN_COUNT],
            ]
        )
        draw_mosaic(
            reconstruction_panels[0].subplots(),
            pairs / model.white_level_,
            ["real", "decoded"],
            "Reconstructions",
        )
        if has_latent_plot:
            draw_latent_scatter(panels[1], latents, real_data.y)
    return figure


def make_image_grid(
    model: GenerativeModel, classes: np.ndarray, interpolate: bool, seed: int
) -> tuple[list[str], np.ndarray]:
    """Return each row's name, and the images, with shape (rows, COLUMN_COUNT, ...)."""
    if len(classes) > MAX_ROWS:
        emit_notice(
            f"the plot shows {MAX_ROWS} of {len(classes):,} classes: select a subset with `classes`"
        )
    row_labels = classes.repeat(SINGLE_CLASS_ROWS) if len(classes) == 1 else classes[:MAX_ROWS]
    rng = np.random.default_rng(seed)
    if not interpolate:
        images = model.sample(len(row_labels) * COLUMN_COUNT, row_labels.repeat(COLUMN_COUNT), rng)
        return list(map(truncate_label, row_labels)), images.reshape(
            len(row_labels), COLUMN_COUNT, *model.image_shape_
        )
    label_pairs = [(label, label) for label in row_labels]
    if len(classes) > 1 and not model.per_class:
        label_pairs += list(zip(row_labels, np.roll(row_labels, len(row_labels) // 2)))[
            :CROSS_CLASS_PATH_COUNT
        ]
    endpoints = rng.standard_normal((len(label_pairs), 2, model.state_dim))
    names = [
        truncate_label(start_label)
        if start_label == end_label
        else f"{truncate_label(start_label)} to {truncate_label(end_label)}"
        for start_label, end_label in label_pairs
    ]
    return names, np.array(
        [
            model.interpolate(latents, labels, COLUMN_COUNT)
            for latents, labels in zip(endpoints, label_pairs)
        ]
    )


def draw_latent_scatter(axes: Any, latents: np.ndarray, labels: np.ndarray | None) -> None:
    labels = np.zeros(len(latents)) if labels is None else labels
    classes = np.unique(labels)
    for label, color in zip(classes, get_class_colors(len(classes))):
        axes.scatter(*latents[labels == label].T, s=3, color=color, label=truncate_label(label))
    if 1 < len(classes) <= 12:
        axes.legend(
            frameon=False, markerscale=3, fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5)
        )
    axes.set(title="The latent vectors of real images", xlabel="z1", ylabel="z2")
