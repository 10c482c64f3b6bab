"""Reading workbooks written by openpyxl, XlsxWriter, xlwt and odfpy."""

import re
import sys
import zipfile
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from numpy.testing import assert_array_equal

from common.data.dataset import ReadOptions
from common.data.sources import read_training
from common.errors import InputError

NAN = np.nan
ROWS = [["a", "y", "b"], *([i % 7 + 0.5, "xz"[i % 2], i % 3 or None] for i in range(150))]


def write_with_openpyxl(path, sheets, hidden_sheets=(), merged_range=None, format_last_cell=False):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden_sheets else "visible"
        for row in rows:
            sheet.append(row)
    workbook.active = len(sheets) - 1
    if merged_range:
        sheet.merge_cells(merged_range)
    if format_last_cell:
        sheet["XFD1048576"].number_format = "0.0"
    workbook.save(path)


def write_with_xlsxwriter(
    path, sheets, hidden_sheets=(), merged_range=None, format_last_cell=False
):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            sheet.hide() if name in hidden_sheets else sheet.activate()
            if merged_range:
                sheet.merge_range(merged_range, "")
            for (i, j), cell in np.ndenumerate(np.array(rows, object)):
                duration_format = workbook.add_format({"num_format": "[h]:mm"})
                if cell == "#REF!":
                    sheet.write_formula(i, j, "=1/0", None, cell)
                else:
                    sheet.write(
                        i, j, cell, duration_format if isinstance(cell, timedelta) else None
                    )
        if format_last_cell:
            sheet.write_blank("XFD1048576", None, workbook.add_format({"bold": True}))


@pytest.fixture(params=[write_with_openpyxl, write_with_xlsxwriter])
def write_workbook(request, tmp_path):
    def write_workbook(rows=None, **options):
        request.param(tmp_path / "t.xlsx", options.pop("sheets", {"data": rows}), **options)
        return tmp_path / "t.xlsx"

    return write_workbook


def assert_all_rows_read(data):
    assert_array_equal(data.X, np.array([[a, b] for a, _, b in ROWS[1:]], float))
    assert data.y.tolist() == [y for _, y, _ in ROWS[1:]]


@pytest.mark.parametrize(
    "dimension_tag", [b'<dimension ref="A1:C31"/>', b'<dimension ref="A1"/>', b""]
)
def test_declared_sheet_dimension_is_ignored(write_workbook, dimension_tag):
    with zipfile.ZipFile(path := write_workbook(ROWS)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, re.sub(rb"<dimension [^>]*>", dimension_tag, content))
    assert_all_rows_read(read_training(path))


def test_distant_empty_formatted_cell_is_ignored(write_workbook):
    assert_all_rows_read(read_training(write_workbook(ROWS, format_last_cell=True)))


def test_xls_and_ods_are_read(tmp_path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("data")
    for (i, j), cell in np.ndenumerate(np.array(ROWS, object)):
        sheet.write(i, j, cell)
    workbook.save(tmp_path / "t.xls")
    pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_excel(tmp_path / "t.ods", index=False)
    for name in "t.xls", "t.ods":
        assert_all_rows_read(read_training(tmp_path / name))


def test_first_visible_non_empty_sheet_is_read_with_notice(write_workbook, notices):
    sheets = {"old": ROWS[:9], "blank": [], "new": ROWS, "short": ROWS[:5]}
    path = write_workbook(sheets=sheets, hidden_sheets=["old"])
    assert_all_rows_read(read_training(path))
    assert "read the sheet 'new'; `sheet` selects from 'old', 'blank', 'short'" in notices()
    assert read_training(path, ReadOptions(sheet="Short")).row_count == 4
    with pytest.raises(InputError, match="no sheet 'other': set `sheet` to one of 'old'"):
        read_training(path, ReadOptions(sheet="other"))


def test_sheet_option_applies_only_to_first_workbook(cli, write_workbook):
    write_workbook(ROWS).rename("new.xlsx")
    write_workbook(sheets={"notes": [["Read me"]], "rows": ROWS})
    result = cli("svm", "--data t.xlsx --sheet rows --predict new.xlsx")
    assert result.status == 0 and result.out.count("\n") == 151


def test_sheet_option_is_rejected_for_csv(cli, pets):
    assert "needs a workbook" in cli("svm", "--data pets.csv --sheet rows").error


def test_decimal_option_applies_only_to_string_cells(write_workbook):
    path = write_workbook([["a", "y"], ["4,918", "x"], [1.234, "z"]])
    assert read_training(path, ReadOptions(decimal=",")).X.tolist() == [[4.918], [1.234]]
    with pytest.raises(InputError, match="line 2: '4,918' could be"):
        read_training(path)


def test_titles_dates_errors_merged_cells_and_durations_are_parsed(write_workbook):
    rows = [
        ["Trips", None, None, None],
        ["kind", "day", "took", "y"],
        ["bus", datetime(1970, 3, 1), timedelta(hours=30), "x"],
        [None, None, timedelta(minutes=5), "z"],
        ["car", datetime(1970, 3, 2), timedelta(hours=1), "#REF!"],
    ]
    data = read_training(write_workbook(rows, merged_range="A3:A4"))
    assert_array_equal(data.X, [[0, 59 * 86_400, 108_000], [0, NAN, 300]])
    assert data.schema.classes == ["x", "z"]


def test_truncated_workbook_is_rejected(write_workbook):
    path = write_workbook(ROWS)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="save it again"):
        read_training(path)


def test_missing_dependency_error_names_the_extra(write_workbook, monkeypatch):
    path = write_workbook(ROWS)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"\[xlsx\]"):
        read_training(path)
