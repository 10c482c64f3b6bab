"""Find the first row of a table, and detect whether it is a header."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, takewhile
from pathlib import Path

from common.console import emit_notice
from common.data.schema import Schema, TextColumn
from common.data.tables.cells import NUMERIC_NA_VALUES, STRING_NA_VALUES, format_names, quote
from common.data.tables.dates import is_date
from common.data.tables.durations import is_duration
from common.data.tables.layout import (
    ROW_NAMES,
    TARGET_NAMES,
    HeaderTest,
    Layout,
    Row,
    make_row_width_error,
    make_unique_names,
)
from common.data.tables.numerals import is_number, is_word, split_unit, strip_unit
from common.errors import InputError, check_size

SAMPLE_ROWS = 100
SAMPLE_CELLS = 2000


def infer_layout(
    path: Path, rows: Iterable[Row], sep: str, header: bool | None, header_test: HeaderTest
) -> Layout:
    """Infer the layout from a sample of `rows`. `header_test` decides if `header` is None."""
    sample = list(islice((row for row in rows if row.cells), SAMPLE_ROWS))
    if not any(row.nonempty_cells for row in sample):
        raise InputError(f"{path} has no rows of data")
    sample = sample[: max(20, SAMPLE_CELLS // len(sample[-1].cells))]

    sample = _skip_titles(path, _normalize_header(sample, header_test), header, header_test)
    first_row = sample[0]
    check_size(str(path), 1, len(first_row.cells))
    if header is None:
        header = header_test(sample)
        if header is None:
            raise InputError(
                f"{path}: cannot determine whether line {first_row.line} "
                f"({format_names(first_row.cells, 5)}) is a header: "
                "pass `header=True` or `header=False`"
            )
        role = "the header" if header else "data, not a header"
        emit_notice(f"{path}: line {first_row.line} is {role}", is_routine=True)
    names = make_unique_names(first_row.cells if header else [""] * len(first_row.cells))
    return Layout(path, sep, names, header, first_row, sample[1:] if header else sample)


def _normalize_header(sample: list[Row], header_test: HeaderTest) -> list[Row]:
    """Return `sample` with one header cell per column. numpy writes the header as a comment,
    and R omits the header cell of the row names."""
    comment_count = sum(1 for _ in takewhile(lambda row: row.cells[0].startswith("#"), sample))
    header_index = max(comment_count - 1, 0)
    header_row, body = sample[header_index], sample[header_index + 1 :]
    if not body or len(header_row.cells) == len(body[0].cells) or header_test(body):
        return sample
    if comment_count:
        names = " ".join(header_row.cells).removeprefix("#").replace(",", " ").split()
    else:
        is_first_column_unique = len({row.cells[0] for row in body}) == len(body)
        has_row_names = is_first_column_unique and len(header_row.cells) > 1
        names = [ROW_NAMES, *header_row.cells] if has_row_names else []
    if len(names) != body[0].extent or not all(map(is_word, filter(None, names))):
        return sample
    return [*sample[:header_index], header_row._replace(cells=names), *body]


def _skip_titles(
    path: Path, sample: list[Row], header: bool | None, header_test: HeaderTest
) -> list[Row]:
    """Return `sample` without its leading title rows. A row that could be data is never skipped."""
    width_counts = Counter(len(row.cells) for row in sample if len(row.nonempty_cells) > 1)
    width = width_counts.most_common(1)[0][0] if width_counts else len(sample[-1].cells)
    extent = max(row.extent for row in sample if len(row.cells) == width)

    def has_valid_width(row: Row) -> bool:
        return extent <= len(row.cells) and row.extent <= width

    def is_mostly_nonempty(row: Row) -> bool:
        return has_valid_width(row) and 2 * len(row.nonempty_cells) > extent

    def is_title(row: Row) -> bool:
        if not has_valid_width(row):
            return row.cells[0].startswith("#") or (row.extent <= 1 and not is_number(row.cells[0]))
        cells_below = [
            later_row.cells[0]
            for later_row in sample
            if later_row.line > row.line and is_mostly_nonempty(later_row)
        ]
        is_above_numbers = bool(cells_below) and not any(map(is_word, cells_below))
        return width > 2 and row.extent == 1 and is_word(row.cells[0]) and is_above_numbers

    # Every row above a header is a title. Without a header, a title must satisfy `is_title`.
    start_index = next((i for i, row in enumerate(sample) if is_mostly_nonempty(row)), 0)
    if header is False or not (header or header_test(sample[start_index:])):
        start_index = next((i for i, row in enumerate(sample) if not is_title(row)), 0)
    for row in sample[:start_index]:
        if row.nonempty_cells:
            emit_notice(
                f"{path}: skipped line {row.line} as a title: {quote(row.nonempty_cells[0])}"
            )
    if not has_valid_width(sample[start_index]):
        raise make_row_width_error(path, sample[start_index], next(filter(has_valid_width, sample)))
    return sample[start_index:]


def detect_header(rows: list[Row], target: str | None) -> bool | None:
    """Return whether `rows[0]` of a training table is a header, or None if that is ambiguous.

    A header has words above numeric columns, names the target, or has strings that do not recur
    in their columns.
    """
    first_cells = rows[0].cells
    body = [
        row.cells
        for row in rows[1:]
        if len(row.cells) >= rows[0].extent and row.cells != first_cells
    ]
    if body:
        first_cells, *body = map(list, zip(*map(_normalize_numeric_cells, zip(first_cells, *body))))
    columns = [[cell for cell in column if cell not in NUMERIC_NA_VALUES] for column in zip(*body)]
    target_names = {*TARGET_NAMES, (target or "y").casefold()}
    cells_above_numbers, cells_above_strings = [], []
    for cell, column in zip(first_cells, columns):
        if cell not in NUMERIC_NA_VALUES and column:
            if 2 * sum(map(is_number, column)) > len(column):
                cells_above_numbers.append(cell)
            else:
                cells_above_strings.append((cell, column))
    numeric_cells = [cell for cell in cells_above_numbers if is_number(cell)]
    recurring_cells = [cell for cell, column in cells_above_strings if cell in column]
    has_target_name = any(
        cell.casefold() in target_names and is_word(cell) and cell not in recurring_cells
        for cell in first_cells
    )

    if cells_above_numbers and not numeric_cells:
        return True
    if has_target_name and not (numeric_cells and target and is_number(target)):
        y_may_mean_yes = numeric_cells and target is None and "y" in map(str.casefold, first_cells)
        return None if y_may_mean_yes else True
    if numeric_cells:
        is_range_index = len(numeric_cells) > 2 and numeric_cells == [
            str(i) for i in range(len(numeric_cells))
        ]
        return None if is_range_index or len(numeric_cells) < len(cells_above_numbers) else False
    if not body:
        return all(map(is_word, rows[0].nonempty_cells))
    if recurring_cells:
        return False if 2 * len(recurring_cells) >= len(cells_above_strings) else None
    has_repetitive_column = any(
        len(column) >= 10 and 2 * len(set(column)) < len(column) for column in columns
    )
    return True if has_repetitive_column else None


def detect_header_with_schema(rows: list[Row], schema: Schema) -> bool:
    """Return True if `rows[0]` has column names of `schema`, or only words that are neither
    categories nor classes of `schema`."""
    cells = rows[0].cells
    categories = [value for values in schema.categories for value in values or []]
    training_values = {str(value).casefold() for value in [*(schema.classes or []), *categories]}
    if schema.header:
        names = {name.casefold() for name in schema.names}
        matching_names = names & {name.casefold() for name in make_unique_names(cells)}
        if matching_names == names or any(
            is_word(name) for name in matching_names - training_values
        ):
            return True
    if any(isinstance(column, TextColumn) for column in schema.columns):
        return False
    nonmissing_cells = [
        _normalize_numeric_cells([cell])[0] for cell in cells if cell not in STRING_NA_VALUES
    ]
    if not nonmissing_cells or any(
        not is_word(cell) or cell.casefold() in training_values for cell in nonmissing_cells
    ):
        return False
    # Every cell is an unknown word, so a data row would consist entirely of unseen categories.
    return schema.header or len(nonmissing_cells) > len(schema.categorical)


def _normalize_numeric_cells(column: Sequence[str]) -> list[str]:
    """Return `column` with dates, durations and amounts with a unit replaced by plain numbers,
    because they are equally good evidence for header detection."""
    last_cell = next(filter(None, reversed(column)), "")
    if is_date(last_cell):
        return ["-1" if is_date(cell) else cell for cell in column]
    if unit := split_unit(last_cell)[1]:
        return [amount if is_number(amount := strip_unit(cell, unit)) else cell for cell in column]
    if is_duration(last_cell):
        return ["-1" if is_duration(cell) else cell for cell in column]
    return list(column)
