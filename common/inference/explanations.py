"""Per-row explanations. A column's effect is the prediction f minus its mean over that column:

    effect_j(x) = f(x) - sum of probability_k * f(x with column j set to v_k)

The v_k are background values from the training set. For a numeric column, they are the means of its
four quartile bins. Their mean is then the column's, so a linear model's effect is its coefficient
times x_j - mean. For a classifier, f is the log-odds of a class, because probabilities saturate
near 0 and 1, which would give the most extreme rows the smallest effects.

For a forecast, the time and series columns select the history, so they form one reason. Its effect
is the residual: f(x), minus the mean training target, minus the other columns' effects.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from common.data.dataset import Dataset
from common.data.schema import CategoryColumn, Column, DateColumn, NumberColumn, TextColumn
from common.data.series.history import History
from common.data.tables.cells import format_cell
from common.models.serializable import Serializable
from common.parallel.threads import BLOCK_CELLS, make_slices
from common.tasks.metrics import Predictions

QUANTILE_COUNT, CATEGORY_COUNT = 4, 8  # background values of a number or date, and of a category
PROBE_ROWS = 50
MIN_PROBABILITY = 1e-12  # keeps the log-odds of a pure leaf finite
EFFECT_TOLERANCE = 0.05  # the allowed approximation error, as a fraction of the largest effect

Predict = Callable[[Dataset], Predictions]
WeightedValues = tuple[np.ndarray, np.ndarray]  # one column's values and their weights


@dataclass(eq=False)
class BackgroundDistribution(Serializable, tag="typical"):
    values: np.ndarray  # (columns, CATEGORY_COUNT)
    probabilities: np.ndarray  # the same shape; zero-padded if a column has fewer values

    @classmethod
    def fit(cls, data: Dataset) -> Self:
        values, probabilities = np.zeros((2, data.X.shape[1], CATEGORY_COUNT))
        for j, column in enumerate(data.schema.columns):
            v, weights = summarize_column(column, data.X[:, j].astype(float), data.w)
            values[j, : len(v)], probabilities[j, : len(v)] = v, weights / weights.sum()
        return cls(values, probabilities)

    def list_columns(self) -> list[WeightedValues]:
        return [
            (v[probabilities > 0], probabilities[probabilities > 0])
            for v, probabilities in zip(self.values, self.probabilities)
        ]

    def compress_values(self, predict: Predict, template: Dataset) -> list[WeightedValues]:
        """Return each column's background values, merged into two bins or one where f is nearly
        linear, which saves predictions. That is tested on synthetic rows, so that no row of a batch
        affects another."""
        rng, full_background = np.random.default_rng(0), self.list_columns()
        X = np.column_stack(
            [rng.choice(v, PROBE_ROWS, p=probabilities) for v, probabilities in full_background]
        )
        exact_effects, selected_background = (
            compute_effects(predict, replace(template, X=X), full_background),
            full_background,
        )
        for bin_count in 2, 1:
            merged_background = [
                merge_quantiles(*values, bin_count) if _is_continuous(column) else values
                for column, values in zip(template.schema.columns, full_background)
            ]
            errors = np.abs(
                compute_effects(predict, replace(template, X=X), merged_background) - exact_effects
            ).mean(axis=0)
            is_accurate = errors <= EFFECT_TOLERANCE * np.abs(exact_effects).mean(axis=0).max()
            selected_background = [
                merged_values if is_close else current_values
                for is_close, merged_values, current_values in zip(
                    is_accurate, merged_background, selected_background
                )
            ]
        return selected_background


def _is_continuous(column: Column) -> bool:
    """Return False for a series key, whose mean would be an unseen category."""
    return isinstance(column, NumberColumn) and not column.categories


def is_categorical(column: Column) -> bool:
    return not _is_continuous(column) and not isinstance(column, DateColumn | TextColumn)


def merge_quantiles(values: np.ndarray, weights: np.ndarray, bin_count: int) -> WeightedValues:
    """Return the means and total weights of `bin_count` equal-weight bins of the sorted
    `values`."""
    midpoint_quantiles = (weights.cumsum() - weights / 2) / weights.sum()
    bin_indices = np.unique((bin_count * midpoint_quantiles).astype(int), return_inverse=True)[1]
    bin_weights = np.bincount(bin_indices, weights)
    return np.bincount(bin_indices, weights * values) / bin_weights, bin_weights


def summarize_column(column: Column, x: np.ndarray, w: np.ndarray) -> WeightedValues:
    """Return the background values of `x` and their weights. For free text, the one value is
    NaN."""
    x, w = x[~np.isnan(x)], w[~np.isnan(x)]
    if isinstance(column, TextColumn) or not len(x):
        return np.full(1, np.nan), np.ones(1)
    unique_values, value_indices = np.unique(x, return_inverse=True)
    weights = np.bincount(value_indices, w)
    if is_categorical(column):
        top_indices = np.argsort(-weights, kind="stable")[:CATEGORY_COUNT]
        return unique_values[top_indices], weights[top_indices]
    return (
        (unique_values, weights)
        if len(unique_values) <= QUANTILE_COUNT
        else merge_quantiles(unique_values, weights, QUANTILE_COUNT)
    )


def compute_log_odds(predictions: Predictions, labels: np.ndarray) -> np.ndarray:
    """Return each row's log(p / (1 - p)) for its entry of `labels`, or its uncalibrated score."""
    p = predictions.get_label_probabilities(labels).astype(float)
    if not predictions.are_probabilities:
        return p
    # Summing the other classes keeps the precision that 1 - p would lose.
    complement = (predictions.scores * (predictions.classes != labels[:, None])).sum(1, dtype=float)
    return np.log((p + MIN_PROBABILITY) / (complement + MIN_PROBABILITY))


def compute_effects(
    predict: Predict, data: Dataset, background: list[WeightedValues]
) -> np.ndarray:
    """Return (rows, columns) effects on the predicted value, or on the log-odds of the positive
    or else the predicted class."""
    X, reference_predictions = data.X.astype(float), predict(data)
    explained_labels = (
        reference_predictions.values
        if reference_predictions.positive is None
        else np.full(data.row_count, reference_predictions.positive)
    )

    def select_output(predictions: Predictions, row_indices: np.ndarray) -> np.ndarray:
        if not len(reference_predictions.classes):
            return predictions.values
        return compute_log_odds(predictions, explained_labels[row_indices])

    f_x, effects = (
        select_output(reference_predictions, np.arange(data.row_count)),
        np.zeros(X.shape),
    )
    substitutions = [
        (j, v, probability)
        for j, values in enumerate(background)
        for v, probability in zip(*values)
    ]
    for batch in make_slices(len(substitutions), 4 * BLOCK_CELLS // X.size):
        j, v, probability = map(np.array, zip(*substitutions[batch]))
        substitution_indices, row_indices = np.nonzero(v[:, None] != X[:, j].T)
        X_substituted = X[row_indices]
        X_substituted[np.arange(len(row_indices)), j[substitution_indices]] = v[
            substitution_indices
        ]
        differences = f_x[row_indices] - select_output(
            predict(replace(data, X=X_substituted)), row_indices
        )
        np.add.at(
            effects,
            (row_indices, j[substitution_indices]),
            probability[substitution_indices] * differences,
        )
    return effects


def compute_reasons(
    predict: Predict,
    background: list[WeightedValues],
    data: Dataset,
    reason_count: int,
    history: History | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return two (rows, reason_count) arrays: reasons such as plan=basic, and their effects,
    largest first."""
    data = Dataset(data.X, None, data.schema, texts=data.texts)
    reason_count, background_values = min(reason_count, data.X.shape[1]), list(background)
    index_column_indices = (
        list(map(data.schema.names.index, history.index.names)) if history else []
    )
    for j in index_column_indices:
        background_values[j] = np.empty(0), np.empty(0)
    reason_texts, top_effects = (
        np.empty((data.row_count, reason_count), object),
        np.empty((data.row_count, reason_count)),
    )
    for batch in make_slices(data.row_count, BLOCK_CELLS // data.X.shape[1]):
        batch_data = replace(data, X=data.X[batch])
        effects = compute_effects(predict, batch_data, background_values)
        if history:
            total_effects = predict(batch_data).values - np.nanmean(history.y)
            effects[:, index_column_indices[0]] = total_effects - effects.sum(axis=1)
        top_column_indices = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :reason_count]
        top_effects[batch] = np.take_along_axis(effects, top_column_indices, axis=1)
        for row_index, column_indices in enumerate(top_column_indices.tolist(), batch.start):
            reason_texts[row_index] = [
                "history" if j in index_column_indices else format_reason(data, row_index, j)
                for j in column_indices
            ]
    return np.where(top_effects == 0, "", reason_texts), top_effects


def format_reason(data: Dataset, row_index: int, column_index: int) -> str:
    cell = data.X[row_index, column_index]
    match column := data.schema.columns[column_index]:
        case _ if cell != cell:
            value_text = "(missing)"
        case CategoryColumn():
            value_text = column.values[int(cell)]
        case TextColumn():
            value_text = data.texts[column_index].documents[int(cell)]
        case DateColumn():
            value_text = str(np.datetime64(round(float(cell)), "s")).removesuffix("T00:00:00")
        case _:
            value_text = format_cell(cell)
    return f"{column.name}={value_text}"
