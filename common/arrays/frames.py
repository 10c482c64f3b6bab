"""Convert data frames (pandas, polars, pyarrow and others) to numpy arrays through narwhals."""

import math
from dataclasses import dataclass
from datetime import time, timedelta
from decimal import Decimal
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np

from common.arrays.sparse import is_sparse
from common.errors import InputError, check_size

LIST_TYPES = list | tuple | np.ndarray


def as_frame(X: Any) -> Any:
    """Return X as an eager narwhals DataFrame, or None if X is not a data frame."""
    if isinstance(X, np.ndarray | list | tuple | dict) or is_sparse(X):
        return None
    import narwhals as nw

    try:
        if hasattr(X, "__arrow_c_array__") and hasattr(X, "schema"):  # a RecordBatch
            return nw.from_arrow(X, backend="pyarrow")
        frame = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError("the data frame has duplicate column names: make them unique") from None
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


@dataclass(frozen=True)
class FrameStyle:
    """The library of a caller's frame, and its pandas index, so that results can match both."""

    backend: str
    index: Any = None

    @classmethod
    def from_rows(cls, rows: Any, has_index: bool = True) -> Self | None:
        """Return the style of `rows`, or None if it is not a frame."""
        import narwhals as nw

        if isinstance(rows, str | PathLike | None) or (frame := as_frame(rows)) is None:
            return None
        return cls(frame.implementation.value, nw.maybe_get_index(frame) if has_index else None)

    def make_frame(self, columns: dict[str, np.ndarray], row_indices: Any = None) -> Any:
        """Return `columns` as a native frame, indexed by `index[row_indices]` if both are set."""
        import narwhals as nw

        backend: Any = self.backend
        cells = {
            name: values.tolist() if values.dtype == object else values
            for name, values in columns.items()
        }
        frame = nw.from_dict(cells, backend=backend).to_native()
        if self.index is not None and row_indices is not None:
            frame.index = self.index[row_indices]
        return frame


def get_column_names(frame: Any) -> list[str] | None:
    """Return the column names as strings, or None if the columns have integer labels.

    The tuples of a MultiIndex are formatted as in Parquet files.
    """
    names = frame.columns
    return list(map(str, names)) if any(isinstance(name, str | tuple) for name in names) else None


def series_to_array(series: Any) -> np.ndarray:
    """Convert `series` to a numeric, datetime64 (local time) or timedelta64 array.

    Any other dtype gives an object array, with None for missing values.
    """
    import narwhals as nw

    dtype = series.dtype
    if dtype == nw.Datetime:
        local_series = series.dt.replace_time_zone(None) if dtype.time_zone else series
        return np.asarray(local_series.to_numpy(), "M8[us]")
    if dtype == nw.Duration:
        return np.asarray(series.to_numpy(), "m8[us]")
    if is_numpy_number(dtype):
        numeric_values = series.to_numpy()  # nullable integers become floats, which may round
        if dtype.is_float() or numeric_values.dtype.kind in "iu":
            return numeric_values
    if dtype == nw.String:
        cells = np.array(series.to_numpy(), object)
    else:
        cells = np.fromiter(series.to_list(), object)
    if set(map(type, cells)) != {str}:
        cells[series.is_null().to_numpy()] = None
    return cells


def is_numpy_number(dtype: Any) -> bool:
    import narwhals as nw

    return dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))


def stack_lists(name: str, column: np.ndarray) -> np.ndarray | None:
    """Stack a column of equal-length numeric lists into a (rows, length) matrix.

    A missing list gives a row of NaN. Return None for any other column.
    """
    if column.dtype != object or not any(
        issubclass(value_type, LIST_TYPES) for value_type in set(map(type, column))
    ):
        return None
    is_list = np.array([isinstance(cell, LIST_TYPES) for cell in column])
    lengths = set(map(len, column[is_list]))
    if len(lengths) > 1 or 0 in lengths or not all(map(is_missing, column[~is_list])):
        return None
    check_size(f"column {name!r}", len(column), length := lengths.pop())
    matrix = np.full((len(column), length), np.nan)
    for row_index in np.flatnonzero(is_list):
        item_types = set(map(type, column[row_index])) - {type(None)}
        if not all(issubclass(value_type, Real | Decimal | np.bool_) for value_type in item_types):
            return None
        matrix[row_index] = column[row_index]
    return matrix


def to_numeric(column: np.ndarray) -> np.ndarray:
    """Convert datetimes to seconds since 1970 and durations to seconds; keep other dtypes."""
    if column.dtype.kind == "M":
        column = column - np.datetime64(0, "s")
    return column / np.timedelta64(1, "s") if column.dtype.kind == "m" else column


def as_number(cell: Any) -> float:
    """Return a number, boolean or duration (in seconds) as a float, and NaN for other types."""
    if isinstance(cell, np.timedelta64 | timedelta):
        return float(np.timedelta64(cell) / np.timedelta64(1, "s"))
    return float(cell) if isinstance(cell, Real | Decimal | np.bool_) else math.nan


def is_missing(cell: Any) -> bool:
    """Return True if `cell` is None, NaN, NaT or pandas.NA."""
    return cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "NaT", "<NA>"))


def to_seconds_since_midnight(value: time) -> float:
    return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6


def frame_to_matrix(frame: Any) -> np.ndarray:
    import narwhals as nw

    if all(map(is_numpy_number, frame.schema.dtypes())):
        return frame.to_numpy()
    columns = []
    for series in frame.iter_columns():
        column = series_to_array(series)
        if series.dtype == nw.Time:
            column = np.array(
                [np.nan if cell is None else to_seconds_since_midnight(cell) for cell in column]
            )
        elif series.dtype.is_temporal() and column.dtype == object:
            column = column.astype("M8[us]")
        elif (matrix := stack_lists(series.name, column)) is not None:
            column = matrix
        if column.dtype == object:
            numeric_values = np.array(list(map(as_number, column)))
            if not all(map(is_missing, column[np.isnan(numeric_values)])):
                raise InputError(f"X's column {series.name!r} is not numeric: encode it")
            column = numeric_values
        columns.append(to_numeric(column))
    return np.column_stack(columns)
