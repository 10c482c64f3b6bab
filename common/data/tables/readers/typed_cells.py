"""Build a Table from cells that already have types, as in a data frame or a workbook."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from types import NoneType

import numpy as np

from common.arrays.frames import as_number, to_numeric
from common.data.tables.cells import format_cell
from common.data.tables.layout import Layout
from common.data.tables.table import Table
from common.errors import check_size


def build_typed_table(
    layout: Layout,
    line_numbers: Sequence[int],
    columns: Sequence[np.ndarray],
    string_indices: Collection[int],
) -> Table:
    """Return a Table of `columns`. Those in `string_indices`, and those with non-numeric or
    infinite cells, are stored as strings."""
    check_size(str(layout.path), len(line_numbers), len(columns))
    table = Table(layout, line_numbers, np.zeros((len(line_numbers), len(columns))), {})
    numeric_indices = {
        index
        for index, column in enumerate(columns)
        if index not in string_indices and _load_numbers(table, index, column)
    }
    # Infinities are reported from strings.
    numeric_indices -= set(np.flatnonzero(np.isinf(table.numbers).any(axis=0)).tolist())
    for index, column in enumerate(columns):
        if index not in numeric_indices:
            _load_strings(table, index, column)
    return table


def _load_numbers(table: Table, index: int, column: np.ndarray) -> bool:
    """Store `column` in `table.numbers` and return True, unless a cell is not a number."""
    if column.dtype == object:
        cell_types = set(map(type, column))
        if not cell_types & {int, float} or not cell_types <= {int, float, str, NoneType}:
            return False
        if str in cell_types:
            if any(type(cell) is str and cell for cell in column):
                return False
            column = np.array(list(map(as_number, column)))
    elif column.dtype.kind not in "iufmM":
        return False
    table.numbers[:, index] = to_numeric(column)
    if column.dtype.kind in "mM":
        (table.dates if column.dtype.kind == "M" else table.durations).add(index)
    return True


def _load_strings(table: Table, index: int, column: np.ndarray) -> None:
    """Store `column` as codes into `table.texts`, and any numeric cells in `typed_numbers`."""
    values = column.tolist() if column.dtype.kind in "Oiu" else list(column)
    cell_types = set(map(type, values))
    if cell_types - {str, NoneType}:
        if any(issubclass(cell_type, timedelta | np.timedelta64) for cell_type in cell_types):
            table.durations.add(index)
        if np.isfinite(numbers := np.array(list(map(as_number, values)))).any():
            table.typed_numbers[index] = np.where(np.isinf(numbers), np.nan, numbers)
    if cell_types - {str}:
        values = [value if type(value) is str else format_cell(value) for value in values]
    code_by_value = {value: code for code, value in enumerate(dict.fromkeys(values))}
    table.numbers[:, index] = np.fromiter(map(code_by_value.__getitem__, values), float)
    table.texts[index] = list(code_by_value)
