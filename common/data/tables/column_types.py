"""Infer a column's type (numbers, dates, free text or categories), and detect identifiers."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from common.console import emit_notice
from common.data.schema import CategoryColumn, Column, DateColumn, NumberColumn, TextColumn
from common.data.tables import dates
from common.data.tables.cells import StringColumn
from common.data.tables.numerals import infer_unit, is_number, parse_plain_numbers
from common.data.tables.table import Table
from common.data.texts import tokenize

MIN_INFERENCE_ROWS = 20  # the minimum row count for inferences from value frequencies
ID_NAME = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z](Id|ID)")
INDEX_NAME = re.compile(r"(?i:index|unnamed: 0)|column 0")
ZERO_PADDED = re.compile(r"0\d+", re.ASCII)
OUTLIER_RATIO = 30  # an outlier's distance from the other values, relative to their range


def infer_column_type(
    table: Table, index: int, string_na_values: Collection[str], numeric_na_values: Collection[str]
) -> type[Column]:
    """Return the Column subclass of column `index`. `numeric_na_values` also applies to dates."""
    name = table.layout.names[index]
    if index in table.dates:
        return DateColumn
    if index not in table.texts and not dates.can_be_numeric_date(
        name, np.fmax.reduce(table.numbers[:9, index])
    ):
        return NumberColumn
    strings = table.get_strings(index).mask_values(string_na_values)
    cells = strings.mask_values(numeric_na_values)
    if not cells.values:
        return CategoryColumn if strings.values else NumberColumn
    if dates.has_numeric_dates(name, cells):
        return DateColumn
    is_declared = _is_declared_category(table, index, strings)
    if is_declared and max(dates.compute_date_fractions(cells)) < 0.9:
        return CategoryColumn
    # Times of day are valid durations too, but are read as dates.
    if _contains_numbers(cells) or (
        infer_unit(cells) and not all(map(dates.is_date, cells.values))
    ):
        return NumberColumn
    date_fractions = dates.compute_date_fractions(cells)
    if max(date_fractions) >= 0.9:  # the date parser will report the invalid cells
        return DateColumn
    if sum(date_fractions) >= 0.25:
        emit_notice(
            f"{strings.title}: read as categories, because its cells are not all dates or all times"
        )
        return CategoryColumn
    return TextColumn if _contains_free_text(strings) else CategoryColumn


def _is_declared_category(table: Table, column_index: int, cells: StringColumn) -> bool:
    """Return True for a frame's categorical column, or its string column of repeating digit codes.

    A CSV parser leaves numbers as strings only if they include a unit, a separator or a
    missing-value marker. So digit-only strings were given the string dtype deliberately.
    """
    if table.is_categorical(column_index):
        return True
    return (
        column_index in table.fields
        and table.fields[column_index].is_string
        and all(map(str.isdecimal, filter(None, table.get_strings(column_index).values)))
        and not is_nearly_unique(cells)
    )


def _contains_numbers(cells: StringColumn) -> bool:
    """Return True if `cells` are numeric, except for rare values that the parser will report."""
    values = cells.values
    if any(map(ZERO_PADDED.fullmatch, values)) and all(map(str.isdecimal, values)):
        return False  # codes, such as 00501
    if any(parse_plain_numbers(values, mark) is not None for mark in ".,"):
        return True
    if len(values) > 50 and not any(map(is_number, values[:50])):
        return False
    is_numeric = np.array([is_number(value) for value in values], bool)
    if is_numeric.all():
        return True
    counts = cells.count_values()
    number_counts, word_counts = counts[is_numeric], counts[~is_numeric]
    if len(counts) <= 10 and word_counts.min() >= max(3, counts.sum() / 100):
        return False  # categories, such as "2", "4" and "more"
    return bool(
        word_counts.sum() <= counts.sum() / 10 or len(word_counts) <= min(3, len(number_counts) - 1)
    )


def _contains_free_text(cells: StringColumn) -> bool:
    """Return True if the tokens of `cells` are more informative than the whole values.

    The fraction of singletons (values that occur once) is the Good-Turing estimate of the
    probability that a new row's value is unseen. Such a value is useless as a category, but useful
    as text if it has a token that occurs in several other values, though not in nearly all.
    """
    counts = cells.count_values()
    singleton_codes = np.flatnonzero(counts == 1)
    if len(singleton_codes) <= counts.sum() / 10:
        return False
    sampled_codes = singleton_codes[:: len(singleton_codes) // 500 + 1]
    documents = [set(tokenize(cells.values[code])) for code in sampled_codes]
    if (
        len(singleton_codes) < MIN_INFERENCE_ROWS
    ):  # tokens cannot be expected to recur: use the length
        return 2 * len(counts) > counts.sum() and bool(np.median([*map(len, documents)]) >= 3)
    document_frequencies = Counter(token for document in documents for token in document)
    informative_tokens = {
        token
        for token, frequency in document_frequencies.items()
        if 3 <= frequency < 0.9 * len(documents)
    }
    return bool(np.mean([bool(document & informative_tokens) for document in documents]) > 0.5)


def is_nearly_unique(cells: StringColumn) -> bool:
    """Return True if the count of distinct values exceeds two thirds of the row count."""
    row_count = len(cells.codes)
    return row_count >= MIN_INFERENCE_ROWS and len(cells.values) > 2 / 3 * row_count


def is_counter(numbers: np.ndarray, name: str | None) -> bool:
    """Return True if the sorted `numbers` are integers that mostly increase by one.

    This holds even after rows are shuffled or many are deleted, whereas a measurement that dense
    would have duplicates. If `name` is like `id` or `index`, the increments may have any size.
    """
    first_numbers = numbers[:MIN_INFERENCE_ROWS]
    if (
        len(first_numbers) < MIN_INFERENCE_ROWS
        or len(set(first_numbers.tolist())) < len(first_numbers) / 2
        or any(first_numbers % 1 > 0)
    ):
        return False
    differences = np.diff(np.sort(numbers.astype(np.float64)))
    if name and (ID_NAME.fullmatch(name) or INDEX_NAME.fullmatch(name)):
        return bool(np.mean(differences >= 1) >= 0.9)
    return bool(np.mean(differences == 1) >= (0.5 if differences.min() >= 1 else 0.9))


@np.errstate(over="ignore")
def find_outliers(numbers: np.ndarray) -> list[float]:
    """Return, for each tail of `numbers` that has one, the first value whose distance from the
    preceding values exceeds OUTLIER_RATIO times their range. It may be a missing-value sentinel,
    such as an age of 99999."""
    sorted_numbers = np.sort(numbers).astype(float, copy=False)
    sorted_numbers = sorted_numbers[: np.searchsorted(sorted_numbers, np.nan)]
    if len(sorted_numbers) < MIN_INFERENCE_ROWS:
        return []
    median_index, outliers = len(sorted_numbers) // 2, []
    for ordered_numbers in sorted_numbers, sorted_numbers[::-1]:
        tail = ordered_numbers[median_index:]
        ranges, differences = np.abs(tail[:-1] - ordered_numbers[0]), np.abs(np.diff(tail))
        if (is_jump := (ranges > 0) & (differences > OUTLIER_RATIO * ranges)).any():
            # Many distinct values beyond a cluster such as {0, 0.01} are data, not sentinels.
            inliers, extremes = np.split(ordered_numbers, [median_index + is_jump.argmax() + 1])
            if len(np.unique(extremes)) <= len(np.unique(inliers)):
                outliers.append(float(extremes[0]))
    return outliers
