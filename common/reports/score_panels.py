"""The panels of a figure that show scores and learning curves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from common.data.dataset import Dataset
from common.evaluation.fitting import HELD_OUT_CURVE_ROWS, SCORE_SAMPLE_ROWS
from common.evaluation.scores import FoldResult
from common.evaluation.search import Trial
from common.inference.trained_model import TrainedModel
from common.optim.training import History
from common.reports.canvas import (
    BLUE,
    GREY,
    ORANGE,
    get_class_colors,
    set_epoch_axis,
    truncate_label,
)
from common.reports.contents import Report
from common.reports.formatting import METRIC_NAMES, format_score, format_settings, format_value
from common.tasks.metrics import Predictions, compute_confusion_matrix, count_positives_by_threshold

MAX_BARS = 15
MAX_POINTS = 2000
RESOLUTION = 150  # points along each side of the decision regions


def draw_confusion_matrix(panel: Any, fold_result: FoldResult) -> None:
    axes = panel.subplots()
    labels, counts = compute_confusion_matrix(fold_result.truth, fold_result.predictions.values)
    row_fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(row_fractions, cmap="Blues", vmin=0, vmax=1)
    axes.set(title="Confusion matrix", xlabel="predicted", ylabel="true")
    if len(labels) <= 30:
        names = [truncate_label(label, 16) for label in labels]
        axes.set_xticks(range(len(names)), names, rotation=90 if len("".join(names)) > 30 else 0)
        axes.set_yticks(range(len(names)), names)
        for true_index, predicted_index in zip(*np.nonzero(counts)):
            color, font_size = (
                "white" if row_fractions[true_index, predicted_index] > 0.5 else "black",
                min(10, 70 / len(names) + 1),
            )
            axes.text(
                predicted_index,
                true_index,
                counts[true_index, predicted_index],
                ha="center",
                va="center",
                color=color,
                size=font_size,
            )


def draw_precision_recall(panel: Any, fold_result: FoldResult) -> None:
    axes, predictions = panel.subplots(), fold_result.predictions
    is_positive, is_predicted_positive = (
        y == predictions.positive for y in (fold_result.truth, predictions.values)
    )
    _, tps, fps = count_positives_by_threshold(
        is_positive, predictions.get_class_scores(predictions.positive), predictions.w
    )
    precisions = tps / (tps + fps)
    axes.step(
        np.append(0, tps / tps[-1]),
        np.append(precisions[0], precisions),
        color=BLUE,
    )
    axes.axhline(predictions.average(is_positive), color=GREY, linestyle=":", label="chance")
    if is_predicted_positive.any():
        point = (
            predictions[is_positive].average(is_predicted_positive[is_positive]),
            predictions[is_predicted_positive].average(is_positive[is_predicted_positive]),
        )
        axes.plot(*point, "o", color=ORANGE, label="the threshold in use")
    title = f"Precision and recall of {truncate_label(predictions.positive, 20)}"
    axes.set(title=title, xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.legend(frameon=False, loc="best")


def draw_reliability(
    panel: Any, fold_result: FoldResult, uncalibrated_predictions: Predictions | None
) -> None:
    """Draw a reliability diagram: observed frequency against predicted probability."""
    axes, final_predictions = panel.subplots(), fold_result.predictions
    labels = (
        final_predictions.classes
        if final_predictions.positive is None
        else [final_predictions.positive]
    )
    is_true_class, w = (
        np.ravel([fold_result.truth == label for label in labels]),
        np.tile(final_predictions.w, len(labels)),
    )
    bin_count = np.clip(len(fold_result.truth) // 100, 4, 10)  # small bins are too noisy
    curves = {"as reported": (final_predictions, BLUE)}
    if uncalibrated_predictions:
        curves = {
            "before calibration": (uncalibrated_predictions, ORANGE),
            "after": (final_predictions, BLUE),
        }
    for name, (predictions, color) in curves.items():
        probabilities = np.ravel([predictions.get_class_scores(label) for label in labels])
        bin_indices = np.minimum(bin_count * probabilities, bin_count - 1).astype(int)
        bin_weights, predicted_sums, observed_sums = (
            np.bincount(bin_indices, values) for values in (w, w * probabilities, w * is_true_class)
        )
        bin_weights, predicted_sums, observed_sums = (
            bin_weights[bin_weights > 0],
            predicted_sums[bin_weights > 0],
            observed_sums[bin_weights > 0],
        )
        axes.plot(
            predicted_sums / bin_weights,
            observed_sums / bin_weights,
            color=color,
            linewidth=1,
            label=name,
        )
        axes.scatter(
            predicted_sums / bin_weights,
            observed_sums / bin_weights,
            6 + 90 * np.sqrt(bin_weights / w.sum()),
            color=color,
        )
    axes.axline((0, 0), slope=1, color=GREY, linestyle=":")
    axes.set(
        title="Reliability (larger dots hold more rows)", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03)
    )
    axes.set(xlabel="predicted probability", ylabel="observed frequency")
    axes.legend(frameon=False)


def draw_prediction_scatter(panel: Any, fold_result: FoldResult) -> None:
    axes, stride = panel.subplots(), len(fold_result.truth) // (2 * MAX_POINTS) + 1
    axes.scatter(
        fold_result.truth[::stride],
        fold_result.predictions.values[::stride],
        s=8,
        alpha=0.5,
        color=BLUE,
    )
    axes.axline((fold_result.truth.mean(),) * 2, slope=1, color=GREY, linewidth=1)
    axes.set(title="Predicted against true", xlabel="true", ylabel="predicted")


def make_axis_grid(x: np.ndarray, point_count: int) -> np.ndarray:
    low, high = np.nanmin(x), np.nanmax(x)
    margin = (high - low or 1) / 20
    return np.linspace(low - margin, high + margin, point_count)


def sample_points(source: Dataset, fold_result: FoldResult) -> list[tuple[str, Dataset]]:
    """Return named samples of the training rows and of the scored rows."""
    training_indices = np.setdiff1d(np.arange(source.row_count), fold_result.row_indices)
    indices_by_name = {"training": training_indices, "scored": fold_result.row_indices}
    return [
        (name, source.take(row_indices[:: len(row_indices) // MAX_POINTS + 1]))
        for name, row_indices in indices_by_name.items()
        if len(row_indices)
    ]


def draw_decision_regions(
    panel: Any, trained_model: TrainedModel, source: Dataset, fold_result: FoldResult
) -> None:
    axes, classes = panel.subplots(), np.union1d(trained_model.model.class_labels, source.labels)
    x_grid, y_grid = (make_axis_grid(x.astype(float), RESOLUTION) for x in source.X.T)
    grid = np.stack(np.meshgrid(x_grid, y_grid), axis=2).reshape(-1, 2)
    y_pred = trained_model.predict(replace(source, X=grid)).values
    colors = get_class_colors(len(classes))
    regions = colors[np.searchsorted(classes, y_pred)].reshape(RESOLUTION, RESOLUTION, -1)
    extent = (*x_grid[[0, -1]], *y_grid[[0, -1]])
    axes.imshow(regions, origin="lower", extent=extent, aspect="auto", alpha=0.25)
    for name, sample in sample_points(source, fold_result):
        edge_color = "black" if name == "scored" else "none"
        fill_colors = colors[np.searchsorted(classes, sample.labels)]
        axes.scatter(*sample.X.T, s=16, c=fill_colors, edgecolors=edge_color, linewidths=0.6)
    for label, color in list(zip(classes, colors))[:10]:
        axes.scatter([], [], s=16, color=color, label=truncate_label(label))
    x_name, y_name = map(truncate_label, trained_model.schema.names)
    axes.set(title="Decision regions (scored rows are outlined)", xlabel=x_name, ylabel=y_name)
    axes.legend(fontsize=8)


def draw_fitted_curve(
    panel: Any, trained_model: TrainedModel, source: Dataset, fold_result: FoldResult
) -> None:
    axes, x = panel.subplots(), make_axis_grid(source.X[:, 0].astype(float), 500)
    for name, sample in sample_points(source, fold_result):
        axes.scatter(
            sample.X[:, 0], sample.y, s=10, color=BLUE if name == "scored" else GREY, label=name
        )
    axes.plot(
        x, trained_model.predict(replace(source, X=x[:, None])).values, color=ORANGE, label="model"
    )
    axes.set(title="The fitted curve", xlabel=truncate_label(trained_model.schema.names[0]))
    axes.set(ylabel=truncate_label(trained_model.schema.target or "target"))
    axes.legend(frameon=False)


def draw_learning_curves(panel: Any, curves: History, report: Report) -> None:
    """Draw one subplot for each metric in `curves`. The labels identify the network and the rows
    that were scored, because a curve's last value may differ from the score in `report`."""
    metrics = list(dict.fromkeys(name.partition(" ")[2] for name in curves if name != "epoch"))
    axes_list = panel.subplots(len(metrics), sharex=True, squeeze=False)[:, 0]
    marker = "." if len(curves["epoch"]) < 20 else ""
    lines = [
        ("training", BLUE, report["data"]["train_rows"], SCORE_SAMPLE_ROWS),
        ("held-out", ORANGE, report["data"]["test_rows"], HELD_OUT_CURVE_ROWS),
    ]
    for axes, metric in zip(axes_list, metrics):
        for name, color, row_count, max_count in lines:
            label = name if row_count <= max_count else f"{name} (a sample of {max_count:,})"
            values = curves[f"{name} {metric}"]
            axes.plot(curves["epoch"], values, color=color, label=label, marker=marker)
        if metric in report:
            label = f"reported: {format_score(metric, report[metric])}"
            line = axes.axhline(report[metric], color=GREY, linestyle=":", label=label)
            axes.legend(handles=[line], frameon=False)
        axes.set(ylabel=metric)
    subjects = [f"one of {report['members']} networks"] if "members" in report else []
    subjects += ["the last fold"] if "cv" in report else []
    axes_list[0].set(title="Learning curves" + (f" ({', '.join(subjects)})" if subjects else ""))
    axes_list[0].legend(frameon=False)
    set_epoch_axis(axes_list[-1])


def draw_bars(panel: Any, names: Sequence[str], values: Sequence[float], title: str) -> None:
    axes, positions = panel.subplots(), range(min(len(names), MAX_BARS))
    axes.bar_label(
        axes.barh(positions, values[:MAX_BARS], color=BLUE), fmt="%.3g", padding=2, size=8
    )
    axes.set_yticks(positions, [truncate_label(name, 28) for name in names[:MAX_BARS]], size=9)
    axes.invert_yaxis()
    axes.margins(x=0.25)
    axes.set(xticks=[])
    panel.suptitle(title)


def draw_search(panel: Any, trials: list[Trial], settings: Sequence[dict]) -> None:
    """Plot the score against the first searched parameter, with one line for each combination of
    the others."""
    axes, (param_name, *other_param_names) = panel.subplots(), list(trials[0].params)
    values = list(dict.fromkeys(params[param_name] for params in settings))
    trials_by_line: dict[str, list[Trial]] = {}
    for trial in trials:  # best first, so truncation keeps the best lines
        trials_by_line.setdefault(
            format_settings({name: trial.params[name] for name in other_param_names}), []
        ).append(trial)
    for (name, line_trials), color in zip(list(trials_by_line.items())[:4], get_class_colors(4)):
        line_trials.sort(key=lambda trial: values.index(trial.params[param_name]))
        positions = [values.index(trial.params[param_name]) for trial in line_trials]
        validation_scores, training_scores = np.array(
            [[trial.score, trial.train_score] for trial in line_trials], float
        ).T
        axes.plot(
            positions, validation_scores, "o-", color=color, label=f"validation {name}".strip()
        )
        axes.plot(positions, training_scores, ".--", color=color, label=f"training {name}".strip())
    axes.set_xticks(range(len(values)), [format_value(value) for value in values])
    axes.set(title="The search", xlabel=param_name, ylabel=METRIC_NAMES[trials[0].metric])
    axes.legend(frameon=False, fontsize=8)
