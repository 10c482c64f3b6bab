"""Detect the separator of delimited text, and split its lines into rows of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from common.data.tables.layout import Row
from common.errors import InputError

# In tie-breaking order. The comma is last because it is the most likely to occur in a cell.
SEPARATORS = "\t;|,"
WHITESPACE_SEPARATOR = " "  # matches any run of spaces and tabs
NO_SEPARATOR = "\0"  # for a single column: `read_lines` rejects NUL, so it never occurs
NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": WHITESPACE_SEPARATOR}
QUOTED_CELL = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*"')


def parse_separator(text: str) -> str:
    """Return the separator character for `text`, the value of the `sep` option."""
    sep = NAMED_SEPARATORS.get(text.lower(), text)
    if len(sep) != 1 or sep in '"\r\n':
        raise InputError(f"`sep` {text!r} is not a separator: expected one character, tab or space")
    return sep


def detect_separator(lines: list[str]) -> str:
    """Return the separator that splits the most `lines` into the same number of cells."""
    text = QUOTED_CELL.sub("q", "".join(islice(filter(str.strip, lines), 100)))
    sample = [line for line in re.split("[\r\n]+", text) if line and not line.startswith("# ")]
    scores = {sep: _score_separator([line.count(sep) for line in sample]) for sep in SEPARATORS}
    whitespace_score = _score_separator([len(line.split()[1:]) for line in sample])
    has_only_decimal_commas = all(
        re.fullmatch(r"-?\d+,\d+", token) for token in text.split() if "," in token
    )
    if whitespace_score >= scores[","] and has_only_decimal_commas:
        scores[","] = 0
    best_sep = max(scores, key=scores.__getitem__)
    if scores[best_sep]:
        return best_sep
    return WHITESPACE_SEPARATOR if whitespace_score else NO_SEPARATOR


def _score_separator(counts: list[int]) -> int:
    """Return the frequency of the most common nonzero value in the per-line separator `counts`,
    or 0 if fewer than half of the lines contain the separator."""
    frequencies = Counter(count for count in counts if count)
    is_frequent = frequencies and 2 * frequencies.total() >= len(counts)
    return max(frequencies.values()) if is_frequent else 0


def split_rows(path: Path, lines: list[str], sep: str) -> Iterator[Row]:
    """Yield the rows of `lines`. A row with a quoted line break spans several lines."""
    line_number = 1
    while line_number <= len(lines):
        yield (row := read_row(path, lines, sep, line_number))
        line_number = row.next_line


def read_row(path: Path, lines: list[str], sep: str, line_number: int) -> Row:
    """Return the row that starts at `line_number`, with stripped cells ([] if blank)."""
    line = lines[line_number - 1]
    if not line.strip() and (sep == WHITESPACE_SEPARATOR or sep not in line):
        return Row(line_number, [], line_number + 1)
    if sep == "\t" and line.count('"') % 2 and _has_regular_tab_count(lines, line_number):
        return Row(line_number, [cell.strip() for cell in line.split(sep)], line_number + 1)

    def read_cells(strict: bool) -> tuple[list[str], int]:
        remaining_lines: Iterator[str] = map(lines.__getitem__, range(line_number - 1, len(lines)))
        if sep == WHITESPACE_SEPARATOR:
            remaining_lines = (text.replace("\t", " ").strip() + "\n" for text in remaining_lines)
        reader = csv.reader(remaining_lines, delimiter=sep, skipinitialspace=True, strict=strict)
        return next(reader), reader.line_num

    try:
        cells, line_count = read_cells(strict=False)
        if line_count > 1 or (line_number == len(lines) and line.count('"') % 2):
            # An unclosed quote consumes the following rows, and raises only in strict mode.
            read_cells(strict=True)
    except csv.Error:
        raise InputError(
            f"{path}, line {line_number}: a quote is not closed, or a cell has over "
            f"{csv.field_size_limit():,} characters: correct that line"
        ) from None
    return Row(line_number, [cell.strip() for cell in cells], line_number + line_count)


def _has_regular_tab_count(lines: list[str], line_number: int) -> bool:
    """Return True if the line has as many tabs as the first row and the next nonblank line.
    Tab-separated text is often unquoted, so such a line is a whole row despite an open quote."""
    first_line = next((line for line in lines if "\t" in line), "")
    later_lines = filter(str.strip, map(lines.__getitem__, range(line_number, len(lines))))
    compared_lines = first_line, lines[line_number - 1], next(later_lines, first_line)
    return len({line.count("\t") for line in compared_lines}) == 1 and bool(first_line)
