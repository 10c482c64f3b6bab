"""Draw the partial dependence of the most important columns."""

import math
from typing import Any

import numpy as np

from common.evaluation.partial_dependence import Curve
from common.reports.canvas import truncate_label
from common.reports.explanations import get_output_name

COLUMN_COUNT, ROW_HEIGHT = 3, 2.9  # the height is in inches
MAX_CLASSES = 6  # with more, each subplot shows only the class whose curve has the largest range


def get_dependence_height(curves: dict[str, Curve]) -> float:
    return 0.3 + ROW_HEIGHT * math.ceil(len(curves) / COLUMN_COUNT)


def draw_partial_dependence(panel: Any, curves: dict[str, Curve]) -> None:
    """Draw one subplot for each column. They share a y axis, so that effects can be compared."""
    shape = math.ceil(len(curves) / COLUMN_COUNT), min(len(curves), COLUMN_COUNT)
    grid = panel.subplots(*shape, sharey=True, squeeze=False)
    for index, (axes, (name, curve)) in enumerate(zip(grid.flat, curves.items())):
        means_by_label = curve.get("by_class", {})
        has_all_classes = 0 < len(means_by_label) <= MAX_CLASSES
        means_by_label = (
            means_by_label if has_all_classes else {curve.get("class"): curve["mean_prediction"]}
        )
        x = _set_x_axis(axes, curve)
        for label, means in means_by_label.items():
            style = "o" if curve["type"] == "category" else ".-"
            axes.plot(x, means, style, label=truncate_label(label, 16))
        if "by_class" in curve and not (has_all_classes and index):
            axes.legend(frameon=False, fontsize=8)
        unit_text = f" ({curve['unit']})" if "unit" in curve else ""
        axes.set_xlabel(truncate_label(name + unit_text, 34))
        axes.grid(axis="y", color="#e5e5e5")
    for axes in grid[:, 0]:
        axes.set_ylabel(truncate_label(f"mean {get_output_name(curve)}", 34))
    for axes in grid.flat[len(curves) :]:
        axes.set_axis_off()
    panel.suptitle("Partial dependence")


def _set_x_axis(axes: Any, curve: Curve) -> np.ndarray:
    """Label the x axis, and return the position of each value of `curve`."""
    if curve["type"] == "number":
        axes.locator_params(axis="x", nbins=5)
        return np.array(curve["values"])
    positions, stride = np.arange(len(curve["values"])), 3 if curve["type"] == "date" else 1
    labels = [truncate_label(value, 18) for value in curve["values"][::stride]]
    style = {"rotation": 30, "ha": "right"} if len("".join(labels)) > 24 else {}
    axes.set_xticks(positions[::stride], labels, size=8, **style)
    axes.margins(x=0.15)
    return positions
