"""Recognize and parse date and time strings, as seconds since 1970. Time zones are ignored."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

import numpy as np

from common.data.calendar_units import DAY
from common.data.tables.cells import StringColumn
from common.data.tables.period_names import COMPACT_MONTH, are_consecutive_months, parse_period

EPOCH = datetime(1970, 1, 1)
DATE_ORDERS = ("dmy", "mdy", "ymd")
DEFAULT_FIRST_YEAR = 1950  # two-digit years are initially mapped to 1950..2049

TIME_ZONE = r"(?:\s?(?-i:[A-Z]{3,4}|Z))?(?:\s?[+-]\d\d(?::?\d\d)?)?"
ISO_TIMESTAMP = re.compile(
    rf"^(\d{{4}}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?){TIME_ZONE}$", re.M
)
TIME_OF_DAY = re.compile(
    rf"""(?: (?<=\d)T(\d\d):? | (?<![\d.])(\d\d?): ) ([0-5]\d) (?: :?([0-5]\d(?:[.,]\d+)?) )?
    (?: \s?([ap])\.?m\b\.? )? {TIME_ZONE}""",
    re.I | re.X,
)
THREE_FIELD_DATE = re.compile(
    r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{4}|\d\d?)[-/.\u5e74](\d\d?)[-/.\u6708](\d{4}|\d\d?)\u65e5?"
)
COMPACT_DATE = re.compile(r"(19\d\d|20\d\d|9999)(\d\d)(\d\d)")
FOUR_DIGIT_YEAR = re.compile(r"\d{4}")
MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.I)

# Serial dates, which only the column name distinguishes from quantities.
# pattern -> (the serial number of 1970-01-01, seconds per unit)
SERIAL_DATE_FORMATS = {
    re.compile(r"[2-6]\d{4}(?:[.,]\d+)?"): (25_569, DAY),  # spreadsheet days, 1954 to 2091
    re.compile(r"[12]\d{9}(?:[.,]\d+)?"): (0, 1),  # Unix time
}
DATE_WORD = r"(?:(?<![a-zA-Z])[dD]|(?<=[a-z])D)(?i:ate(?:time)?)(?![a-z])"
DATE_NAME = re.compile(rf"(?i:(?<![ _-]to[ _-])){DATE_WORD}|(?i:timestamp)")  # not sales_to_date


def parse_timestamps(values: list[str], order: str, first_year: int) -> np.ndarray:
    """Return the seconds since 1970 of each of `values`, or NaN where it is not a date.
    `order` is one of DATE_ORDERS. Two-digit years map to the century from `first_year`."""
    if values and ISO_TIMESTAMP.match(values[0]):
        timestamps = ISO_TIMESTAMP.findall("\n".join(values))
        with suppress(ValueError):  # such as 30 February, for which the fallback returns NaN
            if len(timestamps) == len(values):
                return np.array(timestamps, "M8[us]").astype(np.int64) / 1e6
    return np.array([_parse_timestamp(value, order, first_year) for value in values])


def _parse_timestamp(text: str, order: str, first_year: int = DEFAULT_FIRST_YEAR) -> float:
    """Return the seconds since 1970, or NaN. A time without a date is placed on 1970-01-01."""
    if not (match := TIME_OF_DAY.search(text)):
        return parse_day_seconds(text, order, first_year)
    hour, minute, second = int(match[1] or match[2]), int(match[3]), match[4] or "0"
    meridiem = match[5]
    if hour > (12 if meridiem else 23):
        return np.nan
    if meridiem:
        hour = hour % 12 + 12 * (meridiem in "pP")
    date_text = (text[: match.start()] + text[match.end() :]).strip(" ,:")
    seconds = 3600 * hour + 60 * minute + float(second.replace(",", "."))
    return seconds + parse_day_seconds(date_text, order, first_year) if date_text else seconds


@lru_cache(maxsize=100_000)  # many timestamps have the same date
def parse_day_seconds(text: str, order: str, first_year: int) -> float:
    """Return the seconds since 1970 of a serial date or a date without a time, or NaN."""
    for pattern, (epoch_serial, unit_seconds) in SERIAL_DATE_FORMATS.items():
        if pattern.fullmatch(text):
            return round((float(text.replace(",", ".")) - epoch_serial) * unit_seconds)
    with suppress(ValueError, OverflowError):
        if date := _parse_date(text, order):
            if not FOUR_DIGIT_YEAR.search(text):
                date = date.replace(year=first_year + (date.year - first_year) % 100)
            return (date - EPOCH).total_seconds()
    return np.nan


def _parse_date(text: str, order: str) -> datetime | None:
    """Return the date in `text`, or None. All-digit dates bypass dateutil, which would silently
    try another field order if `order` failed."""
    if period_start := parse_period(text):
        return period_start
    if match := THREE_FIELD_DATE.fullmatch(text) or COMPACT_DATE.fullmatch(text):
        fields = dict(zip("ymd" if len(match[1]) == 4 else order, match.groups()))
        year = fields["y"]
        if len(year) < 2 or ("." in text and len(year) == 2 and len(text) < 8):
            return None  # a version number, such as 1.2.10
        return datetime(int(year) + 2000 * (len(year) == 2), int(fields["m"]), int(fields["d"]))
    numbers = re.findall(r"\d+", text) if len(text) < 40 else []
    has_year = len(numbers) > 1 or any(len(number) == 4 for number in numbers)
    if not (has_year and MONTH_NAME.search(text)):
        return None
    from dateutil.parser import parse

    date = parse(text, default=datetime.min, ignoretz=True, yearfirst=order == "ymd")
    return None if date.year == datetime.min.year else date


def is_date(text: str) -> bool:
    """Return True if `text` is a time, or a date in any field order. Plain numbers are not."""
    if not re.search(r"\d[^\d.,]|[^\d.,+-]\d|\d\.\d+\.", text):
        return False
    return any(not np.isnan(_parse_timestamp(text, order)) for order in DATE_ORDERS)


def compute_date_fractions(cells: StringColumn) -> tuple[float, float]:
    """Return the fractions of sampled non-missing `cells` that are dates, and times of day."""
    codes = cells.codes[cells.codes >= 0]
    sample = [cells.values[code] for code in codes[:: len(codes) // 200 + 1]]
    timestamps = set(filter(is_date, set(sample)))
    times = {text for text in timestamps if TIME_OF_DAY.fullmatch(text)}
    dates = timestamps - times
    date_fraction = np.mean([text in dates for text in sample])
    return float(date_fraction), float(np.mean([text in times for text in sample]))


def can_be_numeric_date(name: str, number: float) -> bool:
    """Return True if a numeric column called `name` that contains `number` may hold dates.
    This is a cheap filter before `has_numeric_dates`."""
    is_compact = 190001 <= number <= 209912 or 19000101 <= number <= 20991231
    return bool(DATE_NAME.search(name)) or is_compact or number == 99991231


def has_numeric_dates(name: str, cells: StringColumn) -> bool:
    """Return True if all `cells` are dates such as 20210314 or 202103 or, under a date-like `name`,
    serial dates. Other names need ten distinct values, which are rarely all dates by chance."""
    if are_consecutive_months(cells.values):
        return True
    if DATE_NAME.search(name):
        patterns = [COMPACT_DATE, COMPACT_MONTH, *SERIAL_DATE_FORMATS]
    else:
        patterns = [COMPACT_DATE] if len(cells.values) >= 10 else []
    return any(all(map(pattern.fullmatch, cells.values)) for pattern in patterns) and not any(
        np.isnan(parse_day_seconds(value, "ymd", DEFAULT_FIRST_YEAR)) for value in cells.values
    )
