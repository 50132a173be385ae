"""Excel's workbooks, read by calamine and written by XlsxWriter."""

import datetime
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import python_calamine as calamine
import xlsxwriter
from xlsxwriter.utility import xl_cell_to_rowcol

from neon import UserError
from neon.data import grid
from neon.data.files import MAX_CELLS, read_bytes, refuse_swollen, refuse_swollen_bytes
from neon.data.formats import Layout, Record, no_such_column, same_name

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767  # Excel's
FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>""")
SHARED_TEXT = re.compile(rb"""\bt=["']s["'][^>]*>\s*<(?:\w+:)?v>(\d+)""")
DATES = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm:ss"}
DATES[datetime.timedelta] = "[h]:mm:ss"
CREATED = datetime.datetime(2000, 1, 1)  # so that the same rows give the same bytes


def cells_spanned(sheet: bytes) -> int:
    """The reader holds every cell up to the last that is filled."""
    rows, letters = 0, set()
    for cell in FILLED_CELL.finditer(sheet):
        rows = max(rows, int(cell[2]))
        letters.add(cell[1])
    last = max(letters, key=lambda column: (len(column), column), default=b"A")
    return rows * (xl_cell_to_rowcol(f"{last[-3:].decode()}1")[1] + 1)


def check_size(path: Path, archive: zipfile.ZipFile) -> None:
    """Its parts are compressed, and each use of a shared text becomes a copy."""
    size, lengths, uses = sum(part.file_size for part in archive.infolist()), list[int](), Counter[bytes]()
    refuse_swollen_bytes(path, size)
    for name in archive.namelist():
        content = archive.read(name)  # this fails if a part is longer than it says
        if "sharedstrings" in name.lower():
            lengths = list(map(len, re.split(rb"<(?:\w+:)?si\b", content)[1:]))
        elif "sheet" in name.lower():
            refuse_swollen(path, cells_spanned(content), MAX_CELLS, "cells")
            uses.update(SHARED_TEXT.findall(content))
    refuse_swollen_bytes(path, sum(lengths[int(i)] * count for i, count in uses.items() if int(i) < len(lengths)))


def plain(cell: Any) -> Any:
    """Excel has one kind of number, and errors such as #N/A."""
    if type(cell) is float and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    return cell.value if type(cell) is calamine.CellError else cell


def cells_of(sheet: calamine.CalamineSheet) -> list[list[Any]]:
    """A cell that is merged down several rows belongs to each of them."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or []:
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in filter(grid.filled, rows[top + 1 : bottom + 1]):
                row[left] = rows[top][left]
    return rows


def sheets_of(path: Path, wanted: str | None) -> dict[str, list[list[Any]]]:
    content = io.BytesIO(read_bytes(path))
    try:
        check_size(path, zipfile.ZipFile(content))
        content.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(content)
        shown = [each.name for each in book.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible]
        if not (names := [name for name in book.sheet_names if same_name(name, wanted)] if wanted else shown):
            raise UserError(f"{path}: there is no sheet {wanted}; the sheets are {', '.join(book.sheet_names)}")
        return {name: cells_of(book.get_sheet_by_name(name, load_merged_cells=True)) for name in names}
    except UserError:
        raise
    except Exception as error:  # each layer of the format has errors of its own
        raise UserError(f"{path}: not a whole workbook, or one with a password: {error}") from None


def read(path: Path, layout: Layout) -> Iterator[Record]:
    """The one sheet that has the statements."""
    sheets = sheets_of(path, layout.sheet)
    headers = {name: grid.header_among(rows[: grid.TOP], layout.key_column) for name, rows in sheets.items()}
    found = [(name, top) for name, top in headers.items() if top is not None]
    if len(found) > 1:
        remedy = "pick one with --sheet" if layout.flags else "save one alone"
        raise UserError(f"{path}: the sheets {' and '.join(name for name, _ in found)} each have the table; {remedy}")
    if not found:
        names = grid.likely_header([*rows[:3] for rows in sheets.values()])
        raise no_such_column(str(path), layout.key, names, layout)
    [(name, top)] = found
    header, *rows = sheets[name][top:]
    lines = ((f"row {number}", list(map(plain, cells))) for number, cells in enumerate(rows, top + 2))
    return grid.records(grid.column_names(f"{path}, row {top + 1}", list(map(plain, header))), lines, empty=None)


def holds(value: Any) -> bool:
    """Whether a cell gives this value back as it is."""
    exact_number = isinstance(value, int | float) and abs(value) <= 2**53
    return exact_number or isinstance(value, str) or (type(value) in DATES and not getattr(value, "tzinfo", None))


def check_fits(path: Path, lines: Sequence[Sequence[Any]]) -> None:
    if len(lines) > MAX_ROWS + 1 or len(lines[0]) > MAX_COLUMNS:
        raise UserError(f"{path}: a sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns; use another format")
    for number, cells in enumerate(lines):
        for name, cell in zip(lines[0], cells, strict=True):
            if isinstance(cell, str) and len(cell) > MAX_CHARACTERS:
                limit = f"a cell's limit of {MAX_CHARACTERS:,} characters"
                raise UserError(f"{path}: `{name}` of row {number} passes {limit}; use another format")


def write(file: IO[bytes], lines: Sequence[Sequence[Any]]) -> None:
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"created": CREATED})
        sheet, bold = book.add_worksheet("Neon"), book.add_format({"bold": True})
        wrapped = book.add_format({"text_wrap": True, "valign": "top"})
        styles = {kind: book.add_format({"num_format": shown, "valign": "top"}) for kind, shown in DATES.items()}
        for column, name in enumerate(lines[0]):
            longest = max(len(str(cells[column] or "")) for cells in lines[:200])
            sheet.set_column(column, column, min(50, longest + 3))
            sheet.write_string(0, column, name, bold)
            for row, cells in enumerate(lines[1:], 1):
                if isinstance(cell := cells[column], str):  # `write` would make formulas and links of some
                    sheet.write_string(row, column, cell, None if name == "prompt" else wrapped)
                elif cell is not None:
                    sheet.write(row, column, cell, styles.get(type(cell), wrapped))
        sheet.freeze_panes(1, 0)
    file.write(content.getbuffer())
