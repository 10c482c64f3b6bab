"""The figure of a classifier or regressor: select the panels that apply to the model and data."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from common.data.dataset import Dataset
from common.evaluation.scores import FoldResult
from common.evaluation.validation import Evaluation
from common.features.images import ImagePreprocessor
from common.reports import image_panels, score_panels
from common.reports.canvas import create_figure, draw_history
from common.reports.contents import Report
from common.reports.dependence_panel import draw_partial_dependence, get_dependence_height
from common.reports.explanations import get_coefficient_name, get_importance_title
from common.reports.forecast_figure import ForecastChart
from common.reports.tree_panel import draw_tree
from common.tasks.metrics import Predictions

Panel = Callable[[Any], None]  # draws on a sub-figure
PANEL_WIDTH, PANEL_HEIGHT = 4.8, 4.2  # of a panel, in inches


def draw_model_figure(
    evaluation: Evaluation,
    report: Report,
    new_data: Dataset | None,
    settings: Sequence[dict] = (),
    forecasts: ForecastChart | None = None,
) -> Any:
    trained_model = evaluation.trained_model
    panels: list[Panel] = []
    if evaluation.source:
        fold_result = FoldResult.concatenate(evaluation.scored)
        panels += iter_score_panels(evaluation, evaluation.source, fold_result)
        panels += iter_model_panels(evaluation, evaluation.source, fold_result, report)
    if isinstance(preprocessor := trained_model.preprocessor, ImagePreprocessor) and (
        (filters := preprocessor.patch_filters) is not None
    ):
        title = "Filters learned from patches"
        panels.append(partial(image_panels.draw_filters, filters=filters, title=title, cmap="gray"))
    if evaluation.ranking:
        panels.append(
            partial(score_panels.draw_search, trials=evaluation.ranking, settings=settings)
        )
    if new_data and new_data.schema.image_shape:
        panels.append(
            partial(
                image_panels.draw_preprocessed_images,
                trained_model=trained_model,
                new_data=new_data,
            )
        )

    column_count = 2 if len(panels) == 4 else max(1, min(len(panels), 3))
    row_count = (len(panels) + column_count - 1) // column_count
    # The other panels span the figure: a forecast above the grid, and the rest below it.
    wide_panels: list[tuple[float, Panel]] = []
    if curves := report.get("partial_dependence"):
        draw_curves = partial(draw_partial_dependence, curves=curves)
        wide_panels.append((get_dependence_height(curves), draw_curves))
    if trained_model.has_rules:
        labels, branches = (
            list(map(str, trained_model.model.class_labels)),
            trained_model.list_branches(),
        )
        wide_panels.append((PANEL_HEIGHT, partial(draw_tree, branches=branches, labels=labels)))
    heights = [forecasts.height] if forecasts else []
    heights += [PANEL_HEIGHT] * row_count + [height for height, _ in wide_panels]
    width = PANEL_WIDTH * max(column_count, 2.3 if wide_panels or forecasts else 1)
    figure = create_figure(width, sum(heights))
    grid = figure.add_gridspec(len(heights), column_count, height_ratios=heights)
    if forecasts:
        forecasts.draw(figure.add_subfigure(grid[0, :]))
    for index, draw in enumerate(panels, column_count if forecasts else 0):
        draw(figure.add_subfigure(grid[divmod(index, column_count)]))
    for index, (_, draw) in enumerate(wide_panels, len(heights) - len(wide_panels)):
        draw(figure.add_subfigure(grid[index, :]))
    return figure


def iter_score_panels(
    evaluation: Evaluation, source: Dataset, fold_result: FoldResult
) -> Iterator[Panel]:
    trained_model, schema = evaluation.trained_model, evaluation.trained_model.schema
    numeric_column_count = (
        len(schema.columns) if schema.is_all_numeric and not schema.is_sparse else None
    )
    panel_arguments: dict[str, Any] = {
        "trained_model": trained_model,
        "source": source,
        "fold_result": fold_result,
    }
    if trained_model.model.task.is_regression:
        if numeric_column_count == 1 and not trained_model.lags:
            yield partial(score_panels.draw_fitted_curve, **panel_arguments)
        yield partial(score_panels.draw_prediction_scatter, fold_result=fold_result)
        return
    if numeric_column_count == 2:
        yield partial(score_panels.draw_decision_regions, **panel_arguments)
    else:
        yield partial(score_panels.draw_confusion_matrix, fold_result=fold_result)
    if (
        trained_model.policy.positive is not None
        and trained_model.policy.positive in fold_result.truth
    ):
        yield partial(score_panels.draw_precision_recall, fold_result=fold_result)
    if fold_result.predictions.are_probabilities:
        uncalibrated_folds = [fold.uncalibrated for fold in evaluation.scored if fold.uncalibrated]
        uncalibrated_predictions = (
            Predictions.concatenate(uncalibrated_folds)
            if len(uncalibrated_folds) == len(evaluation.scored)
            else None
        )
        yield partial(
            score_panels.draw_reliability,
            fold_result=fold_result,
            uncalibrated_predictions=uncalibrated_predictions,
        )
    if schema.image_shape:
        yield partial(
            image_panels.draw_misclassified_images, fold_result=fold_result, source=source
        )


def iter_model_panels(
    evaluation: Evaluation, source: Dataset, fold_result: FoldResult, report: Report
) -> Iterator[Panel]:
    trained_model, importances = evaluation.trained_model, report.get("importances")
    if curves := evaluation.curves or trained_model.findings().curves:
        yield partial(score_panels.draw_learning_curves, curves=curves, report=report)
    elif "history" in report and report.get("solver", {}).get("converged") is None:
        yield lambda panel: draw_history(panel.subplots(), report["history"], "On training rows")
    if trained_model.schema.image_shape:
        if importances:
            yield lambda panel: image_panels.draw_pixel_importances(
                panel, trained_model, source, fold_result, importances
            )
        if (weights := trained_model.model.first_weights()) is not None:
            yield lambda panel: image_panels.draw_first_weights(
                panel, trained_model, source, weights
            )
        return
    if importances and len(importances) > 2 and any(importances.values()):
        title = get_importance_title(report["importance_metric"])
        title = title[0].upper() + title[1:]
        yield lambda panel: score_panels.draw_bars(
            panel, list(importances), list(importances.values()), title
        )
    if coefficients := report.get("coefficients"):
        names, values = (
            list(map(get_coefficient_name, coefficients)),
            [entry["coefficient"] for entry in coefficients],
        )
        yield lambda panel: score_panels.draw_bars(panel, names, values, "Largest coefficients")
