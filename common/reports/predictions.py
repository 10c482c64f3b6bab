"""Predictions as CSV: a row for each row that was predicted or scored."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from types import SimpleNamespace
from typing import IO

import numpy as np

from common.console import escape_controls
from common.data.dataset import Dataset
from common.data.series.future import decode_index_columns
from common.errors import InputError
from common.evaluation.scores import FoldResult
from common.parallel.threads import make_slices
from common.tasks.metrics import Predictions

SIGNED_NUMBER_PATTERN = re.compile(r"[-+](\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
Columns = list[tuple[str, np.ndarray]]


def list_prediction_columns(
    predictions: Predictions, data: Dataset, inputs_last: bool = False
) -> Columns:
    passthrough_columns = [
        (name, np.array(cells, object)) for name, cells in data.passthrough_columns.items()
    ]
    detail_columns = list_detail_columns(predictions)
    other_columns = (
        detail_columns + passthrough_columns
        if inputs_last
        else passthrough_columns + detail_columns
    )
    return [("prediction", predictions.values), *other_columns]


def list_forecast_columns(predictions: Predictions, future_rows: Dataset) -> Columns:
    index_columns = decode_index_columns(future_rows).items()
    columns = [
        *index_columns,
        ("prediction", predictions.values),
        *list_detail_columns(predictions),
    ]
    for name, occurrence_count in Counter(name for name, _ in columns).items():
        if occurrence_count > 1:
            raise InputError(
                f"the forecast would have two columns named {name!r}: rename the input column"
            )
    return columns


def list_scored_columns(fold_results: list[FoldResult], source: Dataset) -> Columns:
    """Return the scored rows in the order of the input file."""
    pooled_result = FoldResult.concatenate(fold_results)
    order = np.argsort(pooled_result.row_indices)
    row_indices, predictions = pooled_result.row_indices[order], pooled_result.predictions[order]
    file_indices = (
        row_indices if source.file_row_indices is None else source.file_row_indices[row_indices]
    )
    passthrough_columns = [
        (name, np.array(cells, object)[file_indices])
        for name, cells in source.passthrough_columns.items()
    ]
    label_columns = [("truth", pooled_result.truth[order]), ("prediction", predictions.values)]
    return [
        ("row", file_indices + 1),
        *passthrough_columns,
        *label_columns,
        *list_detail_columns(predictions),
    ]


def list_detail_columns(predictions: Predictions) -> Columns:
    prefix = "p" if predictions.are_probabilities else "score"
    columns = [
        (f"{prefix}_{label}", scores)
        for label, scores in zip(predictions.classes, predictions.scores.T)
    ]
    if predictions.bounds is not None:
        columns += zip(["lower", "upper"], predictions.bounds.T)
    if predictions.reasons is not None and predictions.effects is not None:
        for rank, (reasons, effects) in enumerate(
            zip(predictions.reasons.T, predictions.effects.T), 1
        ):
            columns += [(f"reason_{rank}", reasons), (f"effect_{rank}", effects)]
    return columns


def check_unique_names(names: Iterable[str]) -> None:
    """Raise InputError if `names` has duplicates after formula escaping."""
    for name, occurrence_count in Counter(map(escape_formula, names)).items():
        if occurrence_count > 1:
            raise InputError(
                f"`keep` would give the output two columns named {name!r}: "
                "rename that column in the input, or remove it from `keep`"
            )


def write_columns(file: IO[bytes], columns: Columns) -> None:
    """Write `columns` as UTF-8 CSV. Numbers have full precision, so rounding creates no ties."""
    check_unique_names(name for name, _ in columns)
    escape_cell = (
        (lambda cell: escape_controls(escape_formula(cell))) if file.isatty() else escape_formula
    )

    def format_cells(values: np.ndarray) -> Iterable[str]:
        return (
            values.astype(str).tolist()
            if values.dtype.kind in "biufM"
            else map(escape_cell, values)
        )

    write_rows(file, [[escape_cell(name) for name, _ in columns]])
    for batch in make_slices(len(columns[0][1]), 2**18 // len(columns)):
        write_rows(file, zip(*(format_cells(values[batch]) for _, values in columns)))
    file.flush()


def write_rows(file: IO[bytes], rows: Iterable[Iterable[str]]) -> None:
    # Before Python 3.13, csv quotes a carriage return only if lineterminator contains one.
    # So rows are formatted with CRLF, which is then replaced with LF.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n").writerows(rows)
    text = "".join([line[:-2] + "\n" for line in lines])
    file.write(text.encode(errors="surrogateescape"))  # a file's name may be any bytes


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    text = cell.strip()
    is_formula = text.startswith(("=", "+", "-", "@")) and not SIGNED_NUMBER_PATTERN.fullmatch(text)
    return f"'{cell}" if is_formula or cell.startswith(("\t", "\r")) else cell
