"""Parse formatted numbers: decimal marks, thousands separators, currencies, percentages, units."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np

from common.console import emit_notice
from common.data.schema import Schema
from common.data.tables.cells import NUMERIC_NA_VALUES, STRING_NA_VALUES, StringColumn
from common.data.tables.durations import is_duration
from common.errors import InputError

CURRENCY_SYMBOLS = "$€£¥₹"
GROUP_SEPARATORS = " \u00a0\u202f'\u2019"  # spaces and apostrophes, valid with either decimal mark


def _compile_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    separator = f"[{thousands}{GROUP_SEPARATORS}]"
    integer = (
        rf"\d+|[1-9]\d{{0,2}}(?:{separator}\d{{3}})+"
        rf"|[1-9]\d?(?:{separator}\d\d)+{separator}\d{{3}}"
    )
    mantissa = rf"(?:{integer})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[+-]?(?:(?:{mantissa})(?:e[+-]?\d+)?|inf|infinity)", re.ASCII | re.I)


# Both dictionaries are keyed by the decimal mark.
NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
TO_FLOAT_SYNTAX = {
    ".": str.maketrans("", "", "," + GROUP_SEPARATORS),
    ",": str.maketrans(",", ".", "." + GROUP_SEPARATORS),
}
NORMALIZE_SYMBOLS = str.maketrans("\u2212", "-", CURRENCY_SYMBOLS)  # U+2212 is the minus sign
NUMBER_WITH_UNIT = re.compile(r"(.{0,30}?\d)\s?((?:[^\W\d]|°)[^\s\d]{0,11}[23]?)")


def to_number(cell: str, decimal: str) -> float | None:
    """Return the value of `cell` under the mark `decimal`, or None if it is not a number.
    Valid examples are 1.5e3, 1,500.25, $15 and 15%."""
    if NUMBER_PATTERNS[decimal].fullmatch(cell):
        return float(cell.translate(TO_FLOAT_SYNTAX[decimal]))
    cell, divisor = cell.translate(NORMALIZE_SYMBOLS), 1
    if cell.startswith("(") and cell.endswith(")"):  # a negative number in accounting notation
        cell, divisor = cell[1:-1], -1
    if cell.endswith("%"):
        cell, divisor = cell[:-1], 100 * divisor
    cell = cell.strip()
    if NUMBER_PATTERNS[decimal].fullmatch(cell):
        return float(cell.translate(TO_FLOAT_SYNTAX[decimal])) / divisor
    return None


@lru_cache(maxsize=10_000)  # header detection tests the same cells repeatedly
def is_number(cell: str, marks: str = ".,") -> bool:
    """Return True if `cell` is a number under any of the decimal `marks`."""
    return any(to_number(cell, mark) is not None for mark in marks)


def is_word(cell: str) -> bool:
    """Return True if `cell` is neither a number nor a missing-value marker."""
    return cell not in STRING_NA_VALUES and not is_number(cell)


def split_unit(cell: str) -> tuple[str, str]:
    """Return ("58.16", "bhp") for "58.16 bhp", and (`cell`, "") for a cell without a unit."""
    match = NUMBER_WITH_UNIT.fullmatch(cell)
    return (match[1], match[2]) if match and is_number(match[1]) else (cell, "")


def strip_unit(cell: str, unit: str) -> str:
    """Return `cell` without the case-insensitive suffix `unit`."""
    has_unit = unit and cell[-len(unit) :].casefold() == unit.casefold()
    return cell[: -len(unit)].rstrip() if has_unit else cell


def infer_unit(cells: StringColumn) -> str:
    """Return the unit common to all nonzero `cells`, "s" for durations in mixed units, or ""."""
    return _find_common_unit(cells) or ("s" if _contains_durations(cells.values) else "")


def _contains_durations(values: list[str]) -> bool:
    """Return True if `values` are durations, except for up to 10% that the parser reports."""
    if not any(map(is_duration, values[:20])):
        return False
    invalid_values = [value for value in values if value != "0" and not is_duration(value)]
    return len(invalid_values) <= len(values) / 10 and not any(map(is_number, invalid_values))


def _find_common_unit(cells: StringColumn) -> str:
    unit = next(filter(None, (split_unit(value)[1] for value in cells.values[:5])), "")
    for value in cells.values if unit else ():
        amount = strip_unit(value, unit)
        has_unit = amount != value and (amount in NUMERIC_NA_VALUES or is_number(amount))
        if value != "0" and not has_unit:
            return ""
    return unit


def find_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return each decimal mark under which one of `cells` is a number, but not under the other."""
    cells_with_mark = [cell for cell in cells if len(cell) < 40 and ("." in cell or "," in cell)]
    cells_with_comma = [cell for cell in cells_with_mark if "," in cell]
    return {
        mark
        for mark, other_mark, candidates in [
            (".", ",", cells_with_mark),
            (",", ".", cells_with_comma),
        ]
        if any(
            to_number(cell, mark) is not None and to_number(cell, other_mark) is None
            for cell in candidates
        )
    }


def parse_plain_numbers(values: list[str], mark: str) -> np.ndarray | None:
    """Convert `values` in one vectorized call. Return None unless they are all numbers made of
    only digits, signs, exponents and the decimal `mark`."""
    text = "\0".join(values)
    if re.fullmatch(f"[-+0-9eE{mark}\0]*", text):
        with suppress(ValueError):
            return np.array(text.replace(mark, ".").split("\0") if values else [], float)
    return None


def _parse_values(values: list[str], mark: str) -> np.ndarray | None:
    """Return `values` as numbers under the decimal `mark`, or None if any is invalid."""
    if (plain_numbers := parse_plain_numbers(values, mark)) is not None:
        return plain_numbers
    numbers = []
    for value in values:
        if (number := to_number(value, mark)) is None:
            return None
        numbers.append(number)
    return np.array(numbers)


def choose_decimal(
    explicit_decimal: str | None, observed_marks: Collection[str], schema: Schema | None
) -> str | None:
    """Return the decimal mark, or None if it is undetermined.

    A cell such as 1,234 is valid under both marks. Without `explicit_decimal`, training data uses
    the single mark in `observed_marks`. Other data uses `schema.decimal`, whatever its cells show.
    """
    if explicit_decimal:
        return explicit_decimal
    if schema:
        return schema.decimal
    return next(iter(observed_marks)) if len(observed_marks) == 1 else None


def read_numbers(
    columns: dict[int, StringColumn],
    sep: str,
    explicit_decimal: str | None,
    observed_marks: Collection[str] = (),
    schema: Schema | None = None,
) -> tuple[dict[int, np.ndarray], str | None]:
    """Return `columns` as numbers, and the decimal mark that `choose_decimal` selects.
    `observed_marks` are the marks found in the table's other columns."""
    if not columns:
        return {}, choose_decimal(explicit_decimal, observed_marks, schema)
    marks = explicit_decimal or ".,"
    candidates: dict[int, dict[str, np.ndarray]] = {}  # column index -> valid mark -> numbers
    for index, column in columns.items():
        candidates[index] = {
            mark: column.map_to_rows(values)
            for mark in marks
            if (values := _parse_values(column.values, mark)) is not None
        }
        if not candidates[index]:
            raise _make_number_error(column, marks, schema.decimal if schema else None)
    required_marks = {
        mark
        for numbers_by_mark in candidates.values()
        if len(numbers_by_mark) == 1
        for mark in numbers_by_mark
    }
    decimal = choose_decimal(explicit_decimal, {*observed_marks, *required_marks}, schema)

    default_mark = decimal or "."
    conflicting_columns = [
        columns[i]
        for i, numbers_by_mark in candidates.items()
        if default_mark not in numbers_by_mark
    ]
    numbers = {}
    for index, numbers_by_mark in candidates.items():
        column = columns[index]
        if decimal is None and (schema or len(numbers_by_mark) == 2):
            _reject_ambiguous_numbers(column, sep)
        if schema and conflicting_columns and any(map(_is_ambiguous_number, column.values)):
            raise _make_number_error(conflicting_columns[0], default_mark)
        numbers[index] = numbers_by_mark.get(default_mark, next(iter(numbers_by_mark.values())))
        if (is_infinite := np.isinf(numbers[index])).any():
            line_number = column.line_numbers[int(is_infinite.argmax())]
            emit_notice(
                f"{column.title}: treated {is_infinite.sum():,} infinite value(s) as missing, "
                f"the first on line {line_number}"
            )
            numbers[index][is_infinite] = np.nan
    return numbers, decimal


def _is_ambiguous_number(cell: str) -> bool:
    """Return True if `cell` has different values under the two decimal marks."""
    if "." not in cell and "," not in cell:
        return False
    values = {to_number(cell, mark) for mark in ".,"}
    return len(values - {None}) == 2


def _reject_ambiguous_numbers(column: StringColumn, sep: str) -> None:
    """Raise InputError for an ambiguous cell. A period is assumed to be a decimal point unless
    `sep` is ";", since such files often use it as the thousands separator."""
    for value in column.values:
        if ("," in value or sep == ";") and _is_ambiguous_number(value):
            raise InputError(
                f"{column.describe_location(value)} could be {to_number(value, '.'):.15g} or "
                f"{to_number(value, ','):.15g}: set the decimal mark, `decimal='.'` or "
                "`decimal=','`"
            )


def _make_number_error(
    column: StringColumn, marks: str, preferred_mark: str | None = None
) -> InputError:
    """Return an error for the first cell that is invalid under `preferred_mark`, or else under
    the one of `marks` with the fewest invalid cells."""
    invalid_values = {
        mark: [value for value in column.values if to_number(value, mark) is None] for mark in marks
    }
    mark = min(marks, key=lambda mark: (mark != preferred_mark, len(invalid_values[mark])))
    value = invalid_values[mark][0]
    if is_number(value):
        return InputError(
            f"{column.describe_location(value)} is not a number with the decimal mark {mark!r}: "
            "use one number format, or set the mark with `decimal`"
        )
    return InputError(
        f"{column.describe_location(value)} is not a number, in a numeric column: "
        "correct or clear the cell, list it in `missing`, or train with `categorical` or `drop`"
    )
