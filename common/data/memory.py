"""Read rows that are held in memory: a frame, records, an array or a sparse matrix."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from common.arrays.frames import as_frame, is_missing
from common.arrays.sparse import is_sparse
from common.data.dataset import Dataset, ReadOptions, attach_targets, reject_read_options
from common.data.formats.arrays import read_arrays_with_schema, read_training_arrays
from common.data.schema import Schema, make_numbered_columns
from common.data.tables.fields import Field
from common.data.tables.layout import make_unique_names
from common.data.tables.matching import read_table_with_schema
from common.data.tables.readers.frame import FrameSource
from common.data.tables.readers.frame_fields import read_target_field
from common.data.tables.row_dependence import PredictionSource
from common.data.tables.training import read_training_table
from common.errors import InputError
from common.models.inputs import as_csr, check_finite
from common.tasks.labels import RawTargets, infer_label_type
from common.tasks.task import Task

ARRAY = Path("the array")  # its name in messages


@dataclass
class LabelledRows:
    """Features and their separate targets, which are matched by position."""

    X: Any
    y: Any

    def __post_init__(self) -> None:
        if self.X is None or isinstance(self.X, str | PathLike) or isinstance(self.y, str):
            raise InputError(
                f"y needs in-memory X and array-like targets, not {type(self.X).__name__} and "
                f"{type(self.y).__name__}: to name a column, use `target`"
            )
        X_index, y_index = (getattr(item, "index", None) for item in (self.X, self.y))
        if all(hasattr(index, "equals") for index in (X_index, y_index)) and _is_permutation(
            X_index, y_index
        ):
            raise InputError(
                "X and y have the same index labels in different orders: pass y.loc[X.index] to "
                "match them by label, or y.to_numpy() to match them by position"
            )

    @property
    def is_table(self) -> bool:
        return not is_sparse(self.X) and getattr(self.X, "ndim", 2) <= 2

    def read_target(self, row_count: int) -> Field:
        target = read_target_field(self.y)
        if len(target.values) != row_count:
            raise InputError(f"X has {row_count:,} rows, but y has {len(target.values):,}")
        return target

    def to_table(self, schema: Schema | None) -> FrameSource:
        """Return X with y inserted as a column. It has the name and position of the target in
        `schema`, if there is one, and is otherwise the last column."""
        table = FrameSource.from_rows(self.X, schema)
        target = self.read_target(len(table.fields[0].values) if table.fields else 0)
        names = make_unique_names([field.name for field in [*table.index, *table.fields]])
        target_name = " ".join(((schema and schema.target) or target.name).split())
        if not target_name:
            target_name = make_unique_names([*names, "(target)"])[-1]
        if table.has_names and target_name in names:
            raise InputError(
                f"X contains the target column {target_name!r}: drop it from X, or rename y"
            )
        fields, file_columns = list(table.fields), (schema and schema.file_columns) or []
        # Counting from the end allows for a frame's index, which precedes `fields`.
        trailing_column_count = (
            file_columns[::-1].index(target_name) if target_name in file_columns else 0
        )
        fields.insert(
            max(0, len(fields) - trailing_column_count), replace(target, name=target_name)
        )
        return replace(table, fields=fields)

    def to_label_array(self) -> np.ndarray:
        """Return y as numbers, booleans or strings, with NaN or "" for a missing target."""
        y = self.read_target(self.X.shape[0]).values
        if y.dtype != object:
            return y
        missing_value = "" if any(isinstance(label, str) for label in y) else np.nan
        return np.array([missing_value if is_missing(label) else label for label in y])


def _is_permutation(first_index: Any, second_index: Any) -> bool:
    """Return True if `first_index` and `second_index` have the same labels in different orders."""
    return (
        len(first_index) == len(second_index)
        and not first_index.equals(second_index)
        and set(first_index) == set(second_index)
    )


@dataclass
class MemorySource:
    """The in-memory counterpart of `Source`."""

    rows: Any  # LabelledRows, or rows that include any target column
    options: ReadOptions

    def read_training(self, task: Task, prediction_source: PredictionSource | None) -> Dataset:
        rows, options = self.rows, self.options
        if not isinstance(rows, LabelledRows):
            table = FrameSource.from_rows(rows)
            return read_training_table(table, options, task, prediction_source)
        if options.target is not None:
            raise InputError(f"`target` {options.target!r} and y both give the targets: omit one")
        if rows.is_table:
            table = rows.to_table(None)
            options = replace(options, target=table.fields[-1].name if table.has_names else "-1")
            return read_training_table(table, options, task, prediction_source)
        reject_read_options(options, "images or a sparse matrix")
        y = rows.to_label_array()
        if is_sparse(rows.X):
            schema = Schema(make_numbered_columns(rows.X.shape[1]), is_sparse=True)
            data = _attach_labels(_read_sparse(rows.X, schema), y, task)
        else:
            data = read_training_arrays(ARRAY, {"x": np.asarray(rows.X), "y": y}, task, False)
        data.schema.label_type = None if task.is_regression else infer_label_type(y)
        return data

    def read_with_schema(
        self, schema: Schema, labelled: bool, keep: tuple[str, ...] = ()
    ) -> Dataset:
        """Return the columns of the training `schema`, with targets if `labelled`."""
        rows, options = self.rows, self.options
        if isinstance(rows, LabelledRows):
            if rows.is_table and schema.file_columns:
                table = rows.to_table(schema)
                # Without names or the excluded columns, the table has no position for y.
                has_only_features = (
                    len(table.fields) == len(schema.columns) + 1 < len(schema.file_columns)
                )
                if (table.has_names and schema.header) or not has_only_features:
                    return read_table_with_schema(table, schema, options, True, keep)
            data = replace(self, rows=rows.X).read_with_schema(schema, False)
            return _attach_labels(data, replace(rows, X=data.X).to_label_array(), schema.task)
        if not labelled and is_sparse(rows):
            return _read_sparse(rows, schema)
        if not labelled and (array := _as_feature_array(rows, schema)) is not None:
            return read_arrays_with_schema(ARRAY, {"x": array}, schema, False)
        table = FrameSource.from_rows(rows, schema)
        return read_table_with_schema(table, schema, options, labelled, keep)


def _attach_labels(data: Dataset, y: np.ndarray, task: Task) -> Dataset:
    return attach_targets(data, RawTargets.from_array("y", y), task)


def _read_sparse(X: Any, schema: Schema) -> Dataset:
    if not schema.is_all_numeric or X.shape[1] != len(schema.columns):
        raise InputError(
            f"sparse input has {X.shape[1]:,} numeric columns; expected the "
            f"{len(schema.columns):,} columns of the training data"
        )
    return Dataset(check_finite(as_csr(X)) if schema.is_sparse else as_csr(X), None, schema)


def _as_feature_array(rows: Any, schema: Schema) -> np.ndarray | None:
    """Return `rows` as an array of the features of `schema`, or None if they need parsing."""
    if hasattr(rows, "keys") or not schema.is_all_numeric or as_frame(rows) is not None:
        return None
    try:
        array = np.asarray(rows)
    except ValueError:
        raise InputError(
            f"the rows differ in length: expected {len(schema.columns):,} values in each"
        ) from None
    # A table's rows may include the columns that training excluded.
    is_wider = schema.file_columns and array.ndim == 2 and array.shape[1] > len(schema.columns)
    return array if array.dtype.kind in "biuf" and not is_wider else None
