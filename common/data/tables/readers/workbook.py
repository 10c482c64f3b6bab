"""Load one sheet of an .xlsx, .xls, .xlsb or .ods workbook."""

import zipfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import time, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from common.console import emit_notice
from common.data.files import MAX_TEXT_BYTES
from common.data.schema import Schema
from common.data.tables.cells import format_cell, format_names, quote
from common.data.tables.header import infer_layout
from common.data.tables.layout import HeaderTest, Layout, Row
from common.data.tables.readers.sheet_extent import check_xlsx_extent
from common.data.tables.readers.typed_cells import build_typed_table
from common.data.tables.table import LoadOptions, Table
from common.errors import InputError, make_missing_extra_error

XLS_MAGIC = b"\xd0\xcf\x11\xe0"
WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}  # .xlsx, .xlsb, .ods


@dataclass
class SheetSource:
    """The TableSource of a worksheet."""

    path: Path
    cells: np.ndarray  # (rows, columns) of objects
    first_line: int

    def find_layout(
        self, header: bool | None, header_test: HeaderTest, schema: Schema | None
    ) -> Layout:
        rows = (
            Row(line_number, [format_cell(cell).strip() for cell in cells], line_number + 1)
            for line_number, cells in enumerate(self.cells, self.first_line)
            if any(cells != "")
        )
        return infer_layout(self.path, rows, "", header, header_test)

    def load(self, layout: Layout, options: LoadOptions) -> Table:
        body = self.cells[layout.first_line - self.first_line :]
        is_nonempty = (body != "").any(axis=1)
        if options.keep_empty and (empty_count := np.count_nonzero(~is_nonempty)):
            emit_notice(
                f"{self.path}: {empty_count:,} empty rows are predicted with every value missing"
            )
        row_indices = np.flatnonzero(is_nonempty | options.keep_empty)
        columns = list(map(_convert_times_to_durations, body[row_indices].T))
        return build_typed_table(
            layout, (layout.first_line + row_indices).tolist(), columns, options.string_indices
        )


def _convert_times_to_durations(column: np.ndarray) -> np.ndarray:
    """If `column` has durations, convert its times of day to durations in place: a duration under
    24 hours may have been saved as a time."""
    if {time, timedelta} <= set(map(type, column)):
        for row_index, cell in enumerate(column):
            if isinstance(cell, time):
                column[row_index] = timedelta(
                    hours=cell.hour, minutes=cell.minute, seconds=cell.second
                )
    return column


def is_workbook(path: Path, prefix: bytes) -> bool:
    """Return True if the file `path`, whose first bytes are `prefix`, is a workbook."""
    if prefix.startswith(b"PK"):
        with suppress(Exception), zipfile.ZipFile(path) as archive:
            return bool(WORKBOOK_MEMBERS & set(archive.namelist()))
        # The archive is corrupt: rely on the suffix, so that `read_sheet` reports the error.
        return path.suffix.lower() in (".xlsx", ".xlsb", ".ods")
    return prefix.startswith(XLS_MAGIC)


def read_sheet(path: Path, name: str | None) -> SheetSource:
    """Read the sheet `name`, or the first visible nonempty sheet if `name` is None."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise make_missing_extra_error(f"{path} is a workbook", "xlsx") from None
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_TEXT_BYTES:
            raise InputError(
                f"{path} decompresses to over {MAX_TEXT_BYTES:,} bytes: use fewer rows"
            )
    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as workbook:
            sheet, merged_ranges = _select_sheet(path, workbook, name)
            rows = sheet.to_python()
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:  # a Rust panic does not derive from Exception
        reason = str(error).partition("\n")[0]
        raise InputError(f"cannot read {path} ({reason}): save it again, or as CSV") from None
    if not rows:
        raise InputError(f"{path} has no rows of data on the sheet {quote(sheet.name)}")

    cells, (top, left) = np.array(rows, object), sheet.start
    for (first_row, first_column), (last_row, _) in merged_ranges:
        row_index, column_index = first_row - top, first_column - left
        # Copy a merged value down its rows, but not across its columns, where it is a title.
        if 0 <= row_index < len(cells) and 0 <= column_index < cells.shape[1]:
            cells[row_index : last_row - top + 1, column_index] = cells[row_index, column_index]
    return SheetSource(path, cells, top + 1)


def _select_sheet(path: Path, workbook: Any, name: str | None) -> tuple[Any, list[Any]]:
    """Return the sheet `name`, or else the first visible nonempty one, and its merged ranges."""
    import python_calamine as calamine

    visible_names = [
        metadata.name
        for metadata in workbook.sheets_metadata
        if metadata.visible == calamine.SheetVisibleEnum.Visible
        and metadata.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    names = visible_names
    if name is not None:
        names = [
            sheet_name
            for sheet_name in workbook.sheet_names
            if sheet_name.casefold() == name.casefold()
        ]
    if not names:
        reason = "no visible sheet" if name is None else f"no sheet {quote(name)}"
        raise InputError(
            f"{path} has {reason}: set `sheet` to one of {format_names(workbook.sheet_names)}"
        )
    for sheet_name in names:
        if zipfile.is_zipfile(path):
            check_xlsx_extent(path, sheet_name)
        try:
            sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=True)
            merged_ranges = sheet.merged_cell_ranges
        except calamine.MergedCellsNotSupported:
            sheet, merged_ranges = (
                workbook.get_sheet_by_name(sheet_name, load_merged_cells=False),
                [],
            )
        if sheet.height:
            break
    if name is None and (
        other_names := [
            other_name for other_name in workbook.sheet_names if other_name != sheet_name
        ]
    ):
        emit_notice(
            f"{path}: read the sheet {quote(sheet_name)}; "
            f"`sheet` selects from {format_names(other_names, 8)}"
        )
    return sheet, merged_ranges
