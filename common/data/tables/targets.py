"""Parse a table's target column and its sample weights."""

import numpy as np

from common.console import emit_notice
from common.data.tables.cells import LABEL_NA_VALUES, quote
from common.data.tables.columns.base import get_na_values
from common.data.tables.columns.categories import merge_spellings
from common.data.tables.parser import TableParser
from common.errors import InputError
from common.tasks.labels import RawTargets
from common.tasks.task import Task

MAX_SMALL_COUNT = 10


def parse_targets(
    parser: TableParser, index: int, task: Task, classes: list | None = None
) -> RawTargets:
    """Return the targets in column `index`. A regression target must have been parsed as a
    numeric column. `classes` are the training labels, if this is test data."""
    if task.is_regression:
        return RawTargets.from_array(parser.table.describe_column(index), parser.get_values(index))
    cells = parser.table.get_strings(index)
    na_values = set(get_na_values(parser.options, LABEL_NA_VALUES)) - set(classes or ())
    if markers := [value for value in cells.values if value in na_values and value.isalpha()]:
        emit_notice(
            f"{cells.title}: {quote(markers[0])} is treated as missing; "
            "`missing=''` keeps it as a class"
        )
    training_labels = [str(label).strip() for label in classes or []]
    cells = merge_spellings(cells.mask_values(na_values), parser.options.case, training_labels)
    return RawTargets(cells.title, cells.values, cells.codes)


def parse_weights(parser: TableParser, index: int, targets: RawTargets) -> np.ndarray:
    """Return the scaled sample weights in column `index`, validating the rows with a target."""
    weights, has_target = parser.get_values(index).astype(float), targets.codes >= 0
    title = parser.table.describe_column(index)
    if (is_invalid := has_target & ~(weights >= 0)).any():
        error_description = "missing" if np.isnan(weights[is_invalid][0]) else "negative"
        line_number = parser.table.line_numbers[int(is_invalid.argmax())]
        raise InputError(
            f"{title}, line {line_number}: the weight is {error_description}; expected zero or more"
        )
    if not len(positive_weights := weights[has_target & (weights > 0)]):
        raise InputError(f"{title}: the weights are all zero; expected a positive weight")
    return weights / compute_weight_scale(positive_weights)


def compute_weight_scale(weights: np.ndarray) -> float:
    """Return the divisor of the positive `weights`: 1 for row counts, or the mean for relative
    weights such as a survey's, which as counts would make every model overconfident.

    The divisor varies continuously with the fraction of small integers, so that no single weight
    determines it.
    """
    count_fraction = np.mean((weights <= MAX_SMALL_COUNT) & (weights % 1 == 0))
    return float(weights.mean() ** np.interp(count_fraction, [0.1, 0.3], [1, 0]))
