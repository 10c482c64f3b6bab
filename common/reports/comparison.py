"""The ranking of compare.py, as a dictionary, as text and as a chart."""

from dataclasses import asdict
from typing import Any

from common.data.splitting.duplicates import count_duplicate_rows
from common.evaluation.comparison import Comparison
from common.evaluation.costs import summarize_costs
from common.evaluation.leakage import find_suspect_columns
from common.evaluation.scores import compute_baseline_scores, compute_regression_scores
from common.reports.canvas import BLUE, GREY, create_figure
from common.reports.contents import Report, describe_threshold
from common.reports.dependence_panel import draw_partial_dependence, get_dependence_height
from common.reports.explanations import iter_explanation_sections
from common.reports.forecast import count_folds_with_lags, describe_series, iter_series_lines
from common.reports.forecast_figure import ForecastChart
from common.reports.formatting import METRIC_NAMES, Section, TextTable, format_score
from common.reports.text import (
    describe_split,
    format_blend,
    iter_cost_sections,
    iter_regression_lines,
    iter_threshold_lines,
    iter_warnings,
)


def build_comparison_report(comparison: Comparison) -> Report:
    data, fold_results = comparison.data, comparison.results[comparison.choice]
    report = {
        "best": comparison.entries[0].model,
        "used": comparison.choice,
        "metric": comparison.metric,
        "rows": data.row_count,
        "folds": len(comparison.splits),
        "scored_rows": sum(len(test) for _, test in comparison.splits),
        "split": data.split_type,
        "split_by": data.split_by,
        "split_reason": data.split_reason,
        "models": list(map(asdict, comparison.entries)),
        "duplicate_rows": count_duplicate_rows(data),
        "suspect_columns": find_suspect_columns(data),
        **compute_baseline_scores(fold_results, data.schema.task),
    }
    if comparison.trainer.log_target:
        report["log_target"] = True
    if comparison.trainer.interval:
        report["interval"] = comparison.trainer.interval
    if data.schema.series_index:
        report |= describe_series(data) | {"folds_with_lags": count_folds_with_lags(fold_results)}
    if comparison.trainer.costs and (policy := fold_results[0].policy):
        report |= describe_threshold(policy) | summarize_costs(fold_results)
    return report | compute_regression_scores(fold_results)


def list_comparison_sections(report: Report) -> list[Section]:
    metric, best_entry = report["metric"], report["models"][0]
    extra_metrics = [
        name
        for name in ("accuracy", "auc", "rmse")
        if name != metric and name in best_entry["metrics"]
    ]
    titles = [METRIC_NAMES[name] for name in extra_metrics]
    rows = [("model", METRIC_NAMES[metric], "+/-", *titles, "seconds a fold", "")]
    for entry in report["models"]:
        if entry["reason"]:
            rows.append((entry["model"], "-", *[""] * (len(extra_metrics) + 2), entry["reason"]))
            continue
        tie_note = "tied with the best" if entry["ties_with_best"] else ""
        scores = [format_score(metric, entry["score"]), format_score(metric, entry["spread"])]
        scores += [format_score(name, entry["metrics"][name]) for name in extra_metrics]
        worse_metric_text = " and ".join(METRIC_NAMES[name] for name in entry["loses_to_baseline"])
        annotations = [
            "best" if entry is best_entry else tie_note,
            entry["stopped_early"] and "clearly behind, so run on one fold",
            worse_metric_text and f"loses to the baseline in {worse_metric_text}",
        ]
        note_text = "; ".join(filter(None, annotations))
        rows.append((entry["model"], *scores, f"{entry['seconds']:.2f}", note_text))
    heading = f"{report['rows']:,} rows in {report['folds']} folds, {describe_split(report)}"
    if report["scored_rows"] < report["rows"]:
        heading += f"\nThe folds that were run score {report['scored_rows']:,} of the rows."
    if (scored_fold_count := len(best_entry["scores"])) < report["folds"]:
        heading += (
            f"\nOnly {scored_fold_count} of the folds could be scored: the others lack a class."
        )
    blend_lines = [
        f"blend = {format_blend(entry['weights'])}\n"
        for entry in report["models"]
        if entry["weights"]
    ]
    footer = f"{''.join(blend_lines)}`save` and `predict` use: {report['used']}"
    ranking = TextTable(rows, "<" + ">" * (len(extra_metrics) + 3) + "<")
    lines = [
        *iter_series_lines(report),
        *iter_regression_lines(report),
        *iter_threshold_lines(report),
    ]
    selected_entry = next(entry for entry in report["models"] if entry["model"] == report["used"])
    warnings = iter_warnings(
        report
        | selected_entry["metrics"]
        | {"loses_to_baseline": selected_entry["loses_to_baseline"]}
    )
    sections: list[Section] = [heading, ranking, footer]
    sections += [TextTable(lines, "<<", has_header=False)] if lines else []
    return [*sections, *warnings, *iter_cost_sections(report), *iter_explanation_sections(report)]


def draw_comparison(report: Report, forecasts: ForecastChart | None) -> Any:
    """Draw the ranking and, below it, any `forecasts` and partial dependence."""
    entries = [entry for entry in report["models"] if not entry["reason"]]
    heights = [3.6, forecasts.height] if forecasts else [3.6]
    if curves := report.get("partial_dependence"):
        heights.append(get_dependence_height(curves))
    figure = create_figure(9, sum(heights))
    panels = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    if forecasts:
        forecasts.draw(panels[1])
    if curves:
        draw_partial_dependence(panels[-1], curves)
    score_axes, time_axes = panels[0].subplots(1, 2, sharey=True, width_ratios=[2, 1])
    for index, entry in enumerate(entries):
        color = BLUE if entry["ties_with_best"] else GREY
        score_axes.plot(entry["scores"], [index] * len(entry["scores"]), "|", color=color)
        score_axes.plot(entry["score"], index, "o", color=color)
        time_axes.bar_label(
            time_axes.barh(index, entry["seconds"], color=color), fmt="%.2f", padding=2
        )
    score_axes.set_yticks(range(len(entries)), [entry["model"] for entry in entries])
    score_axes.invert_yaxis()
    score_axes.set(xlabel=f"{METRIC_NAMES[report['metric']]}: each fold, and the mean")
    time_axes.set(xlabel="seconds a fold", xmargin=0.2)
    panels[0].suptitle("Blue: the best model, and those that are not significantly worse")
    return figure
