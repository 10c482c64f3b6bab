"""A loaded table of any format, before its column types are inferred."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from common.data.schema import Schema
from common.data.tables.cells import StringColumn, format_cell, quote
from common.data.tables.fields import Field
from common.data.tables.layout import HeaderTest, Layout
from common.errors import InputError

TOTALS_LABEL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


@dataclass
class Table:
    """The cells of a table. Its dictionaries and sets are keyed by column index."""

    layout: Layout
    line_numbers: Sequence[int]  # of each row in the source
    numbers: np.ndarray  # (rows, columns); a string column holds indices into its list in `texts`
    texts: dict[int, list[str]]  # the distinct cells of each string column
    decimal_marks: set[str] = field(default_factory=set)  # found in the numeric columns
    # Only workbooks and frames, whose cells are typed, set the next four fields.
    dates: set[int] = field(default_factory=set)  # datetime columns, in seconds since 1970
    durations: set[int] = field(default_factory=set)  # timedelta columns, in seconds
    # The numeric cells of the string columns that have any; NaN in the other rows.
    typed_numbers: dict[int, np.ndarray] = field(default_factory=dict)
    fields: dict[int, Field] = field(default_factory=dict)  # a frame's original columns
    string_cache: dict[int, StringColumn] = field(default_factory=dict)  # for `get_strings`

    def describe_column(self, index: int) -> str:
        return f"{self.layout.path}, column {quote(self.layout.names[index])}"

    def is_categorical(self, index: int) -> bool:
        return index in self.fields and self.fields[index].is_categorical

    def check_types(self, indices: Collection[int]) -> None:
        """Raise InputError if one of the columns `indices` has an unsupported cell type."""
        for index in sorted(self.fields.keys() & indices):
            if description := self.fields[index].describe_unsupported_type():
                raise InputError(
                    f"{self.describe_column(index)} contains {description}: convert it, or exclude "
                    "it with `drop`"
                )

    def get_strings(self, index: int) -> StringColumn:
        """Return column `index` as stripped strings, even if it was loaded as numbers."""
        if index not in self.string_cache:
            if index in self.texts:
                values, codes = self.texts[index], self.numbers[:, index].astype(int)
            else:
                distinct_numbers, codes = np.unique(self.numbers[:, index], return_inverse=True)
                values = [format_cell(value) for value in distinct_numbers.tolist()]
            cells = StringColumn(self.describe_column(index), values, codes, self.line_numbers)
            self.string_cache[index] = cells.replace_values([*map(str.strip, values)])
        return self.string_cache[index]

    def get_untyped_strings(self, index: int) -> StringColumn:
        """Return column `index` with "" for its typed numbers, since the decimal mark applies
        only to cells that were stored as strings."""
        cells = self.get_strings(index)
        if index not in self.typed_numbers:
            return cells
        is_untyped = np.isnan(self.typed_numbers[index])
        strings = [
            cell if is_string else "" for cell, is_string in zip(cells.to_list(), is_untyped)
        ]
        return StringColumn.from_strings(cells.title, strings, self.line_numbers)

    def copy_columns(self, indices: list[int]) -> dict[str, list[str]]:
        """Return the cells of the columns `indices` as strings, by column name."""
        return {self.layout.names[index]: self.get_strings(index).to_list() for index in indices}

    def build_matrix(
        self, indices: list[int], converted_values: dict[int, np.ndarray]
    ) -> np.ndarray:
        """Return the columns `indices` of `numbers`, with `converted_values` substituted.
        Contiguous `indices` give a view, so the substitution may overwrite `numbers`."""
        if indices == list(range(indices[0], indices[-1] + 1)):
            X = self.numbers[:, indices[0] : indices[-1] + 1]
        else:
            X = self.numbers.take(indices, axis=1)
        X = X.astype(float, copy=False) if converted_values else X
        for position, index in enumerate(indices):
            if index in converted_values:
                X[:, position] = converted_values[index]
        return X

    def check_rows(self, labelled: bool) -> None:
        """Raise InputError for a repeated header and, if `labelled`, for a table without rows or
        with a final row of totals."""
        path = self.layout.path
        if labelled and not self.line_numbers:
            raise InputError(f"{path} has a header but no rows of data (or pass `header=False`)")
        if (row_index := self._find_repeated_header()) is not None:
            raise InputError(
                f"{path}, line {self.line_numbers[row_index]} repeats the header: delete it"
            )
        if labelled and 0 in self.texts:
            cells = self.get_strings(0)
            last_code = cells.codes[-1]
            is_totals_label = TOTALS_LABEL.fullmatch(cells.values[last_code])
            if is_totals_label and cells.count_values()[last_code] == 1:
                raise InputError(
                    f"{path}, line {self.line_numbers[-1]} is a row of totals: delete it"
                )

    def _find_repeated_header(self) -> int | None:
        """Return the index of the first row whose strings all equal the header's, or None."""
        header = self.layout.first_row.cells
        if not self.layout.header or len(self.texts) < 2:
            return None
        row_indices = np.arange(len(self.line_numbers))
        for index, values in self.texts.items():
            codes = self.numbers[row_indices, index].astype(int)
            is_name = np.array([value.strip("\ufeff ") == header[index] for value in values], bool)
            if not len(row_indices := row_indices[is_name[codes]]):
                return None
        return int(row_indices[0])


@dataclass
class LoadOptions:
    string_indices: Collection[int]  # the columns to load as strings, even if numeric
    na_values: Collection[str]  # the missing-value markers of numeric columns
    decimal: str | None  # the expected decimal mark
    keep_empty: bool  # keep empty rows, because each needs a prediction


class TableSource(Protocol):
    """Delimited text, a worksheet or a data frame."""

    def find_layout(
        self, header: bool | None, header_test: HeaderTest, schema: Schema | None
    ) -> Layout:
        """Return the table's layout, calling `header_test` if `header` is None. `schema` is that
        of the training data, or None if this is the training data."""

    def load(self, layout: Layout, options: LoadOptions) -> Table:
        """Return all the data rows of `layout`."""
