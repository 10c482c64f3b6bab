"""Reject a large, sparse worksheet before calamine allocates its whole bounding box."""

import re
import zipfile
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from common.data.tables.cells import quote
from common.errors import InputError

MAX_UNCHECKED_AREA = 2_000_000
MIN_DENSITY = 0.01
# The column and row of a <c> element that has content, unlike one that is only formatted.
NONEMPTY_CELL = re.compile(rb"""[<:]c\s[^>]*?\br=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>(?!</)""")


def check_xlsx_extent(path: Path, sheet_name: str) -> None:
    """Raise InputError if the sheet's bounding box exceeds MAX_UNCHECKED_AREA and its density is
    below MIN_DENSITY. The XML is scanned, because its declared dimension is unreliable."""
    row_labels: set[bytes] = set()
    column_labels: set[bytes] = set()
    cell_count = 0
    with zipfile.ZipFile(path) as archive:
        if (member := _find_sheet_member(archive, sheet_name)) is None:
            return
        with archive.open(member) as file:
            # A cell that spans two blocks is missed; at worst, an oversized sheet is accepted.
            while block := file.read(2**22):
                cells = NONEMPTY_CELL.findall(block)
                column_labels.update(column for column, _ in cells)
                row_labels.update(row for _, row in cells)
                cell_count += len(cells)
    if not cell_count:
        return
    row_numbers, column_numbers = (
        list(map(int, row_labels)),
        list(map(_parse_column_number, column_labels)),
    )
    height = max(row_numbers) - min(row_numbers) + 1
    width = max(column_numbers) - min(column_numbers) + 1
    if height * width > max(MAX_UNCHECKED_AREA, cell_count / MIN_DENSITY):
        last_column = max(column_labels, key=_parse_column_number).decode()
        raise InputError(
            f"{path}: the sheet {quote(sheet_name)} extends to {last_column}{max(row_numbers)} "
            f"but has only {cell_count:,} nonempty cells: delete the cells outside the table"
        )


def _find_sheet_member(archive: zipfile.ZipFile, sheet_name: str) -> str | None:
    """Return the archive member that holds the sheet; None unless the workbook is an .xlsx."""
    members = archive.namelist()
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(members):
        return None
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {item.attrib["Id"]: item.attrib["Target"] for item in relationships}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        for attribute, value in sheet.attrib.items():
            if sheet.get("name") == sheet_name and attribute.endswith("}id"):
                member = str(PurePosixPath("/xl", targets[value])).lstrip("/")
                return member if member in members else None
    return None


def _parse_column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))
