"""The sections of one model's report, as lines and tables of text."""

from collections.abc import Iterator
from typing import Any

from common.data.tables.cells import format_names
from common.reports.contents import Report
from common.reports.explanations import iter_explanation_sections
from common.reports.forecast import describe_naive_forecast, iter_series_lines
from common.reports.formatting import (
    METRIC_NAMES,
    Section,
    TextTable,
    format_percent,
    format_score,
    format_settings,
)

MAX_LISTED_ITEMS = 30  # the maximum number of classes listed; --json lists all
BASELINES = {
    "accuracy": "always the majority class",
    "log_loss": "always the class frequencies",
    "rmse": "always the mean",
}
SPLITS = {
    "shuffled": "shuffled",
    "given": "a separate test set",
    "group": "by {group}, with each group on one side",
    "time": "by {time}, scoring later rows",
}


def list_report_sections(report: Report) -> list[Section]:
    lines = [
        *iter_setting_lines(report),
        *iter_saved_model_lines(report),
        *iter_score_lines(report),
    ]
    sections: list[Section] = [TextTable(lines, "<<", has_header=False), *iter_warnings(report)]
    if "per_class" in report:
        sections.append(make_classes_table(report["per_class"]))
    sections += [*iter_cost_sections(report), *iter_explanation_sections(report)]
    if "search" in report:
        sections.append(make_search_table(report["search"]))
    if "rules" in report:
        data = report["data"]
        is_refitted = data["final_rows"] != data["train_rows"]
        title = [f"The tree refitted on all {data['final_rows']:,} rows, not one that was scored:"]
        sections.append("\n".join(title + report["rules"] if is_refitted else report["rules"]))
    if report.get("lags") and report.keys() & {"rules", "coefficients"}:
        sections.append(
            "With lag features, the model predicts a scaled correction to a smoothed forecast."
        )
    return sections


def make_classes_table(scores_by_label: dict[str, Report]) -> TextTable:
    rows = [
        (label, format_percent(row["precision"]), format_percent(row["recall"]), f"{row['rows']:,}")
        for label, row in scores_by_label.items()
    ]
    if len(rows) > MAX_LISTED_ITEMS:
        rows[MAX_LISTED_ITEMS:] = [("(more with `json`)", "", "", "")]
    return TextTable([("class", "precision", "recall", "rows"), *rows], "<>>>")


def iter_cost_sections(report: Report) -> Iterator[Section]:
    if "threshold_table" not in report:
        return
    yield (
        f"Cost per row: {report['expected_cost']:.4g} at the chosen threshold, "
        f"{report['cost_flagging_all']:.4g} for flagging every row as {report['positive']}, "
        f"and {report['cost_flagging_none']:.4g} for flagging none."
    )
    rows = [
        (
            f"{row['threshold']:.3g}",
            f"{row['flagged_rows']:,} ({row['flagged_fraction']:.0%})",
            format_percent(row["precision"]),
            format_percent(row["recall"]),
            "-" if row["lift"] is None else f"{row['lift']:.2f}",
            f"{row['cost']:.4g}",
            "chosen" if row["threshold"] == report["threshold"] else "",
        )
        for row in report["threshold_table"]
    ]
    header = "threshold", "rows flagged", "precision", "recall", "lift", "cost per row", ""
    yield TextTable([header, *rows], ">>>>>><")


def iter_setting_lines(report: Report) -> Iterator[tuple[str, str]]:
    steps = report["preprocessing"]
    hidden_params = ("categorical", "image_shape")
    visible_params = {
        name: value
        for name, value in report["params"].items()
        if name not in hidden_params and value is not None
    }
    visible_params = {
        name: value
        for name, value in visible_params.items()
        if value is not False and (name, value) != ("shift", 0)
    }
    yield (
        report["model"],
        format_blend(report["weights"]) if "weights" in report else format_settings(visible_params),
    )
    yield "rows", describe_rows(report)
    if "split" in report:
        yield "split", describe_split(report)
    yield from iter_series_lines(report)
    step_flags = {
        "deskewed": steps["deskew"],
        "edges": steps["edges"],
        f"{steps['patches']} learned filters": steps["patches"],
        steps["reduce"].upper(): steps["reduce"] != "none",
        "standardised": steps["standardize"],
        "rotated": steps["rotate"],
    }
    step_names = ", ".join(name for name, is_applied in step_flags.items() if is_applied)
    if "weights" not in report:
        yield "features", f"{report['data']['features']:,} ({step_names or 'as given'})"
    if report.get("log_target"):
        yield "target", "learned as its logarithm"
    if report["calibrated"]:
        yield "probabilities", "calibrated on held-out training rows"
    for layer_index, error in enumerate(report.get("gradient_errors", ())):
        yield f"gradient check, layer {layer_index + 1}", f"relative error {error:.1e}"
    if "history" in report:
        yield "training", describe_training(report)
    yield from iter_threshold_lines(report)


def iter_threshold_lines(report: Report) -> Iterator[tuple[str, str]]:
    if "positive" in report:
        threshold = report["threshold"]
        threshold_text = (
            "" if threshold is None else f", predicted at a score of {threshold:.4g} or more"
        )
        yield "positive class", f"{report['positive']}{threshold_text}"
    if costs := report.get("costs"):
        yield "costs", f"{costs[0]:g} for a false positive, {costs[1]:g} for a false negative"


def iter_saved_model_lines(report: Report) -> Iterator[tuple[str, str]]:
    if "holds" not in report:
        return
    labels = report["labels"]
    target_text = f"one of {join_truncated(list(map(str, labels)))}" if labels else "a number"
    yield "predicts", f"{report['target']}: {target_text}" if report["target"] else target_text
    if "columns" in report:
        yield (
            "needs",
            join_truncated(
                [f"{name} ({type_name})" for name, type_name in report["columns"].items()]
            ),
        )
    else:
        yield "needs", f"images of {' x '.join(map(str, report['image_shape']))}"
    if scores := report["when_trained"]:
        score_texts = [
            f"{METRIC_NAMES[metric]} {format_score(metric, scores[metric])}"
            for metric in METRIC_NAMES
            if metric in scores
        ]
        yield (
            "when trained",
            f"{', '.join(score_texts)} ({scores['rows']:,} rows; {scores['split']} split)",
        )
    else:
        yield "when trained", "no score was kept"
    yield "holds", "; ".join(report["holds"])


def join_truncated(names: list[str]) -> str:
    suffix = f" and {len(names) - MAX_LISTED_ITEMS:,} more" if len(names) > MAX_LISTED_ITEMS else ""
    return ", ".join(names[:MAX_LISTED_ITEMS]) + suffix


def iter_warnings(report: Report) -> Iterator[str]:
    if names := report.get("suspect_columns"):
        yield (
            f"Possible target leakage: {'each of ' * (len(names) > 1)}{format_names(names)} alone "
            "predicts the target almost perfectly. Keep it if it is known at prediction time; "
            "otherwise `drop` it."
        )
    for metric in report.get("loses_to_baseline", ()):
        model_score, baseline = (
            format_score(metric, report[key]) for key in (metric, f"baseline_{metric}")
        )
        yield (
            f"The model loses to its baseline, {BASELINES[metric]}: "
            f"{METRIC_NAMES[metric]} {model_score} against {baseline}."
        )
    metric = "mase" if "naive_mase" in report else "rmse"
    if f"naive_{metric}" in report and report[f"naive_{metric}"] < report[metric]:
        forecast_description = describe_naive_forecast(report)
        yield f"The model loses to the naive forecast, which repeats {forecast_description}."


def format_blend(weights: dict[str, float]) -> str:
    ranked_names = sorted(weights, key=lambda name: -weights[name])
    return " + ".join(f"{weights[name]:.2f} {name}" for name in ranked_names)


def describe_rows(report: Report) -> str:
    train_count, test_count, final_count = (
        report["data"][f"{subset}_rows"] for subset in ("train", "test", "final")
    )
    if report.get("loaded"):
        return f"a saved model of {final_count:,} rows" + (
            f"; {test_count:,} scored" if test_count else ""
        )
    if "cv" in report:
        fold_text = f"{test_count:,} scored in {len(report['cv']['scores'])} folds"
        return (
            f"{fold_text}, each by a model that had not seen it; "
            f"the final model has {final_count:,}"
        )
    row_text = f"{train_count:,} trained on" + (
        f", {test_count:,} others scored" if test_count else ""
    )
    return (
        row_text if final_count == train_count else f"{row_text}; then refitted on {final_count:,}"
    )


def describe_split(report: Report) -> str:
    column_by_split_type = report.get("split_by", {})
    description = "; ".join(
        SPLITS[split_type].format(**column_by_split_type)
        for split_type in column_by_split_type or [report["split"]]
    )
    if report["split"] == "given":
        return description
    duplicate_count = report.get("duplicate_rows")
    duplicate_text = (
        f"; {duplicate_count:,} duplicate row(s), never on both sides" if duplicate_count else ""
    )
    return f"{description} ({report['split_reason']}){duplicate_text}"


def iter_score_lines(report: Report) -> Iterator[tuple[str, str]]:
    for metric, name in METRIC_NAMES.items():
        if metric in report and (metric != "rmsle" or report.get("log_target")):
            reference_labels = {"train": "on training rows", "baseline": BASELINES.get(metric)}
            reference_scores = [
                f"{label} {format_score(metric, report[f'{key}_{metric}'])}"
                for key, label in reference_labels.items()
                if f"{key}_{metric}" in report
            ]
            yield (
                name,
                format_score(metric, report[metric])
                + (f"  ({'; '.join(reference_scores)})" if reference_scores else ""),
            )
    yield from iter_regression_lines(report)
    main_metric = "accuracy" if "accuracy" in report else "rmse"
    if cv := report.get("cv"):
        mean, std = format_score(main_metric, cv["mean"]), format_score(main_metric, cv["spread"])
        yield f"{len(cv['scores'])} folds", f"mean {METRIC_NAMES[main_metric]} {mean} +/- {std}"
    if duplicates := report.get("duplicates"):
        suffix = ""
        if (score := duplicates[f"{main_metric}_without"]) is not None:
            suffix = f"; {METRIC_NAMES[main_metric]} without them "
            suffix += format_score(main_metric, score)
        yield "duplicates", f"{duplicates['rows']:,} scored rows also occur in training{suffix}"
    for metric in "accuracy", "r2":
        if f"oob_{metric}" in report:
            yield (
                f"out-of-bag {METRIC_NAMES[metric]}",
                format_score(metric, report[f"oob_{metric}"]),
            )
    if durations := [f"{name} {value:.2f}" for name, value in report["seconds"].items() if value]:
        yield "seconds", ", ".join(durations)


def iter_regression_lines(report: Report) -> Iterator[tuple[str, str]]:
    if report.get("log_target") and "total_ratio" in report:
        yield "total", f"the predictions sum to {report['total_ratio']:.1%} of the targets"
    if "naive_rmse" in report:
        scores = ", ".join(
            f"{METRIC_NAMES[metric]} {format_score(metric, report[f'naive_{metric}'])}"
            for metric in ("rmse", "mae", "mase")
            if f"naive_{metric}" in report
        )
        yield "naive forecast", f"{scores}  (repeating {describe_naive_forecast(report)})"
    if "interval" in report:
        coverage_text = (
            f", and hold {report['coverage']:.2%} of those scored" if "coverage" in report else ""
        )
        yield "intervals", f"aim at {100 * report['interval']:g}% of the rows{coverage_text}"


def describe_training(report: Report) -> str:
    epoch_text = f"{report['history']['epoch'][-1]:.0f}"
    solver = report.get("solver", {})
    if solver.get("converged") is None:
        text = f"{epoch_text} epochs of {solver.get('name') or report['params']['optimizer']}"
        member_count = report.get("members")
        return (
            f"{text}, for the first of {member_count} averaged networks" if member_count else text
        )
    outcome = "converged in" if solver["converged"] else "DID NOT CONVERGE in"
    return f"{solver['name']}, {outcome} {epoch_text} passes"


def make_search_table(trials: list[dict[str, Any]]) -> TextTable:
    metric = trials[0]["metric"]
    rows = [
        (
            format_settings(trial["params"]),
            format_score(metric, trial["score"]),
            format_score(metric, trial["train_score"]),
        )
        if trial["score"] is not None
        else (format_settings(trial["params"]), "diverged", "")
        for trial in trials
    ]
    return TextTable([("search", METRIC_NAMES[metric], "on training rows"), *rows], "<>>")
