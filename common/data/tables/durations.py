"""Parse durations that are written as text."""

import re

UNIT_SECONDS = {
    name: seconds
    for names, seconds in {
        "w wk wks week weeks": 604_800,
        "d day days": 86_400,
        "h hr hrs hour hours": 3600,
        "min mins minute minutes": 60,
        "s sec secs second seconds": 1,
        "ms": 1e-3,
        "us \u00b5s": 1e-6,
        "ns": 1e-9,
    }.items()
    for name in names.split()
}
AMOUNT = r"\d+(?:\.\d+)?"
TERM = re.compile(rf"({AMOUNT}) ?([a-zA-Z\u00b5]+)")
TERMS = re.compile(rf"-?(?:{TERM.pattern},? ?)+")
DAYS_AND_TIME = re.compile(
    r"(?:(-?\d+) days?,? )?([+-]?)(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)", re.IGNORECASE
)
ISO_8601 = re.compile(
    rf"-?P(?=.)(?:({AMOUNT})W)?(?:({AMOUNT})D)?"
    rf"(?:T(?=.)(?:({AMOUNT})H)?(?:({AMOUNT})M)?(?:({AMOUNT})S)?)?"
)


def parse_duration(text: str) -> float | None:
    """Return the seconds in `3 days 04:05:06`, `26:00:00`, `1h 30m` or `PT1H30M`, else None."""
    if match := DAYS_AND_TIME.fullmatch(text):
        # Days are signed separately: pandas writes minus one hour as `-1 days +23:00:00`.
        time_seconds = 3600 * float(match[3]) + 60 * int(match[4]) + float(match[5])
        return 86_400 * float(match[1] or 0) + (-time_seconds if match[2] == "-" else time_seconds)
    if match := ISO_8601.fullmatch(text):
        terms = list(zip(match.groups("0"), ["w", "d", "h", "min", "s"]))
    elif TERMS.fullmatch(text):
        # Single letters are case-sensitive: `3D` and `5M` are seldom durations.
        terms = [
            (amount, {"m": "min"}.get(unit, unit.lower() if len(unit) > 1 else unit))
            for amount, unit in TERM.findall(text)
        ]
    else:
        return None
    if any(unit not in UNIT_SECONDS for _, unit in terms):
        return None
    seconds = sum(float(amount) * UNIT_SECONDS[unit] for amount, unit in terms)
    return -seconds if text.startswith("-") else seconds


def is_duration(text: str) -> bool:
    return parse_duration(text) is not None
