"""Generate the future rows of a forecast, when no prediction file is given."""

from dataclasses import replace

import numpy as np

from common.data.dataset import Dataset
from common.data.decoding import decode_column
from common.data.schema import Schema
from common.data.series.index import SeriesIndex
from common.data.tables.cells import format_names
from common.errors import InputError


def require_series_index(schema: Schema, parameter: str) -> SeriesIndex:
    if not schema.series_index:
        raise InputError(
            f"`{parameter}` needs series: one numeric target per time step and series, at a "
            "regular frequency. Set `time`, and keep the time and series keys as features"
        )
    return schema.series_index


def list_unknown_columns(schema: Schema) -> list[str]:
    """Return the columns of `schema` whose future values the series and time do not determine."""
    series_index = require_series_index(schema, "horizon")
    return [
        name for name in schema.names if name not in (*series_index.names, *series_index.attributes)
    ]


def drop_unknown_columns(data: Dataset) -> Dataset:
    """Return `data` with only the columns whose future values are known."""
    unknown_names, schema = list_unknown_columns(data.schema), data.schema
    column_indices = [j for j, name in enumerate(schema.names) if name not in unknown_names]
    schema = replace(schema, columns=[schema.columns[j] for j in column_indices])
    return replace(
        data, X=data.X[:, column_indices], schema=schema, texts={}, left_out=unknown_names
    )


def make_future_rows(schema: Schema, horizon: int) -> Dataset:
    """Return the `horizon` rows that follow the end of each series."""
    if unknown_names := list_unknown_columns(schema):
        raise InputError(
            f"the model needs the future values of {format_names(unknown_names)}: pass them with "
            "`predict`, or train with `horizon` and no `predict`, which excludes these columns"
        )
    columns = require_series_index(schema, "horizon").make_future_columns(horizon)
    return Dataset(np.column_stack([columns[name] for name in schema.names]), None, schema)


def decode_index_columns(data: Dataset) -> dict[str, np.ndarray]:
    """Return the series key and time columns of `data`, decoded to their input representation."""
    schema = data.schema
    return {
        name: decode_column(schema.columns[schema.names.index(name)], data.columns[name])
        for name in require_series_index(schema, "horizon").names
    }
