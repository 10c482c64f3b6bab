"""Parse and format the names of quarters, ISO weeks and months, such as 1995-Q1 and 201001."""

import re
from datetime import datetime, timedelta

import numpy as np

YEAR = r"(?P<year>[12]\d{3})"
COMPACT_MONTH = re.compile(r"(?P<year>19\d\d|20\d\d)(?P<month>0[1-9]|1[0-2])")
# pattern -> the format in which forecasts name such a period
PERIOD_FORMATS = {
    re.compile(rf"{YEAR}[-/:_ ]?Q(?P<quarter>[1-4])", re.I): "{year}-Q{quarter}",
    re.compile(rf"Q(?P<quarter>[1-4])[-/,_ ]*{YEAR}", re.I): "Q{quarter} {year}",
    re.compile(rf"(?P<quarter>[1-4])Q[-/ ]?{YEAR}", re.I): "{quarter}Q{year}",
    re.compile(rf"{YEAR}[-/_ ]?W(?P<week>\d\d?)", re.I): "{iso_year}-W{week:02}",
    re.compile(rf"W(?P<week>\d\d?)[-/,_ ]+{YEAR}", re.I): "W{week:02} {iso_year}",
    re.compile(rf"{YEAR}[- ]?M(?P<month>\d\d?)", re.I): "{year}M{month:02}",
    re.compile(rf"{YEAR}[-/](?P<month>\d\d)"): "{year}-{month:02}",
    re.compile(rf"(?P<month>\d\d)/{YEAR}"): "{month:02}/{year}",
    COMPACT_MONTH: "{year}{month:02}",
}


def parse_period(text: str) -> datetime | None:
    """Return the start of the period named `text`, or None if `text` has no such format.
    Raise ValueError for a week or month that does not exist."""
    match = next(filter(None, (pattern.fullmatch(text) for pattern in PERIOD_FORMATS)), None)
    if not match:
        return None
    fields = {name: int(digits) for name, digits in match.groupdict().items()}
    if "week" in fields:
        return datetime.fromisocalendar(fields["year"], fields["week"], 1)
    return datetime(fields["year"], fields.get("month", 3 * fields.get("quarter", 0) - 2), 1)


def find_period_format(texts: list[str]) -> str | None:
    """Return the entry of PERIOD_FORMATS whose pattern matches all `texts`, or None."""
    for pattern, period_format in PERIOD_FORMATS.items():
        if texts and all(map(pattern.fullmatch, texts)):
            return period_format
    return None


def format_periods(times: np.ndarray, period_format: str) -> np.ndarray:
    """Return the name of the period that contains each of `times`, in seconds since 1970."""
    distinct_times, inverse = np.unique(times, return_inverse=True)
    names = []
    for seconds in distinct_times.tolist():
        date = datetime(1970, 1, 1) + timedelta(seconds=seconds)
        iso_year, week, _ = date.isocalendar()
        fields = {"year": date.year, "month": date.month, "quarter": (date.month + 2) // 3}
        names.append(period_format.format(**fields, iso_year=iso_year, week=week))
    return np.array(names, object)[inverse]


def are_consecutive_months(texts: list[str]) -> bool:
    """Return True if the distinct `texts` are more than 12 month names, such as 201001, whose
    median spacing is at most 3 months. Prices or ids are unlikely to satisfy this by chance."""
    if len(texts) <= 12 or not all(map(COMPACT_MONTH.fullmatch, texts)):
        return False
    months = np.sort([12 * int(text[:4]) + int(text[4:]) for text in texts])
    return bool(np.median(np.diff(months)) <= 3)
