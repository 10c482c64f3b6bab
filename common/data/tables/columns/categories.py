"""Parse categorical columns into codes, merging the alternative spellings of a category."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from common.console import emit_notice
from common.data.schema import CategoryColumn
from common.data.tables.cells import STRING_NA_VALUES, StringColumn, format_names, quote
from common.data.tables.column_types import ID_NAME, is_nearly_unique
from common.data.tables.columns.base import ColumnwiseParser, ParsedColumn, get_na_values
from common.errors import InputError
from common.tasks.labels import canonicalize_label, shorten_float32


class CategoryParser(ColumnwiseParser[CategoryColumn]):
    """Encodes a cell as its index in `CategoryColumn.values`, or NaN if missing or unseen."""

    def _fit_column(self, index: int) -> ParsedColumn:
        name, cells = self.table.layout.names[index], self.get_strings(index, STRING_NA_VALUES)
        is_id = ID_NAME.fullmatch(name) and is_nearly_unique(cells)
        if not is_id:
            cells = merge_spellings(cells, self.options.case)
        return ParsedColumn(CategoryColumn(name, cells.values), cells.to_float_codes())

    def _parse_column(self, index: int, column: CategoryColumn) -> ParsedColumn:
        cells, code_by_value = self.table.get_strings(index), column.code_by_value
        na_values = get_na_values(self.options, STRING_NA_VALUES)
        cells = cells.mask_values(
            {cell for cell in cells.values if cell in na_values and cell not in code_by_value}
        )
        if all(value in code_by_value for value in cells.values):  # no spelling needs matching
            codes = cells.map_to_rows([code_by_value[value] for value in cells.values])
        else:
            codes = _encode_categories(cells, column.values, self.options.case)
        return ParsedColumn(column, codes, is_unseen=np.isnan(codes) & (cells.codes >= 0))


def merge_spellings(
    cells: StringColumn, case: str | None, reference_spellings: Sequence[str] = ()
) -> StringColumn:
    """Replace each value with its first equivalent in `reference_spellings` or in `cells`.

    With `case="keep"`, only Unicode forms are merged. With `case=None`, merges are reported.
    """
    normalize = _normalize_unicode if case == "keep" else _normalize_spelling
    reference_set = set(reference_spellings)
    first_spellings = {
        normalize(value): value for value in reversed([*reference_spellings, *cells.values])
    }
    spellings = [
        value if value in reference_set else first_spellings[normalize(value)]
        for value in cells.values
    ]
    if case is None:
        _check_merges(cells, spellings)
    return cells.replace_values(spellings)


def _check_merges(cells: StringColumn, spellings: list[str]) -> None:
    """Report the values that `spellings` changes. Raise InputError for short codes such as `a`
    and `A`, whose letter case may be significant."""
    merges = [
        (value, spelling)
        for value, spelling in zip(cells.values, spellings)
        if value != spelling and _normalize_unicode(value) != _normalize_unicode(spelling)
    ]
    for value, spelling in merges:
        is_code = len(value) == 1 or (len(value) == 2 and max(map(len, cells.values)) == 2)
        if is_code and value.casefold() == spelling.casefold():
            raise InputError(
                f"{cells.describe_location(value)} differs from {quote(spelling)} only in case: "
                "pass `case='fold'` to merge them, or `case='keep'` to keep both"
            )
    if merges:
        value, spelling = merges[0]
        suffix = f", and {len(merges) - 1:,} more spelling(s)" if len(merges) > 1 else ""
        emit_notice(
            f"{cells.title}: merged {quote(value)} into {quote(spelling)}{suffix}; "
            "`case='keep'` disables merging"
        )


def _encode_categories(cells: StringColumn, categories: list[str], case: str | None) -> np.ndarray:
    """Return each row's index in `categories`, or NaN. Numeric categories also match by value,
    because a spreadsheet rewrites 2 as 2.0, and 007 as 7."""
    code_by_spelling = {
        canonicalize_label(shorten_float32(value)): category_code
        for category_code, value in enumerate(categories)
    }
    code_by_spelling |= {
        canonicalize_label(value.lstrip("0") or "0"): category_code
        for category_code, value in enumerate(categories)
    }
    code_by_spelling |= {
        canonicalize_label(value): category_code for category_code, value in enumerate(categories)
    }
    code_by_spelling |= {value: category_code for category_code, value in enumerate(categories)}

    def find_code(value: str) -> float:
        keys = value, canonicalize_label(value), canonicalize_label(shorten_float32(value))
        return next((code_by_spelling[key] for key in keys if key in code_by_spelling), np.nan)

    cells = merge_spellings(cells, case, categories)
    codes = np.array([find_code(value) for value in cells.values])
    if (is_unseen := np.isnan(codes)).any():
        unseen_values = [cells.values[code] for code in np.flatnonzero(is_unseen)]
        emit_notice(
            f"{cells.title}: {cells.count_values()[is_unseen].sum():,} of {len(cells.codes):,} "
            "rows have a category that is not in the training data, treated as missing: "
            f"{format_names(unseen_values, 5)}"
        )
    return cells.map_to_rows(codes)


def _normalize_unicode(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _normalize_spelling(text: str) -> str:
    """Return `text` in NFKC form, case-folded, with single spaces and no trailing period."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().removesuffix(".").split())
