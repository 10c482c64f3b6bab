"""Normalize lines into records for `np.loadtxt`, which is fast but accepts only regular rows."""

import re
from array import array
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from common.console import emit_notice
from common.data.tables.layout import Layout, make_row_width_error
from common.data.tables.readers.csv_rows import NO_SEPARATOR, WHITESPACE_SEPARATOR, read_row
from common.parallel.threads import make_slices

BLOCK_ROWS = 500


def build_records(
    layout: Layout, lines: list[str], keep_empty: bool, rewrite_all: bool = False
) -> tuple[list[str], Sequence[int]]:
    """Return one string for each data row, and the line number at which each starts.

    Lines that are empty or irregularly quoted (all lines, if `rewrite_all`) are parsed by the csv
    module and serialized again. The others are returned unchanged.
    """
    sep, width, first_line = layout.sep, len(layout.names), layout.first_line
    min_cell_count = layout.first_row.extent if layout.header else width
    quoted_cell = rf'(?<![^{re.escape(sep)}])"[^"]*+(?:""[^"]*+)*+"'
    valid_quoting = re.compile(rf'(?:{quoted_cell}[^"]*+)++')
    padding, last_line = f'{sep}" \t\r\n', len(lines)
    while last_line >= first_line and not lines[last_line - 1].strip(" \r\n"):
        last_line -= 1
    records, line_numbers, empty_count, next_line = [], array("i"), 0, first_line
    for line_number, line in enumerate(lines[first_line - 1 : last_line], first_line):
        if line_number < next_line:
            continue
        quote_index = line.find('"')
        is_irregular = quote_index >= 0 and not valid_quoting.fullmatch(
            line, quote_index, line.rfind('"') + 1
        )
        if rewrite_all or is_irregular or not line.lstrip(padding):
            row = read_row(layout.path, lines, sep, line_number)
            cells, next_line = row.cells, row.next_line
            if not any(cells):
                # In a single-column file, a blank line is a missing value.
                if not (keep_empty and (len(cells) >= min_cell_count or width == 1)):
                    continue
                empty_count += 1
            elif len(cells) < min_cell_count or row.extent > width:
                raise make_row_width_error(layout.path, row, layout.first_row)
            cells = (cells + [""] * width)[:width]
            line = sep.join('"' + cell.replace('"', '""') + '"' for cell in cells)
        records.append(line)
        line_numbers.append(line_number)
    if empty_count:
        emit_notice(
            f"{layout.path}: {empty_count:,} empty rows are predicted with every value missing"
        )
    return records, line_numbers


def transform_records(
    records: list[str], sep: str, replacements: dict[str, str], swap_pair: str
) -> Iterable[str]:
    """Return `records` with the whole cells in `replacements` replaced, and the two characters
    of `swap_pair` swapped."""
    if sep in (WHITESPACE_SEPARATOR, NO_SEPARATOR) or not sep.isascii():
        replacements = {}
    if not replacements and swap_pair == swap_pair[::-1]:
        return records
    swap_table = bytes.maketrans(swap_pair.encode(), swap_pair[::-1].encode())

    def transform_block(block: slice) -> list[str]:
        text = "\0".join(["", *records[block], ""]).encode()
        for old_cell, new_cell in replacements.items():
            text = _replace_cells(text, ord(sep), old_cell.encode(), new_cell.encode())
        return text.translate(swap_table).decode().split("\0")[1:-1]

    return chain.from_iterable(map(transform_block, make_slices(len(records), BLOCK_ROWS)))


def _replace_cells(text: bytes, sep: int, old_cell: bytes, new_cell: bytes) -> bytes:
    """Replace each cell equal to `old_cell` with `new_cell`. Each row of `text` is enclosed in
    NUL bytes. This is many times faster than a regular expression."""
    characters = np.frombuffer(text, np.uint8)
    is_delimiter = (characters == sep) | (characters == 0)
    is_cell_end = is_delimiter | (characters == ord("\n")) | (characters == ord("\r"))
    start_offsets = 1 + np.flatnonzero(
        is_delimiter[: -len(old_cell) - 1] & is_cell_end[len(old_cell) + 1 :]
    )
    for offset, character in enumerate(old_cell):
        start_offsets = start_offsets[characters[start_offsets + offset] == character]
    segments = zip([0, *(start_offsets + len(old_cell)).tolist()], [*start_offsets.tolist(), None])
    return new_cell.join([text[start:stop] for start, stop in segments])
