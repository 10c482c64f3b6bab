"""Partial dependence: the mean prediction when one column has the same value v in every row.

    PD_j(v) = the mean over the rows x of f(x with column j set to v)

f is the predicted value, or the probability of a class.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from common.data.dataset import Dataset
from common.data.decoding import decode_column
from common.data.schema import Column, NumberColumn, TextColumn
from common.data.splitting.splitter import Splitter
from common.inference.explanations import is_categorical, summarize_column
from common.inference.trained_model import TrainedModel

MAX_COLUMNS = 6
SAMPLE_ROWS = 400
GRID_QUANTILES = np.linspace(0.02, 0.98, 13)  # the extreme values have too few rows to be reliable

Curve = dict[str, Any]  # an entry of the report's `partial_dependence`


def compute_partial_dependence(
    trained_model: TrainedModel, data: Dataset, importances: Mapping[str, float], seed: int
) -> dict[str, Curve]:
    """Return the curves of the top columns in `importances`, averaged over rows of `data`. Text
    columns are skipped because their values are unordered, and a forecast's time and series columns
    because they select its history."""
    schema, curves = data.schema, dict[str, Curve]()
    excluded_names = trained_model.lags.history.index.names if trained_model.lags else ()
    sample = Splitter(seed).sample(data, SAMPLE_ROWS)
    for name, importance in importances.items() if schema.has_named_features else ():
        if importance <= 0 or len(curves) == MAX_COLUMNS:
            break
        column = schema.columns[j := schema.names.index(name)]
        if isinstance(column, TextColumn) or name in excluded_names:
            continue
        if len(grid := _make_grid(column, data.X[:, j].astype(float), data.w)):
            curves[name] = _compute_curve(trained_model, sample, j, grid)
    return curves


def _make_grid(column: Column, x: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Return values that occur in `x`: the most frequent categories, or quantiles."""
    x, w = x[~np.isnan(x)], w[~np.isnan(x)]
    if not len(x):
        return x
    if is_categorical(column):
        return summarize_column(column, x, w)[0]
    is_mode = x == np.median(x)
    if is_mode.mean() > 0.5 and not is_mode.all():  # such as 0, which would hide the other values
        return np.union1d(x[is_mode], np.quantile(x[~is_mode], GRID_QUANTILES, method="nearest"))
    return np.unique(np.quantile(x, GRID_QUANTILES, method="nearest"))


def _compute_curve(trained_model: TrainedModel, sample: Dataset, j: int, grid: np.ndarray) -> Curve:
    column, X = sample.schema.columns[j], np.tile(sample.X.astype(float), (len(grid), 1))
    X[:, j] = grid.repeat(sample.row_count)
    predictions = trained_model.drop_interval().predict(
        Dataset(X, None, sample.schema, texts=sample.texts)
    )
    f = predictions.to_estimates().reshape(len(grid), sample.row_count, -1)
    PD = np.average(f, axis=1, weights=sample.w)  # (values, outputs)

    # With more than two classes, the main curve is that of the class with the largest range of PD.
    labels = predictions.classes.tolist()
    positive = predictions.positive
    output_index = np.ptp(PD, axis=0).argmax() if positive is None else labels.index(positive)
    if is_categorical(column):
        order = np.argsort(-PD[:, output_index], kind="stable")
        grid, PD = grid[order], PD[order]
    values = decode_column(column, grid)
    is_number = isinstance(column, NumberColumn)
    curve = {
        "type": "category" if is_categorical(column) else "number" if is_number else "date",
        "values": (values if is_number else values.astype(str)).tolist(),
        "mean_prediction": PD[:, output_index].tolist(),
    }
    if isinstance(column, NumberColumn) and column.unit:
        curve["unit"] = column.unit
    if labels:
        curve |= {"class": labels[output_index], "is_probability": predictions.are_probabilities}
    if len(labels) > 2:
        curve["by_class"] = dict(zip(map(str, labels), PD.T.tolist()))
    return curve
