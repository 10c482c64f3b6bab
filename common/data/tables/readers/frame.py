"""Load in-memory data as a table: a data frame, a mapping, a list of records or an array."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np

from common.arrays.frames import (
    as_frame,
    get_column_names,
    is_missing,
    stack_lists,
)
from common.data.schema import DateColumn, Schema
from common.data.tables.cells import quote
from common.data.tables.fields import Field
from common.data.tables.layout import HeaderTest, Layout, Row, get_list_name, make_unique_names
from common.data.tables.readers.frame_fields import read_fields
from common.data.tables.readers.typed_cells import build_typed_table
from common.data.tables.table import LoadOptions, Table
from common.errors import InputError


@dataclass
class FieldLayout(Layout):
    fields: list[Field]  # one for each of `names`


@dataclass
class FrameSource:
    """The TableSource of in-memory data and of Parquet files."""

    path: Path  # for messages
    fields: list[Field]
    has_names: bool = True
    index: Sequence[Field] = ()

    @classmethod
    def from_rows(cls, rows: Any, schema: Schema | None = None) -> Self:
        """Wrap `rows`: a frame, one record, a mapping of columns, a list of records or an array.
        `schema` is that of the training data, or None if `rows` is the training data."""
        path = Path("the table")
        if (frame := as_frame(rows)) is not None:
            index, fields = read_fields(frame)
            return cls(path, fields, get_column_names(frame) is not None, index)
        if _is_record(rows):
            record = (_restore_row_index(rows, schema) if schema else {}) | dict(rows)
            is_single_row = not all(map(_is_column, record.values()))
            fields = [
                Field(str(key), _to_object_array([value] if is_single_row else value))
                for key, value in record.items()
            ]
            if len(lengths := {len(field.values) for field in fields}) != 1:
                raise InputError(f"the columns differ in length: {sorted(lengths)}")
            return cls(path, fields)
        if isinstance(rows, Sequence) and rows and all(map(_is_record, rows)):
            keys = dict.fromkeys(key for row in rows for key in dict(row))
            return cls(
                path,
                [Field(str(key), _to_object_array(row.get(key) for row in rows)) for key in keys],
            )
        try:
            array = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
        except ValueError:
            raise InputError(
                "the rows differ in shape; pass (X, y) as a tuple, not a list"
            ) from None
        if array.ndim == 1 and schema and len(schema.columns) == 1:
            return cls(path, [Field(schema.names[0], array)])
        if array.ndim != 2:
            raise InputError(f"the rows have shape {array.shape}; expected (rows, columns)")
        return cls(path, [Field("", values) for values in array.T], has_names=False)

    def find_layout(
        self, header: bool | None, header_test: HeaderTest, schema: Schema | None
    ) -> Layout:
        if not self.fields:
            raise InputError(f"{self.path} has no columns")
        index = self.index if self._should_include_index(schema) else []
        has_names, fields = self.has_names or bool(index), [*index, *self.fields]
        names = make_unique_names([field.name if has_names else "" for field in fields])
        fields = [
            field if field.name == name else replace(field, name=name)
            for field, name in zip(fields, names)
        ]
        fields = list(_convert_fields(fields, schema))
        if (converted_names := [field.name for field in fields]) != names:
            names = make_unique_names(converted_names)
        return FieldLayout(self.path, "", names, has_names, Row(0, names), [], fields)

    def _should_include_index(self, schema: Schema | None) -> bool:
        """Return False if the columns are matched by position, which an index would shift."""
        if schema is None:
            return True
        names = make_unique_names([field.name for field in self.index])
        was_index_in_training = names == (schema.file_columns or [])[: len(names)]
        return schema.header and (self.has_names or was_index_in_training)

    def load(self, layout: Layout, options: LoadOptions) -> Table:
        assert isinstance(layout, FieldLayout)
        columns = [field.values for field in layout.fields]
        categorical_indices = [i for i, field in enumerate(layout.fields) if field.is_categorical]
        line_numbers = range(1, len(columns[0]) + 1)
        table = build_typed_table(
            layout, line_numbers, columns, {*options.string_indices, *categorical_indices}
        )
        table.fields = dict(enumerate(layout.fields))
        return table


def _convert_fields(fields: list[Field], schema: Schema | None) -> Iterator[Field]:
    """Yield `fields` with periods converted to dates and numeric lists split into one field per
    item, except where `schema` has the column as another type."""
    training_columns = schema.columns if schema else []
    non_date_names = {
        column.name for column in training_columns if not isinstance(column, DateColumn)
    }
    list_names = {
        get_list_name(training_column.name)
        for training_column in training_columns
        if training_column.name.endswith("]")
    }
    file_columns = (schema.file_columns or []) if schema and list_names else []
    item_counts = Counter(map(get_list_name, file_columns))
    list_lengths = {name: item_counts[name] for name in list_names}
    for field in fields:
        if field.name in non_date_names:
            yield field
        elif field.period_starts is not None:
            yield Field(field.name, field.period_starts)
        else:
            yield from _split_lists(field, list_lengths.get(field.name))


def _split_lists(field: Field, expected_length: int | None) -> list[Field]:
    """Return a field for each item if the values are numeric lists of one length, else `field`."""
    matrix = stack_lists(field.name, field.values)
    if expected_length:
        if all(map(is_missing, field.values)):
            matrix = np.full((len(field.values), expected_length), np.nan)
        if matrix is None or matrix.shape[1] != expected_length:
            raise InputError(
                f"column {quote(field.name)} must contain lists of {expected_length:,} numbers"
            )
    if matrix is None:
        return [field]
    return [Field(f"{field.name}[{j}]", values) for j, values in enumerate(matrix.T)]


def _restore_row_index(row: Any, schema: Schema) -> dict[str, Any]:
    """Return the index labels of the pandas `row`, keyed by the first of `schema.file_columns`.
    A row does not store its level names. A single integer is ignored: it may be a row number."""
    label = getattr(row, "name", None) if not isinstance(row, Mapping) else None
    if label is None or isinstance(label, Integral) or not schema.header:
        return {}
    labels = label if isinstance(label, tuple) else (label,)
    existing_names = {name.casefold() for name in make_unique_names(list(map(str, row.keys())))}
    pairs = zip(schema.file_columns or [], labels)
    return {name: value for name, value in pairs if name.casefold() not in existing_names}


def _is_record(row: Any) -> bool:
    """Return True if `row` is a nonempty mapping or pandas row with string or tuple keys."""
    keys = list(row.keys()) if hasattr(row, "keys") else []
    return bool(keys) and all(isinstance(key, str | tuple) for key in keys)


def _is_column(value: Any) -> bool:
    return not np.isscalar(value) and (isinstance(value, list | tuple) or np.ndim(value) > 0)


def _to_object_array(cells: Any) -> np.ndarray:
    return np.fromiter(cells, object)
