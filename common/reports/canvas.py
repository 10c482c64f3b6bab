"""Figure helpers. matplotlib is slow to import, so it is imported only when a figure is created."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from common.console import emit_notice, escape_controls

FIGURE_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
SOFTWARE = "handml"  # written into each PNG
BLUE, ORANGE, GREY = "#1f77b4", "#ff7f0e", "#999999"


def create_figure(width: float, height: float) -> Any:
    """Return a headless figure, sized in inches, that renders text literally, even `$x^$`."""
    import matplotlib

    from common.reports.inline_figure import InlineFigure

    matplotlib.rcParams.update(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    )
    return InlineFigure(figsize=(width, height), layout="constrained")


def write_figure(figure: Any, file: IO[bytes], suffix: str) -> None:
    file_format = suffix[1:].lower()
    metadata = {"Software": SOFTWARE} if file_format == "png" else None
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        figure.savefig(file, format=file_format, dpi=120, metadata=metadata)
    if any("missing from" in str(warning.message) for warning in caught_warnings):
        emit_notice(
            "the plot's font lacks glyphs for some label characters, which are drawn as boxes"
        )


def is_generated_image(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return f"tEXtSoftware\0{SOFTWARE}".encode() in file.read(200)
    except OSError:
        return False


def draw_history(axes: Any, history: Mapping[str, Sequence[float]], title: str) -> None:
    for name, values in history.items():
        if name != "epoch":
            axes.plot(history["epoch"], values, label=name, marker="." if len(values) < 10 else "")
    axes.set(title=title)
    set_epoch_axis(axes)
    axes.legend(frameon=False)


def set_epoch_axis(axes: Any) -> None:
    axes.set(xlabel="epoch")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)


def get_class_colors(class_count: int) -> np.ndarray:
    """Return `class_count` RGB colours, with shape (class_count, 3)."""
    from matplotlib import colormaps

    palette: Any = colormaps["tab10" if class_count <= 10 else "tab20"]
    return np.resize(palette.colors, (class_count, 3))


def truncate_label(label: Any, max_length: int = 25) -> str:
    text = escape_controls(label)
    return text if len(text) <= max_length else text[: max_length - 3] + "..."
