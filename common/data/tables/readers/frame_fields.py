"""Extract a data frame's columns and index levels, with their declared types."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from common.arrays.frames import as_frame, series_to_array
from common.data.tables.fields import Field
from common.data.tables.readers.periods import compute_period_starts
from common.errors import InputError


def read_fields(frame: Any) -> tuple[list[Field], list[Field]]:
    """Return a narwhals frame's index levels, except unnamed row numbers, and its columns."""
    import narwhals as nw

    if frame.implementation.is_pandas():
        columns = _read_pandas_columns(frame)
    else:
        columns = list(map(_read_field, frame.iter_columns()))
    index: list[Field] = []
    if frame.implementation.is_pyarrow():
        index, columns = _apply_pandas_metadata(frame.to_native(), columns)
    elif (pandas_index := nw.maybe_get_index(frame)) is not None:
        for level, name in enumerate(pandas_index.names):
            labels = pandas_index.get_level_values(level)
            if name is None and isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iu":
                continue  # row numbers
            series = labels.to_series().reset_index(drop=True)
            field = _read_field(nw.from_native(series, series_only=True))
            index.append(replace(field, name="" if name is None else str(name)))
    column_names = {field.name for field in columns}  # set_index(drop=False) leaves a copy
    return [
        field
        for field in index
        if (field.name not in column_names if field.name else not _is_row_number(field))
    ], columns


def read_target_field(y: Any) -> Field:
    """Return the targets `y`: a series, a frame of one column, an array or a list."""
    import narwhals as nw

    if (frame := as_frame(y)) is not None and len(frame.columns) == 1:
        return _read_field(frame[:, 0])
    if isinstance(series := nw.from_native(y, series_only=True, pass_through=True), nw.Series):
        return replace(_read_field(series), name="" if series.name is None else str(series.name))
    values = np.asarray(y, None if isinstance(y, np.ndarray) and y.dtype.kind != "U" else object)
    if values.ndim == 0 or values.shape[1:] not in [(), (1,)]:
        raise InputError(f"y has shape {values.shape}; expected one target for each row")
    return Field("", values.ravel())


def _is_row_number(field: Field) -> bool:
    return field.values.dtype.kind in "iu" and field.period_starts is None


def _read_pandas_columns(frame: Any) -> list[Field]:
    """Return the columns of the pandas `frame`. Numeric numpy columns bypass narwhals, whose
    overhead per column would dominate a one-row prediction."""
    return [
        Field(str(name), series.to_numpy())
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf"
        else _read_field(frame.get_column(name))
        for name, series in frame.to_native().items()
    ]


def _read_field(series: Any) -> Field:
    import narwhals as nw

    values, dtype = series_to_array(series), type(series.dtype)
    field = Field(str(series.name), values, dtype in (nw.Categorical, nw.Enum), dtype is nw.String)
    first_cell: Any = next((cell for cell in values if cell is not None), None)
    if values.dtype == object and hasattr(first_cell, "ordinal") and hasattr(first_cell, "freqstr"):
        ordinals = np.array([getattr(cell, "ordinal", None) for cell in values], object)
        field.period_starts = compute_period_starts(field.name, ordinals, first_cell.freqstr)
    return field


def _apply_pandas_metadata(table: Any, fields: list[Field]) -> tuple[list[Field], list[Field]]:
    """Return the index levels and columns of a pyarrow `table` that was made from a pandas frame,
    with its periods restored."""
    for field, arrow_field in zip(fields, table.schema):
        if frequency := _get_period_frequency(arrow_field):
            field.period_starts = compute_period_starts(field.name, field.values, frequency)
    columns, index = {field.name: field for field in fields}, []
    for level in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(level, dict):  # a RangeIndex is stored as its bounds
            index_range = range(level["start"], level["stop"], level["step"])
            if level["name"] is not None and len(index_range) == len(table):
                index.append(Field(str(level["name"]), np.array(index_range)))
        elif level in columns and not level.startswith("__index_level_"):
            index.append(columns.pop(level))
        elif level in columns:
            index.append(replace(columns.pop(level), name=_get_index_name(table.schema, level)))
    # Other Parquet writers preserve these columns but drop the pandas metadata.
    unnamed_levels = [name for name in columns if name.startswith("__index_level_")]
    index += [replace(columns.pop(name), name="") for name in unnamed_levels]
    return index, list(columns.values())


def _get_index_name(schema: Any, field_name: str) -> str:
    names = {column["field_name"]: column["name"] for column in schema.pandas_metadata["columns"]}
    return str(names.get(field_name) or "")


def _get_period_frequency(arrow_field: Any) -> str | None:
    """Return the frequency of a pandas Period field, or None. It is in the field's metadata until
    pandas registers its extension type, and in the type afterwards."""
    metadata = arrow_field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    return getattr(arrow_field.type, "freq", None)
