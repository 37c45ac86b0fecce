"""Reading of the displayed values in a workbook's first sheet."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from affectflow.tables.cells import format_cell

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
# Programs that write formulas leave the result to the spreadsheet, and calamine reads a blank.
NOT_COMPUTED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^<]*</f>(<v ?/>|<v></v>)?</c>')
FIRST_SHEET = "xl/worksheets/sheet1.xml"


def read_workbook_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Return each row's 1-based number and cells. A merged range repeats its value."""
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheet = workbook.get_sheet_by_index(0, load_merged_cells=True)
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise ValueError(f"it is not a readable workbook ({error}).") from error
    member = zipfile.Path(path, FIRST_SHEET) if zipfile.is_zipfile(path) else None
    sheet_xml = member.read_bytes() if member and member.exists() else b""
    if formula := NOT_COMPUTED.search(sheet_xml):
        raise ValueError(
            f"the formula in {formula[1].decode()} has no stored result. "
            "Open the file in a spreadsheet and save it."
        )
    rows = [[c.value if isinstance(c, CellError) else format_cell(c) for c in row] for row in cells]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        # A heading over several columns names only the first, and a title is no header.
        spans_header = right > left and not any(map(any, rows[:top]))
        for row in [] if spans_header else rows[top : bottom + 1]:
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
    return enumerate(rows, start=1)
