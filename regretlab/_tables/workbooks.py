"""Reads a sheet of an XLSX, XLS or ODS workbook.

Calamine reads the cells. Two kinds of broken cell would pass through it as a gap or a number, so
they are looked up in the workbook's XML and put back as text, which the caller then refuses.
Calamine allocates every cell up to the farthest value, so a sheet's span is checked there first.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import product
from string import digits
from xml.etree import ElementTree
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from regretlab._tables.columns import Cell, Row, as_cell, check_size, is_blank
from regretlab._tables.table import find, flag
from regretlab._util.errors import InputError
from regretlab._util.text import listing, quote

XLSX_INDEX, ODS_CONTENT = "xl/workbook.xml", "content.xml"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
_SAMPLE_ROWS, _FEWEST_NUMBERS = 500, 4
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>(?!</)')
_STRAY = " Look for a stray cell far from the table."

BrokenCell = tuple[int, int, str]  # its row and column, from 0, and its text


def sheet_rows(data: bytes, wanted: object, notes: list[str]) -> list[Row]:
    """Return the filled rows of the `wanted` sheet, or of the only sheet that holds numbers."""
    archive = ZipFile(BytesIO(data)) if data.startswith(b"PK") else None
    is_xlsx = archive is not None and XLSX_INDEX in archive.namelist()
    ods_errors = _ods_errors(archive.read(ODS_CONTENT)) if archive and not is_xlsx else {}

    def read(name: str) -> list[Row]:
        broken = ods_errors.get(name, [])
        if archive and is_xlsx:
            _check_xlsx_span(xml := archive.read(_xlsx_parts(archive)[name]))
            broken = list(_formulas_without_results(xml)) if b"<f" in xml else []
        return _rows(book, name, broken)

    try:
        book = CalamineWorkbook.from_filelike(BytesIO(data))
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if wanted is not None:
            names = [book.sheet_names[find(str(wanted), book.sheet_names, "sheet")]]
        elif len(names) > 1:
            names = [name for name in names if _holds_numbers(read(name))] or names[:1]
        if len(names) > 1:
            raise InputError(f"Sheets {listing(names)} hold numbers. Give {flag('sheet', 'NAME')}.")
        rows = read(name := (names or book.sheet_names)[0])
    except CalamineError as error:
        raise InputError(f"The workbook is damaged or locked ({error}).") from None
    notes.append(f"Read sheet {quote(name)} of the workbook.")
    return rows


def _holds_numbers(rows: list[Row]) -> bool:
    numbers = sum(type(cell) is float for _, row in rows[:_SAMPLE_ROWS] for cell in row)
    return numbers >= _FEWEST_NUMBERS


def _rows(book: CalamineWorkbook, name: str, broken: list[BrokenCell]) -> list[Row]:
    """Return a sheet's non-empty rows, with the text of each `broken` cell put back."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    height, width = (1 + last for last in sheet.end or (0, 0))
    check_size(height, width, _STRAY)
    margin: list[Cell] = [""] * (sheet.start or (0, 0))[1]  # which Calamine leaves off
    cells: Iterable[Sequence[object]] = sheet.iter_rows(preserve_errors=True) if sheet.end else []
    rows = {
        number: margin + [x.value if type(x) is CellError else as_cell(x) for x in row]
        for number, row in enumerate(cells, 1)
        if row.count("") < len(row)
    }
    for at, column, text in broken:
        row = rows.setdefault(at + 1, [])
        row.extend([""] * (column + 1 - len(row)))
        row[column] = text
    return [(number, row) for number, row in sorted(rows.items()) if not all(map(is_blank, row))]


def _check_xlsx_span(xml: bytes) -> None:
    last_rows = {cell[1]: cell[2] for cell in _FILLED_CELL.finditer(xml)}  # by column
    corners = [_position((letters + row).decode()) for letters, row in last_rows.items()]
    height, width = (1 + max(axis) for axis in zip((0, 0), *corners, strict=True))
    check_size(height, width, _STRAY)


def _xlsx_parts(archive: ZipFile) -> dict[str, str]:
    """Return each sheet's path in the archive, by the sheet's name."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"].removeprefix("/xl/") for link in links}
    return {
        sheet.attrib["name"]: f"xl/{targets[link]}"
        for sheet in ElementTree.fromstring(archive.read(XLSX_INDEX)).findall("*/{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _formulas_without_results(xml: bytes) -> Iterator[BrokenCell]:
    """Yield the formulas that a program wrote and no spreadsheet calculated."""
    for _, element in ElementTree.iterparse(BytesIO(xml)):
        if not element.tag.endswith("}row"):
            continue
        namespace = element.tag.removesuffix("row")
        for cell in element:
            formula = cell.findtext(f"{namespace}f")
            has_result = cell.findtext(f"{namespace}v") or cell.get("t") == "str"  # may be ""
            if formula is not None and not has_result:
                yield *_position(cell.attrib["r"]), f"={formula}"
        element.clear()


def _position(reference: str) -> tuple[int, int]:
    """Return the row and column, from 0, of a cell such as "AB12"."""
    letters = reference.rstrip(digits)
    column = sum(26**place * (ord(letter) - 64) for place, letter in enumerate(letters[::-1]))
    return int(reference.removeprefix(letters)) - 1, column - 1


def _ods_errors(xml: bytes) -> dict[str, list[BrokenCell]]:
    """Check each sheet's span, and return its errors. Some programs store a 0 beside an error."""
    sheets: dict[str, list[BrokenCell]] = {}
    errors, rows, width = list[BrokenCell](), range(0), 0
    for _, element in ElementTree.iterparse(BytesIO(xml)):
        if element.tag == f"{_TABLE}table":
            sheets[element.attrib[f"{_TABLE}name"]], errors, rows, width = errors, [], range(0), 0
        elif element.tag == f"{_TABLE}table-row":
            rows, columns = _following(rows, element, "rows"), range(0)
            for cell in element:
                columns = _following(columns, cell, "columns")
                if any(key.endswith("}value-type") for key in cell.attrib):
                    check_size(rows.stop, width := max(width, columns.stop), _STRAY)
                if cell.get(f"{_CALC}value-type") == "error":
                    text = cell.findtext("{*}p") or "#ERROR"
                    errors += [(row, column, text) for row, column in product(rows, columns)]
            element.clear()
    return sheets


def _following(previous: range, element: ElementTree.Element, axis: str) -> range:
    """Return the rows or columns of an ODS element, which may stand for several equal ones."""
    count = int(element.get(f"{_TABLE}number-{axis}-repeated", 1))
    return range(previous.stop, previous.stop + count)
