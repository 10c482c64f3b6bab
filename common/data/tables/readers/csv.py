"""Load delimited text with `np.loadtxt`, all columns in one pass.

A column whose sampled cells are plain numbers is parsed as numbers. Any other column is
dictionary-encoded, for type inference to examine.
"""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from common.data.schema import NumberColumn, Schema, TextColumn
from common.data.tables.dates import is_date
from common.data.tables.header import infer_layout
from common.data.tables.layout import HeaderTest, Layout
from common.data.tables.numerals import find_decimal_marks, is_number, strip_unit
from common.data.tables.readers.csv_records import build_records, transform_records
from common.data.tables.readers.csv_rows import (
    NO_SEPARATOR,
    WHITESPACE_SEPARATOR,
    detect_separator,
    split_rows,
)
from common.data.tables.table import LoadOptions, Table
from common.errors import InputError, check_size

PLAIN_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
SAMPLE_CELLS = 5000
NAN_PLACEHOLDERS = ["+nAn", "-nAn", "+NAn", "-NAn"]  # NaN to numpy, and improbable in real data
# Decimal mark -> the pair of characters to swap, since numpy accepts only a decimal point. If the
# mark is unknown, the point is swapped with "^", so that cells containing it load as strings.
DECIMAL_SWAPS = {".": "..", ",": ".,", None: ".^"}


class RaggedRowError(InputError):
    def __init__(self) -> None:
        super().__init__("a row of the table cannot be split into its cells: check its quotes")


@dataclass
class DelimitedSource:
    """The TableSource of CSV and other delimited text."""

    path: Path
    lines: list[str]
    sep: str | None  # None to detect it

    def find_layout(
        self, header: bool | None, header_test: HeaderTest, schema: Schema | None
    ) -> Layout:
        is_single_column = schema and _is_single_column(self.lines, schema)
        sep = self.sep or (NO_SEPARATOR if is_single_column else detect_separator(self.lines))
        rows = split_rows(self.path, self.lines, sep)
        return infer_layout(self.path, rows, sep, header, header_test)

    def load(self, layout: Layout, options: LoadOptions) -> Table:
        with suppress(RaggedRowError):
            records, line_numbers = build_records(layout, self.lines, options.keep_empty)
            return _load_records(layout, records, line_numbers, options)
        records, line_numbers = build_records(
            layout, self.lines, options.keep_empty, rewrite_all=True
        )
        return _load_records(layout, records, line_numbers, options)


def _is_single_column(lines: list[str], schema: Schema) -> bool:
    """Return True if `lines` hold only the single feature of `schema`, so that cells such as
    `1,5` or `New York` must not be split."""
    first_line, column = next(filter(str.strip, lines), "").strip(), schema.columns[0]
    unit = column.unit if isinstance(column, NumberColumn) else ""
    return len(schema.columns) == 1 and (
        first_line.casefold() == column.name.casefold()
        or first_line in (schema.categories[0] or [])
        or is_number(strip_unit(first_line, unit), schema.decimal or ".")
        or is_date(first_line)
        or (isinstance(column, TextColumn) and not _has_other_columns(lines, schema))
    )


def _has_other_columns(lines: list[str], schema: Schema) -> bool:
    """Return True if `lines` have columns besides the single free-text feature of `schema`.
    Text contains commas, so this requires tabs, or a cell that is a column name or a class."""
    sep, nonblank_lines = detect_separator(lines), [line for line in lines[:20] if line.strip()]
    if sep == WHITESPACE_SEPARATOR:
        return False
    cells = {
        cell.strip(' "\r\n').casefold() for line in nonblank_lines[:5] for cell in line.split(sep)
    }
    training_names = {str(name).casefold() for name in [*schema.names, *(schema.classes or [])]}
    return sep == "\t" or bool(cells & training_names)


def _load_records(
    layout: Layout, records: list[str], line_numbers: Sequence[int], options: LoadOptions
) -> Table:
    """Detect the decimal mark and the numeric columns from a sample, then parse all `records`."""
    width, na_values, decimal = len(layout.names), options.na_values, options.decimal
    check_size(str(layout.path), len(records), width)
    if not records:
        return Table(layout, [], np.empty((0, width)), {i: [] for i in range(width)})
    stride = math.ceil(len(records) / min(200, max(20, SAMPLE_CELLS // width)))
    sampled_rows = _parse_records(layout.sep, width, records[::stride], object)
    if sampled_rows is None:
        raise RaggedRowError
    sampled_cells_by_column = [{cell.strip() for cell in cells} for cells in sampled_rows.T]

    marks = find_decimal_marks(set().union(*sampled_cells_by_column)) | (
        {decimal} if decimal else set()
    )
    if not marks and layout.sep != ";":
        marks = {"."}
    swap_pair = DECIMAL_SWAPS[marks.pop() if len(marks) == 1 else None]
    swap_table = str.maketrans(swap_pair, swap_pair[::-1])
    numeric_indices = {
        index
        for index, cells in enumerate(sampled_cells_by_column)
        if index not in options.string_indices
        and all(
            cell in na_values or PLAIN_NUMBER.fullmatch(cell.translate(swap_table))
            for cell in cells
        )
    }
    sampled_markers = sorted(
        {cell for i in numeric_indices for cell in sampled_cells_by_column[i] if cell in na_values}
    )
    placeholders = dict(zip(sampled_markers, NAN_PLACEHOLDERS))
    numbers, texts = _parse_columns(
        layout, records, numeric_indices, placeholders, na_values, swap_pair
    )
    numeric_cells = set().union(
        *(sampled_cells_by_column[i] for i in numeric_indices if i not in texts)
    )
    return Table(layout, line_numbers, numbers, texts, find_decimal_marks(numeric_cells))


def _parse_records(
    sep: str, width: int, records: Iterable[str], dtype: Any, converters: Any = None
) -> np.ndarray | None:
    """Return a (rows, width) array, or None if a row has another length or a cell is not valid
    for `dtype`."""
    delimiter = None if sep == WHITESPACE_SEPARATOR else sep
    # numpy before 2.3 reads 1.5 as the integer 1, and only warns.
    with suppress(ValueError), warnings.catch_warnings(action="error"):
        cells = np.loadtxt(records, dtype, None, delimiter, converters, ndmin=2, quotechar='"')
        return cells if cells.shape[1] == width else None
    return None


def _parse_columns(
    layout: Layout,
    records: list[str],
    numeric_indices: set[int],
    placeholders: dict[str, str],
    na_values: Collection[str],
    swap_pair: str,
) -> tuple[np.ndarray, dict[int, list[str]]]:
    """Return `Table.numbers` and `Table.texts`, trying dtypes from fastest to most tolerant.

    `placeholders` maps missing-value markers to spellings of NaN. They and `swap_pair` are applied
    before parsing, and reverted in the columns outside `numeric_indices`.
    """
    swap_table, width = str.maketrans(swap_pair, swap_pair[::-1]), len(layout.names)
    string_indices = [i for i in range(width) if i not in numeric_indices]
    encoders: dict[int, Any] = {}

    def parse_float(cell: str) -> float:
        """Return the value of `cell`, NaN if it is missing, or infinity if it is invalid."""
        try:
            return float(cell)
        except ValueError:
            return math.nan if cell.strip().translate(swap_table) in na_values else math.inf

    for dtype, tolerant_indices in (
        (np.uint8, ()),
        (np.int32, ()),
        (float, ()),
        (float, numeric_indices),
    ):
        encoders = {i: defaultdict(count().__next__) for i in string_indices}
        converters = {i: encoders[i].__getitem__ for i in string_indices}
        converters |= dict.fromkeys(tolerant_indices, parse_float)
        rewritten_records = transform_records(records, layout.sep, placeholders, swap_pair)
        numbers = _parse_records(
            layout.sep.translate(swap_table), width, rewritten_records, dtype, converters
        )
        if numbers is not None:
            break
    else:
        raise RaggedRowError
    # Reload as strings each numeric column with an invalid or infinite cell outside the sample.
    if dtype is float and (
        invalid_indices := np.flatnonzero(np.isinf(numbers).any(axis=0)).tolist()
    ):
        numeric_indices = numeric_indices - set(invalid_indices)
        return _parse_columns(layout, records, numeric_indices, placeholders, na_values, swap_pair)
    texts = {i: list(encoder) for i, encoder in encoders.items()}
    if swap_pair != DECIMAL_SWAPS["."]:
        texts = {i: [cell.translate(swap_table) for cell in cells] for i, cells in texts.items()}
    for marker, placeholder in placeholders.items():
        texts = {i: [cell.replace(placeholder, marker) for cell in texts[i]] for i in texts}
    return numbers, texts
