"""Format a report's values, and render its sections as plain text or as HTML."""

from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from common.console import escape_controls

METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "ROC AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "rmsle": "RMSLE",
    "mase": "MASE",
    "r2": "R^2",
}


class TextTable(NamedTuple):
    rows: Sequence[Sequence[str]]
    alignment: str  # a < or a > for each column
    has_header: bool = True


Section = TextTable | str


def render_text(sections: Sequence[Section]) -> str:
    texts = [
        "\n".join(map(escape_controls, section.split("\n")))
        if isinstance(section, str)
        else format_table(section.rows, section.alignment)
        for section in sections
    ]
    return "\n\n".join(filter(None, texts))


def render_html(sections: Sequence[Section]) -> str:
    """Return `sections` as HTML. The classes keep Jupyter from typesetting text between two $."""

    def render_row(row: Sequence[str], alignment: str, tag: str) -> str:
        cells = [
            f'<{tag} style="text-align: {"left" if align == "<" else "right"}">'
            f"{escape(escape_controls(cell))}</{tag}>"
            for cell, align in zip(row, alignment)
        ]
        return f"<tr>{''.join(cells)}</tr>"

    def render_section(section: Section) -> str:
        if isinstance(section, str):
            return f'<p style="white-space: pre-wrap">{escape(render_text([section]))}</p>'
        rows = [
            render_row(row, section.alignment, "th" if section.has_header and not index else "td")
            for index, row in enumerate(section.rows)
        ]
        return f"<table>{''.join(rows)}</table>"

    body = "\n".join(map(render_section, sections))
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def format_value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def format_settings(params: dict[str, Any]) -> str:
    return " ".join(f"{name}={format_value(value)}" for name, value in params.items())


def format_score(metric: str, value: float | None) -> str:
    if value is None or "accuracy" in metric:
        return format_percent(value)
    return f"{value:.6g}" if metric in ("rmse", "mae") else f"{value:.4f}"


def format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.2%}"


def format_table(rows: Sequence[Sequence[str]], alignment: str) -> str:
    """Return `rows` as aligned text. `alignment` has a < or a > for each column."""
    rows = [list(map(escape_controls, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join(
            f"{cell:{align}{width}}" for cell, align, width in zip(row, alignment, widths)
        ).rstrip()
        for row in rows
    )
