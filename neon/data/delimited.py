"""CSV, TSV and plain text, as spreadsheets, R and pandas save them."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from neon import UserError
from neon.data import grid
from neon.data.files import MAX_LINE, read_lines
from neon.data.formats import Layout, Record, format_of, no_such_column

DELIMITERS = {"csv": ",;\t|", "tsv": "\t,;", "text": "\t,;"}
FORMULA = re.compile(r"'*\s*[=+\-@](?![\d.,]*\Z)")  # a number with its sign is none


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins as a formula does. An apostrophe before it keeps it text."""
    return f"'{cell}" if FORMULA.match(cell) else cell


def as_typed(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def split(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    csv.field_size_limit(MAX_LINE)
    return [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines]


def find_header(lines: list[str], kind: str, column: str) -> tuple[int, str] | None:
    """Its place, and the delimiter under which it has the column. In a text file only tabs may follow a title."""
    top = ["" if line.startswith("sep=") else line for line in lines[: grid.TOP]]
    from_r = " " if any(line.startswith('"') and '" "' in line for line in top[:1]) else ""
    for delimiter in DELIMITERS[kind] + from_r:
        cells = split(top, delimiter)
        if (place := grid.header_among(cells, column)) is not None:
            titled = any(map(grid.filled, cells[:place]))
            if kind != "text" or not titled or (delimiter == "\t" and len(cells[place]) > 1):
                return place, delimiter
    return None


def parsed(path: Path, lines: list[str], start: int, delimiter: str) -> list[tuple[str, list[str]]]:
    """Each row's place and cells. Public data sets' TSV files quote nothing, so there a quote is a character."""
    reader, rows, line = (
        csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True),
        [],
        start + 1,
    )
    try:
        for cells in reader:
            rows.append((f"line {line}", cells))
            line = start + 1 + reader.line_num
    except csv.Error as error:
        unquoted = [(f"line {i}", text.rstrip("\n").split("\t")) for i, text in enumerate(lines[start:], start + 1)]
        if delimiter != "\t" or len({len(cells) for _, cells in unquoted if grid.filled(cells)}) > 1:
            raise UserError(f"{path}, line {line}: broken CSV: {error}") from None
        return unquoted
    return rows


def table(path: Path, lines: list[str], top: int, delimiter: str) -> Iterator[Record]:
    (place, header), *rows = parsed(path, lines, top, delimiter)
    names = grid.column_names(f"{path}, {place}", list(map(as_typed, header)))
    quotes_row_numbers = all(re.match(r'"\d+"', line) for line in lines[top + 1 : top + 2])
    if quotes_row_numbers and all(len(cells) == len(names) + 1 for _, cells in rows if cells):  # R's write.table
        names.insert(0, "")
    for place, cells in rows:
        if grid.filled(cells[len(names) :]):
            remedy = f"put text that holds {delimiter!r} in double quotes"
            raise UserError(f"{path}, {place}: broken CSV: more cells than the header has; {remedy}")
    return grid.records(names, ((place, list(map(as_typed, cells))) for place, cells in rows), empty="")


def looks_like_table(lines: list[str]) -> bool:
    filled = [line.strip() for line in lines[: grid.TOP] if line.strip()]
    return len(filled) > 1 and all("\t" in line for line in filled)


def sentences(path: Path, lines: list[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith(('{"', '[{"')) and '"statement"' in line:
            raise UserError(f"{path}, line {number}: this is JSON; give the file a name that ends in .jsonl")
        if line.strip():
            yield f"line {number}", {"statement": line.strip()}


def read(path: Path, layout: Layout) -> Iterator[Record]:
    """A text file is a table if it has a header, and else one statement a line."""
    lines, kind = list(read_lines(path, layout.encoding, layout.flags)), format_of(path)
    if header := find_header(lines, kind, layout.key_column):
        return table(path, lines, *header)
    if not "".join(lines[: grid.TOP]).strip() or (kind == "text" and not (layout.columns or looks_like_table(lines))):
        return sentences(path, lines if kind == "text" else [])
    headers = [grid.likely_header(split(lines[:3], delimiter)) for delimiter in DELIMITERS[kind]]
    raise no_such_column(f"{path}, line 1", layout.key, max(headers, key=len), layout)


def write(file: IO[str], lines: Sequence[Sequence[Any]], delimiter: str) -> None:
    """All text is quoted: a spreadsheet that splits at other characters would else find a formula inside a cell."""
    file.write("\ufeff")  # or Excel does not read it as UTF-8
    writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL)
    writer.writerows(["" if cell is None else as_text(str(cell)) for cell in cells] for cells in lines)
