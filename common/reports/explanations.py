"""The sections of a report that explain a model: importances, partial dependence, coefficients."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from common.evaluation.partial_dependence import Curve
from common.reports.contents import Report
from common.reports.formatting import METRIC_NAMES, Section, TextTable

MAX_FEATURES = 10
MAX_POINTS = 5  # of a curve, in its line of text


def iter_explanation_sections(report: Report) -> Iterator[Section]:
    if "importances" in report:
        yield _make_importances_table(report)
    if curves := report.get("partial_dependence"):
        yield _make_partial_dependence_table(curves)
    if "coefficients" in report:
        yield _make_coefficients_table(report["coefficients"][:MAX_FEATURES])
        if report["preprocessing"]["reduce"] == "none":
            yield "A number's coefficient is per standard deviation. Each category has its own."


def get_importance_title(metric: str) -> str:
    if metric == "impurity":
        return "fraction of the impurity decrease"
    change = "increase" if metric == "log_loss" else "decrease"
    return f"{change} in {METRIC_NAMES[metric]} when shuffled"


def get_coefficient_name(entry: dict[str, Any]) -> str:
    shows_class = "class" in entry and "odds_ratio" not in entry
    return f"{entry['feature']} -> {entry['class']}" if shows_class else entry["feature"]


def get_output_name(curve: Curve) -> str:
    """Return the name of the quantity that the partial dependence `curve` averages."""
    if "class" not in curve:
        return "prediction"
    output = "probability" if curve["is_probability"] else "score"
    return output if "by_class" in curve else f"{output} of {curve['class']}"


def _make_importances_table(report: Report) -> Section:
    rows = [(name, f"{value:.3f}") for name, value in report["importances"].items() if value]
    if not rows:
        return "No single column changes the score when it is shuffled."
    header = "feature", get_importance_title(report["importance_metric"])
    return TextTable([header, *rows[:MAX_FEATURES]], "<>")


def _make_partial_dependence_table(curves: dict[str, Curve]) -> TextTable:
    output_name = get_output_name(next(iter(curves.values())))
    rows = [(name, _format_curve(curve)) for name, curve in curves.items()]
    return TextTable([("partial dependence", f"value: mean {output_name}"), *rows], "<<")


def _format_curve(curve: Curve) -> str:
    """Return up to MAX_POINTS evenly spaced points of `curve`, including both ends."""
    point_count, points = len(curve["values"]), []
    for index in np.linspace(0, point_count - 1, min(point_count, MAX_POINTS)).round().astype(int):
        value, mean = curve["values"][index], curve["mean_prediction"][index]
        value_text = value if isinstance(value, str) else _format_number(value, 6)
        mean_text = f"{mean:.1%}" if curve.get("is_probability") else _format_number(mean, 4)
        points.append(f"{value_text} {curve.get('unit', '')}".rstrip() + f": {mean_text}")
    return (f"for {curve['class']}, " if "by_class" in curve else "") + "; ".join(points)


def _format_number(value: float, digit_count: int) -> str:
    """Format `value` with `digit_count` significant digits, or its whole integer part if longer."""
    return f"{value:,.0f}" if 10**digit_count <= abs(value) < 1e15 else f"{value:,.{digit_count}g}"


def _make_coefficients_table(coefficients: list[dict[str, Any]]) -> TextTable:
    if "odds_ratio" in coefficients[0]:
        heading = f"odds ratio for {coefficients[0]['class']}"
        values = [f"{entry['odds_ratio']:.3g}" for entry in coefficients]
    else:
        heading, values = "coefficient", [f"{entry['coefficient']:+.4g}" for entry in coefficients]
    names = map(get_coefficient_name, coefficients)
    return TextTable([("feature", heading), *zip(names, values)], "<>")
